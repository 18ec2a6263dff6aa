"""What an imported store holds, by the user's ids."""

from pgcl_dist.graph.ids import InstanceIds


def ids_of(result):
    return InstanceIds(result.store).take().to_pylist()


def edges_of(result):
    """From each relation's title to the weight of each `source>target`, or `one-other` if undirected."""
    ids, relations, found = ids_of(result), result.store.relations, {}
    for chunk in relations.edge_chunks():
        relation = relations.listed[chunk.relation]
        for (u, v), weight in zip(chunk.pairs.T, chunk.weights, strict=True):
            name = f"{ids[u]}>{ids[v]}" if relation.is_directed else "-".join(sorted((ids[u], ids[v])))
            found.setdefault(relation.title, {})[name] = float(weight) if relation.is_weighted else 1
    return found


def pairs_of(result):
    ids = ids_of(result)
    return {"-".join(sorted((ids[u], ids[v]))) for u, v in result.store.edges().T}


def roles_of(result):
    return {row["column"]: row["role"] for row in result.report.columns}


def said(capsys):
    return " ".join(capsys.readouterr().err.split())
