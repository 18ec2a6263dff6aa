"""The facts that `info` gives about the installation, a graph or an encoder."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.folder import is_encoder, read_origin
from pgcl_dist.graph.labels import UNLABELLED, has_labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.saved_encoder import ENCODER, find_encoder, is_mlflow_address
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.remote import fetch_folder, is_remote
from pgcl_dist.workflows.arguments import Source, open_store, split_sources

MAX_LISTED_CLASSES = 50


def facts_about(subject: Source, sources: Sequence[Source], settings: dict[str, Any]) -> dict[str, Any]:
    """Facts about a graph or an encoder; or, if the arguments name neither, about this installation."""
    if not isinstance(subject, str | os.PathLike) or _is_setting(subject):
        subject, sources = None, (subject, *sources)
    config, graph = split_sources(sources, settings)
    if subject is not None and _is_encoder(subject):
        return _encoder_facts(subject, config)
    config = load_config(config, {} if subject is None else {"data.name": subject})
    if graph is None and "name" not in config.data.model_fields_set:
        return _installation_facts(config)
    return _graph_facts(open_store(config.data, graph)[1])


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

    from pgcl_dist.graph.datasets import data_root
    from pgcl_dist.ops.devices import usable_gpus, why_no_gpu
    from pgcl_dist.runs.records import versions
    from pgcl_dist.sampling.backends import usable_backends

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
    if store.events is not None:
        facts["events"] = store.events.facts()
    if has_labels(store):
        labels = load_labels(store)
        sizes = np.bincount(labels.y[labels.y != UNLABELLED], minlength=len(labels.class_names))
        largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LISTED_CLASSES])
        facts["num_classes"], facts["num_labelled"] = len(sizes), int(sizes.sum())
        facts["class_sizes"] = {labels.class_names[index]: int(sizes[index]) for index in largest}
    return {**facts, "fingerprint": store.fingerprint, "store": str(store.path)}


def _encoder_facts(address: str | os.PathLike[str], config: Config) -> dict[str, Any]:
    from pgcl_dist.encoder.frozen import load_encoder

    folder = find_encoder(address, config.tracking)
    frozen = load_encoder(folder)
    return {
        "key": frozen.key,
        "run_id": read_origin(folder).run_id,
        "graph": {"name": frozen.graph_name, "fingerprint": frozen.graph_fingerprint},
        "num_features": frozen.num_features,
        "out_channels": frozen.encoder.out_channels,
        "num_parameters": sum(weight.numel() for weight in frozen.encoder.parameters()),
        "config": frozen.config.model_dump(
            mode="json", include={"seed", "data", "sampler", "model", "pretrain", "task", "prompt"}
        ),
    }
