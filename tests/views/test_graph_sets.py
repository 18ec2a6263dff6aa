import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.storage import arrays
from tests.stand_in import bank_of, views_of


def molecule(atoms, width, generator):
    """A chain of atoms with its nodes in a random order, and a column of noise that is no type."""
    place = torch.tensor(generator.permutation(len(atoms)))
    x = torch.zeros(len(atoms), width)
    x[place, torch.tensor(atoms)] = 1
    x[:, -1] = torch.tensor(generator.normal(size=len(atoms)))
    return Data(x=x, edge_index=torch.stack([place[:-1], place[1:]]), y=torch.tensor([0]))


@pytest.mark.parametrize("width", [4, 100])
def test_subtrees_tell_isomers_apart_whatever_the_order_of_nodes(monkeypatch, width):
    generator = np.random.default_rng(0)
    chains = [[0, 0, 1, 1, 2], [2, 1, 1, 0, 0], [0, 1, 2, 0, 1], [2], [1, 1]]
    store = store_from_pyg([molecule(atoms, width, generator) for atoms in chains], "molecules")
    assert store.is_sparse == (width == 100)
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 2048)
    bank = bank_of(store, views=["subtrees"])
    (rows,) = bank.blocks
    np.testing.assert_allclose(rows[0], rows[1], atol=1e-5)
    assert rows[0] @ rows[2] < 0.5

    later = store_from_pyg([molecule(atoms, width, generator) for atoms in chains[:1:-1]], "later")
    moved = views_of(later, saved=bank.statistics)
    np.testing.assert_allclose(moved.bank(bank.settings).blocks[0], rows[:1:-1], atol=1e-5)


def test_the_distribution_view_sees_more_than_mean_and_spread():
    generator = np.random.default_rng(0)
    shapes = [[-1.0, 1.0] * 4, [-2.0, 2.0] + [0.0] * 6]
    graphs = [
        Data(
            x=torch.tensor(shapes[index % 2] + generator.normal(0, 0.05, 8), dtype=torch.float32)[:, None],
            edge_index=torch.tensor([[0], [1]]),
        )
        for index in range(20)
    ]
    (rows,) = bank_of(store_from_pyg(graphs, "shapes"), views=["distribution"]).blocks
    same_shape = np.equal.outer(np.arange(20) % 2, np.arange(20) % 2)
    assert np.array_equal(rows @ rows.T > 0, same_shape)
