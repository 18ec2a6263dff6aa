"""An encoder's own graph: kept out of the cache, and found again after a copy or a move."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pgcl_dist.api.addresses import Address, is_mlflow_address, seen_from
from pgcl_dist.config import Config, TrackingConfig, load_config
from pgcl_dist.config.relocation import relocated
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.model.encoder_folder import MANIFEST, read_origin
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.storage.checksums import CHECKSUMS, digest, find_damage
from pgcl_dist.storage.files import atomic_group
from pgcl_dist.storage.remote import child, fetch_folder, is_remote
from pgcl_dist.storage.staging import StagedFolder
from pgcl_dist.tasks.registry import task_of


def keep_graph(folder: StagedFolder, config: Config) -> Config:
    """Give `folder` its own store of a graph that lies only in the cache, and name that in the config."""
    source = Path(config.data.name)
    if not _is_cached(source):
        return config
    name = f"graph-{digest(source.relative_to(cache_dir('')))[:8]}"
    if find_damage(folder.path / name):  # or it is absent, or its upload was cut short
        with atomic_group(folder.path / name / CHECKSUMS) as draft:
            shutil.copytree(source, draft.parent, copy_function=_link_or_copy, dirs_exist_ok=True)
        folder.publish(name)
    return load_config(config, {"data.name": child(folder.address, name)})


def way_to_graph(name: str, encoder: str) -> str | None:
    """`data.name` relative to an encoder's address, if both are on disk or both in one bucket."""
    if is_remote(name) and is_remote(encoder):
        graph, start = urlsplit(name), urlsplit(encoder)
        return os.path.relpath(graph.path or "/", start.path) if graph.hostname == start.hostname else None
    return os.path.relpath(name, encoder) if Path(name).is_absolute() and not is_remote(encoder) else None


def find_own_graph(frozen: FrozenEncoder, address: Address, folder: Path, tracking: TrackingConfig) -> str:
    """`data.name` for the encoder in `folder`: the store that came along with it, else the one it names."""
    name, way = frozen.config.data.name, read_origin(folder).graph
    if is_mlflow_address(address):
        from pgcl_dist.tracking.store import sqlite_file, tracking_uri

        database = sqlite_file(tracking_uri(tracking))
        name = relocated(name, database) if database else name
    elif way is not None:
        name = seen_from(folder, way) if _holds_store(seen_from(folder, way)) else name
    elif not _is_cached(folder):  # the release recorded no way
        name = relocated(name, folder / MANIFEST, lambda path: is_trained_on(frozen, GraphStore(path)))
    if Path(name).is_absolute() and not is_store(name):
        advice = "Set data.name."
        if _is_cached(Path(name)):
            advice = "The cache has been cleared since. Pass the graph again, or import it and set data.name."
        raise PGCLError(f"The encoder's graph, {frozen.graph_name}, is no longer at {name}. {advice}")
    return name


def is_trained_on(frozen: FrozenEncoder, store: GraphStore) -> bool:
    if store.fingerprint == frozen.graph_fingerprint:
        return True
    with suppress(PGCLError):  # it cannot even be split as the encoder's graph was
        return task_of(frozen.config, store).is_training_graph_of(frozen)
    return False


def _is_cached(path: Path) -> bool:
    return path.is_relative_to(cache_dir(""))


def _holds_store(address: str) -> bool:
    with suppress(PGCLError):  # there is nothing at that S3 address
        return is_store(fetch_folder(address) if is_remote(address) else address)
    return False


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
