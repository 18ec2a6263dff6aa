"""The starting weights follow from the unlabelled graph, or from what the user says of the classes."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pgcl_dist import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from tests.stand_in import bank_of

NODES, GROUPS = 2000, 8
GROUP = np.arange(NODES) % GROUPS


def store_of(ends, x=None):
    x = None if x is None else torch.tensor(x).float()
    return store_from_pyg(Data(x=x, edge_index=to_undirected(torch.tensor(ends)), num_nodes=NODES))


def within_groups(generator):
    starts = generator.integers(NODES, size=8 * NODES)
    return np.stack([starts, (starts + GROUPS * generator.integers(NODES, size=len(starts))) % NODES])


@pytest.mark.parametrize(("follows_groups", "least", "most"), [(True, 0.8, 1), (False, 0, 0.15)])
def test_what_neighbours_share_is_found_behind_a_louder_thing_that_they_do_not(follows_groups, least, most):
    generator = np.random.default_rng(0)
    loud = generator.normal(size=(NODES, 2)) @ generator.normal(size=(2, 40))
    quiet = generator.normal(size=(GROUPS, 8))[GROUP] + 0.3 * generator.normal(size=(NODES, 8))
    ends = within_groups(generator) if follows_groups else generator.integers(NODES, size=(2, 8 * NODES))
    assert least <= bank_of(store_of(ends, np.hstack([loud, quiet]))).settings.homophily <= most


@pytest.mark.parametrize(("follows_groups", "least", "most"), [(True, 0.6, 1), (False, 0, 0.15)])
def test_homophily_is_found_from_weak_numbers_beside_categories_of_noise(follows_groups, least, most):
    generator = np.random.default_rng(0)
    weak = 0.5 * generator.normal(size=(GROUPS, 3))[GROUP] + generator.normal(size=(NODES, 3))
    categories = [np.eye(count)[generator.integers(count, size=NODES)] for count in (2, 3, 12)]
    ends = within_groups(generator) if follows_groups else generator.integers(NODES, size=(2, 8 * NODES))
    assert least <= bank_of(store_of(ends, np.hstack([weak, *categories]))).settings.homophily <= most


def test_neighbours_that_resemble_only_each_other_show_no_homophily():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(GROUPS, 8))[GROUP] + generator.normal(size=(NODES, 8))
    starts, ends = within_groups(generator)
    between_sides = np.stack([starts, ends ^ 1])
    x -= (x + x[np.arange(NODES) ^ 1]) / 2  # so that linked groups are opposites
    assert bank_of(store_of(between_sides, x)).settings.homophily < 0.15


def test_roles_weigh_more_in_a_core_and_periphery_than_among_communities():
    generator = np.random.default_rng(0)
    core, feeders = generator.integers(100, size=(2, 3000)), np.arange(100, NODES)
    spokes = np.stack([feeders, 100 + (feeders - 100) // 10 * 10])
    hubs = np.stack([feeders[::10], generator.integers(100, size=len(feeders[::10]))])
    tiers = bank_of(store_of(np.hstack([core, spokes, hubs]))).settings.roles_weight
    assert tiers > 2 * bank_of(store_of(within_groups(generator))).settings.roles_weight


@pytest.mark.parametrize(
    ("follows", "views"),
    [
        ("content", {"input", "semantic"}),
        ("community", {"communities", "near", "far"}),
        ("role", {"roles", "balance"}),
    ],
)
def test_the_views_that_the_classes_are_said_to_follow_start_with_half_the_weight(
    dense_store, follows, views
):
    bank = bank_of(dense_store, follows=follows)
    assert (
        sum(weight for name, weight in zip(bank.settings.views, bank.prior, strict=True) if name in views)
        > 0.5
    )
    assert bank.prior.sum() == pytest.approx(1) and bank.prior.min() > 0


def test_a_kind_that_the_bank_lacks_is_refused(dense_store):
    with pytest.raises(PGCLError, match="no view of that kind"):
        bank_of(dense_store, follows="role", views=["input"])
    with pytest.raises(PGCLError, match="have no features"):
        bank_of(store_of(within_groups(np.random.default_rng(0))), follows="content")
