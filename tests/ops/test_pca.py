import numpy as np
import scipy.sparse as sp

from pgcl_dist.ops.pca import centered, leading_axes, principal_axes


def test_both_ways_find_the_singular_vectors_of_the_centred_rows():
    random = np.random.default_rng(0)
    x = ((random.random((300, 60)) < 0.3) * 0.8 ** np.arange(60)).astype(np.float32)
    mean = x.mean(0)
    expected = np.linalg.svd(x - mean, full_matrices=False).Vh[:4]
    for axes in (principal_axes(x - mean, 4), leading_axes(centered(sp.csr_array(x), mean), 4, iterations=3)):
        np.testing.assert_allclose(abs(expected @ axes), np.eye(4), atol=1e-3)
