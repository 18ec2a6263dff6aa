import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import sem

from pgcl_dist.bench.cells import estimate_mean
from pgcl_dist.bench.results import PGCL, TABLES, paper_table


@given(arrays(float, st.integers(2, 30), elements=st.floats(0, 100)), st.integers(1, 4))
def test_seeds_that_agree_do_not_shrink_the_error(scores, num_seeds):
    assert estimate_mean(np.tile(scores, (num_seeds, 1))).error == pytest.approx(sem(scores), abs=1e-9)


def test_the_error_is_near_the_spread_of_repeated_experiments():
    generator = np.random.default_rng(0)
    tasks, seeds = generator.normal(0, 8, (2000, 1, 100)), generator.normal(0, 1, (2000, 3, 1))
    estimates = [estimate_mean(one) for one in tasks + seeds + generator.normal(0, 2, (2000, 3, 100))]
    typical = np.sqrt(np.mean([one.error**2 for one in estimates]))
    assert typical == pytest.approx(np.std([one.mean for one in estimates]), rel=0.1)


def test_the_paper_is_quoted_only_for_its_own_protocol():
    assert paper_table("node", "Cora", shots=1).figures["accuracy"][PGCL][0] == 57.51
    assert paper_table("node", "Cora", shots=5) is None
    assert paper_table("link", "DBLP", shots=1) is None
    rows = [(table, row) for table in TABLES for rows in table.figures.values() for row in rows.values()]
    assert all(len(row) == len(table.datasets) for table, row in rows)
