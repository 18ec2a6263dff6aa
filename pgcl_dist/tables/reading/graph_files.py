"""NetworkX graphs, and the GraphML and GEXF files that NetworkX reads, as an edge table and a node table."""

import gzip
import io
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse, parse, tostring

import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.conventions import are_names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import Table, naming_damage, shown
from pgcl_dist.tables.reading.typed import as_array, as_text, frame_table

GRAPH_SUFFIXES = (".graphml", ".gexf")
MAX_ELEMENTS = 5_000_000
_DRAWING = frozenset({"viz", "spells", "slices", "parents", "networkx_key"})
# Gephi and yEd save the picture as plain attributes. A colour often shows the class.
_PICTURES = ({"r", "g", "b"}, {"shape_type"})
_OF_PICTURE = frozenset({"r", "g", "b", "x", "y", "z", "size", "shape_type"})
_GEXF_1_3 = "http://gexf.net/1.3"


def graph_file_tables(database: ScratchDatabase, path: Path, suffix: str) -> tuple[Table, Table]:
    """The attributes of edges and of nodes are their columns."""
    graph = _read(path, suffix)
    of_nodes = _settled(path, [data for _, data in graph.nodes(data=True)], graph.graph.get("node_default"))
    of_edges = _settled(path, [data for *_, data in graph.edges(data=True)], graph.graph.get("edge_default"))
    _set_captions_apart(graph, of_nodes)
    edge_rows, node_rows = tables_of(graph, None)
    taken = names.SOURCE | names.TARGET | names.GRAPH | names.ID
    for name in dict.fromkeys(name for data in of_edges for name in data):
        if names.plain(name) not in taken and name not in edge_rows.column_names:
            edge_rows = edge_rows.append_column(name, as_array([data.get(name) for data in of_edges]))
    edges, nodes = (frame_table(database, rows, str(path), False) for rows in (edge_rows, node_rows))
    if any(signs.issubset(nodes.columns) for signs in _PICTURES):
        nodes.stated = {column: "ignore" for column, name in enumerate(nodes.columns) if name in _OF_PICTURE}
    edges.relation_column = edges.titled("kind") if suffix == ".gexf" else None
    listed = database.new_name()
    database.connection.register(listed, pa.table({"id": node_rows["id"]}))
    edges.is_directed, edges.listed_ids = graph.is_directed(), {0: f"SELECT trim(id) AS id FROM {listed}"}
    return edges, nodes


def _read(path: Path, suffix: str) -> Any:
    import networkx as nx  # it takes a while

    reader, kind = (_read_gexf, "GEXF") if suffix == ".gexf" else (nx.read_graphml, "GraphML")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    own_errors = nx.NetworkXError, AttributeError, RuntimeError
    damage = naming_damage(f"{path} is not {kind} that can be read", *own_errors)
    with damage, warnings.catch_warnings(), opener(path, "rb") as file:
        warnings.simplefilter("ignore")  # of ports, and of attributes without a type
        written = _count_elements(path, file)
        file.seek(0)
        graph = reader(file)
    # NetworkX passes over every graph but the first, and over most nested ones.
    if len(graph) < written["node"] or graph.number_of_edges() < written["edge"]:
        raise PGCLError(
            f"{path} lists {written['node']:,} nodes and {written['edge']:,} edges, and its first graph has "
            f"{len(graph):,} and {graph.number_of_edges():,}. It holds several or nested graphs, or repeats "
            "an id. Export one flat graph."
        )
    if not written["edge"]:
        raise PGCLError(f"{path} is empty: it has no edges.")
    return graph


def _read_gexf(file: IO[bytes]) -> Any:
    """NetworkX knows only some of GEXF's namespaces, and passes over an edge's `kind`."""
    import networkx as nx

    root, kinds = parse(file).getroot(), list[str | None]()
    own = root.tag.removesuffix("gexf")
    for element in (element for element in root.iter() if element.tag.rpartition("}")[0] == own[:-1]):
        element.tag = f"{{{_GEXF_1_3}}}{element.tag.removeprefix(own)}"
        if element.tag.endswith("}edge"):
            element.set("id", str(len(kinds)))
            kinds.append(element.get("kind"))
    text = io.BytesIO(tostring(root))
    root.clear()
    graph = nx.read_gexf(text, version="1.3")
    for *_, data in graph.edges(data=True):
        data["kind"] = kinds[int(data["id"])] or data.get("kind")
    return graph


def _count_elements(path: Path, file: IO[bytes]) -> Counter[str]:
    counts = Counter[str]()
    for _, element in iterparse(file):
        counts[element.tag.rpartition("}")[2]] += 1
        element.clear()
        if counts["node"] + counts["edge"] > MAX_ELEMENTS:
            raise PGCLError(
                f"{path} has more than {MAX_ELEMENTS:,} nodes and edges, the limit. Export them as tables."
            )
    return counts


def _settled(
    path: Path, attributes: list[dict[str, Any]], defaults: dict[str, Any] | None
) -> list[dict[str, Any]]:
    """In place: with the file's defaults, and only those that are one value."""
    changing = set()
    for data in attributes:
        own = (defaults or {}) | {name: value for name, value in data.items() if value is not None}
        changing |= {name for name, value in own.items() if isinstance(value, list)} - _DRAWING
        data.clear()
        data.update({name: own[name] for name in own if name not in _DRAWING and name not in changing})
    for name in sorted(changing):
        say(f"Warning: in {path}, the attribute {shown(name)} changes over time, and was left out.")
    return attributes


def _set_captions_apart(graph: Any, attributes: list[dict[str, Any]]) -> None:
    labels = [data["label"] for data in attributes if "label" in data]
    repeats_ids = all(data.get("label", node) == node for node, data in graph.nodes(data=True))
    if repeats_ids or are_names(labels):
        for data in attributes:
            if (caption := data.pop("label", None)) is not None and not repeats_ids:
                data["display name"] = caption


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
