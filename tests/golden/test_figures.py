"""A change that is not meant to move any result leaves these figures as they are, on any CPU."""

import json

import pytest

from tests.golden.cases import CASES, FIGURES, figures_of

# AVX2 on one thread differs from AVX-512 on two by at most 5e-7.
TOLERANCES = {
    "losses": {"rel": 1e-5},
    "embedding_norms": {"rel": 2e-5},
    "prompt_losses": {"rel": 1e-4, "abs": 1e-6},
    "view_weights": {"abs": 1e-4},
    "metrics": {"abs": 0.5},  # in points: rounding may tip a near tie
}


@pytest.mark.parametrize("case", CASES)
def test_the_defaults_give_their_golden_figures(case, tmp_path):
    check(figures_of(case, tmp_path), json.loads(FIGURES.read_text())[case])


def check(found, golden):
    found["metrics"] = {name: found["metrics"][name] for name in golden["metrics"]}  # more may be added
    for name, tolerance in TOLERANCES.items():
        assert found[name] == pytest.approx(golden[name], **tolerance), name
