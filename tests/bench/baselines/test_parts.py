import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import StandardScaler

import pgcl_dist
from pgcl_dist import GraphStore
from pgcl_dist.bench.baselines.classical import smoothed_pca
from pgcl_dist.bench.baselines.heads import HEADS, BestSoFar
from pgcl_dist.bench.baselines.self_supervised import grace_loss
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized


def noisy_classes():
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(3, 8, generator=generator).repeat(30, 1) + torch.randn(90, 8, generator=generator)
    shots = np.arange(48).reshape(4, 4, 3).transpose(0, 2, 1).copy()
    return z, shots[:, :, :2], shots[:, :, 2:]


@pytest.mark.parametrize("name", HEADS)
def test_a_head_fits_tasks_together_as_it_does_one_by_one(name):
    z, train, val = noisy_classes()
    together = HEADS[name].predict(z, train, val, np.arange(90))
    alone = HEADS[name].predict(z, train[2:3], val[2:3], np.arange(90))
    np.testing.assert_array_equal(together[2], alone[0])
    assert (together == np.arange(90) % 3).mean() > 0.6


def test_nearest_mean_is_scikit_learns():
    z, train, val = noisy_classes()
    rows = StandardScaler().fit_transform(z)
    expected = NearestCentroid().fit(rows[train[0].ravel()], np.repeat([0, 1, 2], 2)).predict(rows)
    np.testing.assert_array_equal(HEADS["nearest mean"].predict(z, train, val, np.arange(90))[0], expected)


def test_each_task_keeps_the_parameters_of_its_own_best_epoch():
    live, right, wrong = torch.zeros(3), torch.eye(2), 1 - torch.eye(2)
    best = BestSoFar([live])
    for logits in ([right, wrong, right], [wrong, right, 2 * right], [wrong, wrong, right]):
        live += 1
        best.offer(torch.stack(logits))
    assert best.parameters[0].tolist() == [1, 2, 2]


@pytest.mark.parametrize("smoothing", [0, 2])
def test_principal_components_are_scikit_learns(smoothing, dense_store):
    graph = WholeGraph(dense_store)
    variant, found = next(smoothed_pca(graph, smoothing, [2]))
    assert variant == {"components": 2, "whitening": 0.0, "diffusion": 0}
    adjacency = gcn_normalized(graph.adjacency).toarray()
    dense = np.linalg.matrix_power(adjacency, smoothing) @ StandardScaler().fit_transform(dense_store.x)
    expected = TruncatedSVD(2, random_state=0).fit_transform(dense)
    np.testing.assert_allclose(abs(found), abs(expected), atol=1e-3)


def test_imported_text_is_weighted_by_idf_once(tmp_path):
    texts = [f"common word{node % 80} other{node % 5}" for node in range(240)]
    nodes = pd.DataFrame({"id": range(240), "text": texts})
    edges = pd.DataFrame({"source": range(239), "target": range(1, 240)})
    pgcl_dist.import_tables(edges=edges, nodes=nodes, out=tmp_path / "store", text="text")
    graph = WholeGraph(GraphStore(tmp_path / "store"))
    np.testing.assert_allclose(graph.tfidf.toarray(), graph.x.toarray(), atol=1e-6)


def test_grace_loss_is_the_formula_of_its_paper():
    u, v = F.normalize(torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0)), dim=-1)

    def one_way(a, b):
        between, within = (a @ b.T / 0.5).exp(), (a @ a.T / 0.5).exp()
        return -(between.diag() / (between.sum(1) + within.sum(1) - within.diag())).log().mean()

    torch.testing.assert_close(grace_loss(u, v, 0.5), (one_way(u, v) + one_way(v, u)) / 2)
