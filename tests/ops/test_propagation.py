import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist.ops import propagation
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import read


@given(
    st.integers(1, 70), st.integers(1, 40), st.floats(0, 0.5), st.sampled_from(["f2", "f4"]), st.booleans()
)
def test_products_by_rows_equal_dense_ones(num_nodes, width, density, dtype, as_tensors):
    generator = np.random.default_rng(0)
    upper = np.triu(generator.random((num_nodes, num_nodes)) < density, 1)
    dense, h = upper | upper.T, generator.normal(size=(num_nodes, width)).astype(dtype)
    matrix, scale = sp.csr_array(dense), (1 + dense.sum(1)) ** -0.5
    adjacency = Adjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))
    weights = [(dense + np.eye(num_nodes)) * np.outer(scale, scale)]
    weights += [w / w.sum(1, keepdims=True).clip(1e-9) for w in (dense * scale, dense)]
    products = (
        adjacency.propagate(h),
        adjacency.neighbor_mean(h),
        adjacency.neighbor_mean(h, is_weighted=False),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(propagation, "multiplies_on", lambda *_: as_tensors)
        for product, weight in zip(products, weights, strict=True):
            for index in (slice(num_nodes // 2, None), generator.permutation(num_nodes)[:5]):
                np.testing.assert_allclose(read(product, index), (weight @ h)[index], atol=1e-5)


def test_the_kernel_reads_every_finite_float16():
    values = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    h = values[np.isfinite(values)][None]
    alone = Adjacency(np.zeros(2, np.int64), np.zeros(0, np.int32))
    assert np.array_equal(read(alone.propagate(h), slice(None)), h.astype(np.float32))
