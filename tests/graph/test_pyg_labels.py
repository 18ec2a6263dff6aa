import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels


def graph(y, num_nodes=None):
    return Data(x=torch.ones(num_nodes or len(y), 1), y=torch.as_tensor(y))


def test_one_hot_rows_are_classes():
    rows = [[0, 1, 0], [1, 0, 0], [0, 0, 0], [0, 1, 0]]
    for source in (graph(rows), [graph([row], 2) for row in rows], graph([[1.0], [0], [torch.nan], [1]])):
        assert load_labels(store_from_pyg(source)).y.tolist() == [1, 0, -1, 1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (graph([[1, 1], [0, 1]]), "multi-label"),
        ([graph([[1, 1]], 3), graph([[0, 1]], 2)], "multi-label"),
        (graph([[1, torch.nan], [torch.nan, 1]]), "multi-label"),
        (graph([0.5, 1, 2]), "measurements, such as 0.5"),
        (graph([torch.inf, 1, 2]), "measurements, such as inf"),
        ([graph([1.25], 2), graph([2.0], 2)], "measurements, such as 1.25"),
        (graph([[0, 1], [1, 0]], 5), r"shape \[2, 2\]"),
        ([graph([0, 1]), graph([1, 0])], "one y for each graph"),
        ([graph([0], 2), Data(x=torch.ones(2, 1))], "Only some of the graphs"),
        (Data(x=torch.ones(2, 1), y=["a", "b"]), "does not hold numbers"),
    ],
)
def test_other_targets_are_left_out_with_their_cause(source, cause, capsys):
    store = store_from_pyg(source)
    assert "were left out" in capsys.readouterr().err
    with pytest.raises(PGCLError, match=f"no class labels.*{cause}"):
        load_labels(store)


@pytest.mark.parametrize(
    ("y", "warning"), [(torch.arange(30.0) * 7 + 100, "like measurements"), ([-1, 1, 1], "negative y")]
)
def test_whole_numbers_that_may_be_no_classes_get_a_warning(y, warning, capsys):
    store_from_pyg(graph(y))
    assert warning in capsys.readouterr().err
