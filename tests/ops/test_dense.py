"""One product kernel serves any shape, any number of threads and any width of vector."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pgcl_dist.ops import dense
from pgcl_dist.ops.simd import vector_registers
from tests.runs import REPOSITORY

# With no features named, numba uses the 128-bit vectors that every x86 and Arm processor has.
NARROWEST = """
import torch
from pgcl_dist.ops import dense, simd
h, weight = torch.rand(50, 21), torch.rand(21, 48)
assert simd.REGISTER_FLOATS == 4 and dense.fits_matmul_kernel(*weight.shape)
torch.testing.assert_close(dense.matmul(h, weight), h @ weight)
"""


@settings(deadline=None, max_examples=40)
@given(
    rows=st.integers(0, 300),
    terms=st.integers(1, 300),
    width=st.sampled_from([64, 192]),
    threads=st.integers(1, 3),
)
def test_products_equal_torchs(rows, terms, width, threads):
    generator, usual = torch.Generator().manual_seed(0), torch.get_num_threads()
    shapes = (rows, terms), (terms, width), (rows, width)
    h, weight, grad = (torch.randint(-4, 5, shape, generator=generator).float() for shape in shapes)
    torch.set_num_threads(threads)
    try:
        assert torch.equal(dense.matmul(h, weight), h @ weight)
        assert torch.equal(dense.transposed_matmul(h, grad), h.T @ grad)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("+avx,+avx2,+avx512f", (16, 32)),
        ("+avx,+avx2,-avx512f", (8, 16)),
        ("+sse4.2,-avx", (4, 16)),
        ("+fp-armv8,+neon,+sve", (4, 32)),
    ],
)
def test_registers_follow_the_processors_features(features, expected):
    assert vector_registers(features) == expected


def test_the_narrowest_vectors_work_and_only_the_first_run_says_that_it_compiles(tmp_path):
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    command, options = [sys.executable, "-c", NARROWEST], {"cwd": REPOSITORY, "env": os.environ | variables}
    runs = [subprocess.run(command, capture_output=True, text=True, **options) for _ in range(2)]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr
    assert [run.stderr.count("Compiling kernels") for run in runs] == [1, 0]
