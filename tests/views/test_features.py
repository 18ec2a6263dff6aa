import numpy as np
import pytest

from pgcl_dist import generate_graph
from pgcl_dist.views.features import signal_variances
from tests.stand_in import bank_of


@pytest.mark.parametrize("seed", range(3))
def test_signal_variances_recover_what_was_planted_along_each_axis(seed):
    generator, planted = np.random.default_rng(seed), np.zeros(200)
    planted[:2] = 4, 1.5
    x = generator.standard_normal((2000, 200)) * np.sqrt(1 + planted)
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    estimates = signal_variances(variances, 200 / 2000)
    np.testing.assert_allclose(estimates, planted @ axes**2, rtol=0.15, atol=0.15)
    assert not estimates[:-4].any()


@pytest.mark.parametrize(
    ("signal", "homophily", "low", "high"), [(0.5, 0.9, 0.8, 1), (0.5, 0, 0, 0.2), (0.02, 0.9, 0.3, 0.7)]
)
def test_trust_in_the_edges_is_only_as_firm_as_the_features_allow(tmp_path, signal, homophily, low, high):
    store = generate_graph(tmp_path / "graph", 2000, 8000, 64, 4, homophily, signal=signal)
    bank = bank_of(store, views=("input",))
    assert low < bank.settings.homophily < high
