import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.sparse.csgraph import shortest_path
from torch_geometric.nn import GCNConv, GINConv, global_add_pool, global_mean_pool

from pgcl_dist.bench.baselines.heads import shot_losses
from pgcl_dist.bench.baselines.self_supervised import SparseGCNConv, SparseGINConv
from pgcl_dist.bench.baselines.supervised import ARCHITECTURES, H2GCN, Stack, Supervised
from pgcl_dist.bench.baselines.whole_graph import (
    SparseMatrix,
    WholeGraph,
    as_operand,
    gcn_normalized,
    with_self_loops,
)

# Tasks overlap, and hold the isolated last node (119) and the one-node graph (0).
NODE_SHOTS = np.array([[[0, 3], [1, 4], [119, 2]], [[3, 30], [7, 1], [2, 5]]])
GRAPH_SHOTS = np.array([[[0, 2], [1, 3]], [[8, 2], [59, 5]]])


def plain_inputs(graph):
    x = torch.from_numpy(graph.x.toarray() if graph.store.is_sparse else graph.x)
    return x, torch.from_numpy(np.stack(graph.adjacency.nonzero())).long()


def plain_logits(model, graph, readout):
    x, edge_index = plain_inputs(graph)
    h = model["body"](x, edge_index) if hasattr(model["body"], "convs") else model["body"](x)
    if readout is None:
        return h
    batch = torch.from_numpy(graph.membership.nonzero()[0]).long()
    return model["head"]({"sum": global_add_pool, "mean": global_mean_pool}[readout](h.relu(), batch))


def as_in_pyg(name, value):
    return value.T if name.endswith("weight") else value


def load(model, stack, task):
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(as_in_pyg(name, stack.parameters[name][task]))
            parameter.grad = None


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("store", "readout"),
    [("dense_store", None), ("sparse_store", None), ("set_store", "sum"), ("set_store", "mean")],
)
def test_stacked_tasks_equal_pyg_on_the_whole_graph(architecture, store, readout, request):
    torch.manual_seed(0)
    graph, shots = WholeGraph(request.getfixturevalue(store)), GRAPH_SHOTS if readout else NODE_SHOTS
    method = Supervised(
        graph, ARCHITECTURES[architecture], 8, 3 if readout else 2, 1, 0.01, 0.0, 0.0, readout
    )
    model = method.model(shots.shape[1])
    stack = Stack.of_fresh_copies(model, len(shots), dropout=0.0)
    with torch.no_grad():
        for parameter in stack.parameters.values():
            parameter += 0.1 * torch.randn_like(parameter)  # biases start at zero
    logits = method.architecture.logits(stack, method.field(shots))
    shot_losses(logits).sum().backward()

    for task, ids in enumerate(shots):
        load(model, stack, task)
        expected = plain_logits(model, graph, readout)[ids.ravel()]
        F.cross_entropy(expected, torch.arange(len(ids)).repeat_interleave(2)).backward()
        torch.testing.assert_close(logits[task], expected, atol=1e-4, rtol=1e-4)
        for name, parameter in model.named_parameters():
            found = as_in_pyg(name, stack.parameters[name].grad[task])
            torch.testing.assert_close(found, parameter.grad, atol=1e-4, rtol=1e-4)


def test_training_together_ends_where_pyg_ends_alone(sparse_store):
    torch.manual_seed(0)
    graph = WholeGraph(sparse_store)
    gcn = ARCHITECTURES["gcn"]
    method = Supervised(graph, gcn, 8, 2, epochs=10, learning_rate=0.01, weight_decay=5e-4, dropout=0.0)
    model = method.model(3)
    stack = Stack.of_fresh_copies(model, 2, dropout=0.0)
    load(model, stack, 1)
    fitted = method.fit(stack, NODE_SHOTS, NODE_SHOTS[:, :, :0])

    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(10):
        optimizer.zero_grad()
        logits = plain_logits(model, graph, None)[NODE_SHOTS[1].ravel()]
        F.cross_entropy(logits, torch.arange(3).repeat_interleave(2)).backward()
        optimizer.step()
    found = method.architecture.logits(fitted.frozen(slice(1, 2)), method.field(np.arange(120)[None]))
    torch.testing.assert_close(found[0], plain_logits(model, graph, None), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("store", ["dense_store", "sparse_store"])
def test_sparse_layers_equal_the_pyg_layers_they_extend(store, request):
    torch.manual_seed(0)
    graph = WholeGraph(request.getfixturevalue(store))
    x, edge_index = plain_inputs(graph)
    gcn, gin = SparseGCNConv(x.shape[1], 8), SparseGINConv(x.shape[1], 8)
    plain_gcn, plain_gin = GCNConv(x.shape[1], 8), GINConv(gin.nn)
    plain_gcn.load_state_dict(gcn.state_dict())
    mask = torch.arange(x.shape[1]) % 3 > 0

    found = gcn(as_operand(graph.x), SparseMatrix(gcn_normalized(graph.adjacency)), mask)
    torch.testing.assert_close(found, plain_gcn(x * mask, edge_index))
    found = gin(as_operand(graph.x), SparseMatrix(with_self_loops(graph.adjacency)))
    torch.testing.assert_close(found, plain_gin(x, edge_index), atol=1e-4, rtol=1e-4)


def test_stacked_h2gcn_equals_its_equations_on_the_whole_graph(sparse_store):
    torch.manual_seed(0)
    graph = WholeGraph(sparse_store)
    method = Supervised(graph, H2GCN(), 8, 1, 1, 0.01, 0.0, 0.0)
    model = method.model(3)
    stack = Stack.of_fresh_copies(model, 2, dropout=0.0)
    load(model, stack, 1)
    hops, h = torch.tensor(shortest_path(graph.adjacency)), model["embed"](plain_inputs(graph)[0]).relu()
    parts = [h]
    for ring in ((hops == distance).float() for distance in (1, 2)):
        scale = ring.sum(1, keepdim=True).clamp(min=1).rsqrt()
        parts.append(scale * ring @ (scale * h))
    found = method.architecture.logits(stack, method.field(NODE_SHOTS))[1]
    torch.testing.assert_close(found, model["classify"](torch.hstack(parts))[NODE_SHOTS[1].ravel()])
