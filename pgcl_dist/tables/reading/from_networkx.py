"""NetworkX graphs as an edge table and a node table. NetworkX itself is not imported."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.frames import as_array
from pgcl_dist.tables.reading.typed import as_text


def is_networkx(source: object) -> bool:
    """A graph, or a list of them."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    return any(
        kind.__module__.startswith("networkx.") and kind.__name__ == "Graph" for kind in type(first).__mro__
    )


def tables_of(
    source: Any, label_column: str | None, weight_column: str | None = None
) -> tuple[pa.Table, pa.Table]:
    """Node attributes are the columns after the id. A list is a set of graphs "0", "1", ...

    The label of a graph in a list is its own attribute, such as `graph.graph["label"]`.
    """
    is_set = isinstance(source, list | tuple)
    edges: list[tuple[str, ...]] = []
    keys: list[tuple[str, ...]] = []
    weights: list[Any] = []
    weight_name = weight_column or "weight"
    attributes: list[dict[str, Any]] = []
    for number, graph in enumerate(source if is_set else [source]):
        own = {
            str(name): value
            for name, value in graph.graph.items()
            if is_set and _is_label(name, label_column)
        }
        for u, v, data in graph.edges(data=True):
            edges.append((as_text(u), as_text(v), str(number)))
            weights.append(data.get(weight_name))
        for node, data in graph.nodes(data=True):
            keys.append((as_text(node), str(number)))
            attributes.append({str(name): value for name, value in data.items()} | own)
    edge_table = _text_table(edges, ["source", "target", "graph"][: 2 + is_set])
    if not is_set and any(weight is not None for weight in weights):
        edge_table = edge_table.append_column(weight_name, as_array(weights))
    node_table = _text_table(keys, ["id", "graph"][: 1 + is_set])
    for name in dict.fromkeys(name for data in attributes for name in data):
        cells: list[Any] = [data.get(name) for data in attributes]
        column = as_array([cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells])
        is_taken = names.plain(name) in names.ID or (is_set and names.plain(name) in names.GRAPH)
        node_table = node_table.append_column(f"own {name}" if is_taken else name, column)
    return edge_table, node_table


def _is_label(name: object, label_column: str | None) -> bool:
    return str(name) == label_column or names.plain(str(name)) in names.LABEL


def _text_table(rows: Sequence[tuple[str, ...]], titles: list[str]) -> pa.Table:
    return pa.table(
        {title: pa.array([row[i] for row in rows], pa.string()) for i, title in enumerate(titles)}
    )
