"""From a function's arguments to a config and a graph store."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pgcl_dist.config import Config, DataConfig, load_config, with_defaults
from pgcl_dist.console import console
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.remote import fetch_folder, is_remote

Source = Any
"""What `load_config` takes, or a graph: PyG's `Data` or `HeteroData`, a dataset, or a `GraphStore`."""

_CONFIG_TYPES = (Config, Mapping, str, os.PathLike, type(None))


def split_sources(sources: Iterable[Source], settings: Mapping[str, Any]) -> tuple[Config, Any | None]:
    """The config, and the graph if one was passed, by position or as `data=`."""
    settings = dict(settings)
    data = settings.pop("data", None)
    if isinstance(data, str | os.PathLike):
        settings["data.name"] = data
    elif isinstance(data, Mapping | DataConfig):
        settings["data"], data = data, None
    sources = list(sources)
    graphs = [source for source in (*sources, data) if not isinstance(source, _CONFIG_TYPES)]
    if len(graphs) > 1:
        kinds = ", ".join(type(graph).__name__ for graph in graphs)
        raise PGCLError(f"Pass one graph or one list of graphs, not several arguments ({kinds}).")
    config = load_config(*(source for source in sources if isinstance(source, _CONFIG_TYPES)), settings)
    return config, graphs[0] if graphs else None


def as_store(graph: Any, like: Path | None = None) -> GraphStore:
    """The store of PyG data, NetworkX graphs or an edge DataFrame, written to the cache on first use.

    `like` is the feature preparation that NetworkX attributes go through; without one it is fitted.
    """
    if isinstance(graph, GraphStore):
        return graph
    from pgcl_dist.tables.graph_reader import ImportContext
    from pgcl_dist.tables.import_job import run_import
    from pgcl_dist.tables.options import ImportOptions
    from pgcl_dist.tables.reading.graph_files import is_networkx

    if is_networkx(graph) or hasattr(graph, "iloc"):
        imported = run_import(
            graph, options=ImportOptions(), context=ImportContext.like(like) if like else ImportContext()
        )
        console.print(imported)  # it says which attributes became features
        return imported.store
    from torch_geometric.data import Dataset, HeteroData  # PyG takes seconds to import

    from pgcl_dist.graph.from_pyg import store_from_hetero, store_from_pyg

    name = getattr(graph, "name", None)
    name = name if isinstance(name, str) and name else "graph"
    only = graph[0] if isinstance(graph, Dataset | list | tuple) and len(graph) == 1 else graph
    return store_from_hetero(only, name) if isinstance(only, HeteroData) else store_from_pyg(graph, name)


def open_store(data: DataConfig, graph: Any | None = None) -> tuple[DataConfig, GraphStore]:
    """The store of `graph`, else of `data.name`; and settings that find it from any working directory."""
    if graph is not None:
        store = as_store(graph)
    elif is_remote(data.name):
        return data, GraphStore(fetch_folder(data.name))
    elif is_store(existing_path(data.name)):
        store = GraphStore(existing_path(data.name))
    else:
        from pgcl_dist.graph.datasets import data_root, open_dataset

        store = open_dataset(data)
        name = store.name if store.name.lower() == data.name.lower() else data.name
        return DataConfig(name=name, root=str(data_root(data)), as_of=data.as_of), store
    return data.model_copy(update={"name": str(store.path)}), store


def named_graph(config: Config, graph: Any | None = None) -> tuple[Config, GraphStore]:
    """The graph, and `config` with a `data` section that finds it from any working directory."""
    data, store = open_store(config.data, graph)
    return load_config(config, data=data), store


def open_graph(config: Config, graph: Any | None = None) -> tuple[Config, GraphStore]:
    """As `named_graph`, with the defaults that suit the graph filled in."""
    config, store = named_graph(config, graph)
    return with_defaults(config, store.fixed_size, store.is_graph_set), store
