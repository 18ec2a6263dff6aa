"""`info` describes the installation, a graph or an encoder; `ui` shows the runs."""

import os
import webbrowser
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.table import Table
from rich.text import Text

from pgcl_dist.api.addresses import ENCODER, find_encoder, is_mlflow_address
from pgcl_dist.api.sources import Source, open_store, split_sources
from pgcl_dist.config import Config, ConfigSource, flatten, load_config
from pgcl_dist.graph.labels import UNLABELLED, has_labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder_folder import is_encoder, read_origin
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.remote import fetch_folder, is_remote

if TYPE_CHECKING:
    from pgcl_dist.tracking.viewer import Viewer

MAX_LISTED_CLASSES = 50


@dataclass(frozen=True)
class Summary:
    facts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return self.facts

    def __rich__(self) -> Table:
        table = Table(show_header=False, box=None)
        table.add_column(style="bold")
        table.add_column(overflow="fold")
        for key, value in flatten(self.facts).items():
            if value is not None:
                table.add_row(Text(key), Text(f"{value:,}" if type(value) is int else str(value)))
        return table


def info(subject: Source = None, *sources: Source, **settings: Any) -> Summary:
    """A summary of a dataset, a store, a PyG graph or an encoder; with none, of this installation.

    Args:
        subject: A dataset's name, a store, a PyG graph, or an encoder's folder or S3 or MLflow address.
        *sources, **settings: As for `run`, to say where things are: `data.root`, `tracking.uri`.

    Example:
        >>> info("Cora").facts["num_nodes"]
        2708
        >>> info().facts["backends"]
    """
    if not isinstance(subject, str | os.PathLike) or _is_setting(subject):
        subject, sources = None, (subject, *sources)
    config, graph = split_sources(sources, settings)
    if subject is not None and _is_encoder(subject):
        return Summary(_encoder_facts(subject, config))
    config = load_config(config, {} if subject is None else {"data.name": subject})
    if graph is None and "name" not in config.data.model_fields_set:
        return Summary(_installation_facts(config))
    return Summary(_graph_facts(open_store(config.data, graph)[1]))


def ui(*sources: ConfigSource, port: int = 5000, browser: bool = True, **settings: Any) -> "Viewer":
    """Serve the MLflow UI for `tracking.uri` on loopback, until the result's `stop()`.

    Args:
        *sources, **settings: As for `load_config`. Only `tracking` is read.
        port: The port to listen on.
        browser: Whether to open the experiment's runs in a browser.

    Example:
        >>> with ui("tracking.uri=sqlite:///mlflow.db", port=5001, browser=False) as viewer:
        ...     print(viewer.page)
    """
    from pgcl_dist.tracking.viewer import start_viewer

    viewer = start_viewer(load_config(*sources, **settings).tracking, port)
    if browser:
        webbrowser.open(viewer.page)
    return viewer


def _is_setting(word: str | os.PathLike[str]) -> bool:
    text = os.fspath(word)
    is_assignment = "=" in text and not is_remote(text.partition("=")[0]) and not existing_path(text).is_dir()
    return is_assignment or text.endswith((".yaml", ".yml"))


def _is_encoder(address: str | os.PathLike[str]) -> bool:
    if is_mlflow_address(address):
        return True
    folder = fetch_folder(str(address)) if is_remote(address) else existing_path(address)
    return is_encoder(folder) or is_encoder(folder / ENCODER)


def _installation_facts(config: Config) -> dict[str, Any]:
    import torch

    from pgcl_dist.api.records import versions
    from pgcl_dist.graph.datasets import data_root
    from pgcl_dist.sampling.backends import usable_backends
    from pgcl_dist.training.devices import usable_gpus, why_no_gpu

    gpus = {f"cuda:{i}": torch.cuda.get_device_name(i) for i in range(usable_gpus())}
    return {
        "versions": versions(),
        "devices": {"cpu": f"{torch.get_num_threads()} threads", **gpus, "no_gpu": why_no_gpu()},
        "backends": usable_backends(),
        "folders": {"data": str(data_root(config.data)), "cache": str(cache_dir(""))},
    }


def _graph_facts(store: GraphStore) -> dict[str, Any]:
    degrees = np.diff(store.indptr)
    features = "structural" if store.has_structural_features else "sparse" if store.is_sparse else "dense"
    facts: dict[str, Any] = {
        "name": store.name,
        "num_graphs": store.num_graphs,
        "num_nodes": store.num_nodes,
        "num_edges": store.num_pairs,
        "num_features": store.num_features,
        "features": features,
        "mean_degree": round(float(degrees.mean()), 2),
        "max_degree": int(degrees.max()),
        "isolated_nodes": int((degrees == 0).sum()),
        "num_classes": 0,
    }
    if store.node_types is not None:
        facts["types"] = {kind.name: kind.num_nodes for kind in store.types}
    if not store.relations.is_plain:
        facts["relations"] = {each.title or "edges": each.in_words for each in store.relations.listed}
    if has_labels(store):
        labels = load_labels(store)
        sizes = np.bincount(labels.y[labels.y != UNLABELLED], minlength=len(labels.class_names))
        largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LISTED_CLASSES])
        facts["num_classes"], facts["num_labelled"] = len(sizes), int(sizes.sum())
        facts["class_sizes"] = {labels.class_names[index]: int(sizes[index]) for index in largest}
    return {**facts, "fingerprint": store.fingerprint, "store": str(store.path)}


def _encoder_facts(address: str | os.PathLike[str], config: Config) -> dict[str, Any]:
    from pgcl_dist.model.frozen import load_encoder  # it loads torch

    folder = find_encoder(address, config.tracking)
    frozen = load_encoder(folder)
    return {
        "key": frozen.key,
        "run_id": read_origin(folder).run_id,
        "graph": {"name": frozen.graph_name, "fingerprint": frozen.graph_fingerprint},
        "num_features": frozen.encoder.in_channels,
        "out_channels": frozen.encoder.out_channels,
        "num_parameters": sum(weight.numel() for weight in frozen.encoder.parameters()),
        "config": frozen.config.model_dump(
            mode="json", include={"seed", "data", "sampler", "model", "pretrain", "task", "prompt"}
        ),
    }
