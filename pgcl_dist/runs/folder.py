"""A run's folder: its name, the rules for resuming in it, and the encoders and the graph that it keeps."""

import glob
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pgcl_dist.config import Config, RowOrder, flatten, load_config, with_defaults
from pgcl_dist.config.loading import chosen_keys
from pgcl_dist.encoder.checkpoint import CHECKPOINT
from pgcl_dist.encoder.folder import ORIGIN, Origin, is_encoder, own_files, read_origin, write_origin
from pgcl_dist.encoder.frozen import KEY_IN_NAME, FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.encoder.stopping import step_limit
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import copy_store
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.saved_encoder import ENCODER
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.checksums import CHECKSUMS, digest, find_damage
from pgcl_dist.storage.files import atomic_group
from pgcl_dist.storage.jobs import is_temporary, lasting_path
from pgcl_dist.storage.remote import child, is_remote
from pgcl_dist.storage.staging import Ledger, StagedFolder, changed_settings, peeked_folder

FORMAT, VERSION, MANIFEST, METRICS = "run", 2, "run.json", "metrics.json"
STEPS = "pretrain.steps"
EARLIER = f"{ENCODER}-step"
HASH_IN_NAME = 8  # characters
# A graph counts by its content, not by where it lies.
MAY_CHANGE = (
    "workers",
    "device",
    "out",
    "pretrain.checkpoint_every",
    "tracking.",
    "cluster.",
    "sweep.",
    "data.name",
    "data.root",
)


@dataclass(frozen=True)
class PretrainSummary:
    steps: int
    loss: float | None
    """The last step's; None for an untrained encoder."""
    seeds_per_second: float
    resumed_from_step: int


def fixed_settings(config: Config) -> dict[str, Any]:
    """The dotted settings that bear on results, and so cannot change when work resumes."""
    return {key: value for key, value in flatten(config).items() if not key.startswith(MAY_CHANGE)}


def left_to_defaults(config: Config, asked: Config) -> list[str]:
    """The fixed settings of `config` that the user, who `asked` for some, did not choose."""
    return sorted(fixed_settings(config).keys() - chosen_keys(asked))


def kept_defaults(
    config: Config, asked: Config, stored: Mapping[str, Any], left_then: Collection[str]
) -> dict[str, Any]:
    """The `stored` settings that resumed work keeps although their defaults have moved since it began.

    Those are the ones that the user left to the defaults both then and now.
    """
    now = fixed_settings(config)
    keys = set(left_then).intersection(left_to_defaults(config, asked))
    return {key: stored[key] for key in sorted(keys) if stored[key] != now[key]}


def folder_name(store: GraphStore) -> str:
    return re.sub(r"[^\w-]+", "-", store.name.lower()).strip("-")[:40] or "graph"


def default_out(config: Config, store: GraphStore) -> str:
    """The folder of a new run without `out`: one for each graph and set of settings."""
    key = digest(fixed_settings(config), store.fingerprint, config.sweep.searched_order or "ids")
    return f"runs/{folder_name(store)}-{key[:HASH_IN_NAME]}"


def similar_folders(default: str) -> list[str]:
    """The folders whose names differ from a `default` one by their hash alone, the latest first.

    The hash changes when a setting is added or a default moves, and work begun before that must be found.
    """
    path = lasting_path(default)
    found = path.parent.glob(glob.escape(path.name[:-HASH_IN_NAME]) + "[0-9a-f]" * HASH_IN_NAME)
    return [str(folder) for folder in sorted(found, key=lambda folder: -folder.stat().st_mtime)]


def find_out(asked: Config, store: GraphStore) -> str:
    """The run's folder: `out`, else the one that the same command began, else a new one."""
    if asked.out:
        return asked.out
    default = default_out(with_defaults(asked, store.fixed_size, store.is_graph_set), store)
    for out in [] if lasting_path(default).exists() else similar_folders(default):
        with suppress(PGCLError), peeked_folder(out) as folder:  # it holds other work
            if RunRecord(folder, asked, store).is_same_command:
                return out
    return default


class RunRecord:
    """`run.json`: what the folder was trained with, how far, and its MLflow run. Opening writes nothing.

    Args:
        folder: The run's folder, new or not.
        asked: The user's settings, without the defaults that follow from the graph.
        store: The graph.

    Raises:
        PGCLError: If the folder holds results of other settings or of another graph.
    """

    def __init__(self, folder: StagedFolder, asked: Config, store: GraphStore) -> None:
        self._ledger, self._store = Ledger(folder, MANIFEST, FORMAT, VERSION), store
        self._asked = asked
        self.config = with_defaults(
            load_config(asked, out=folder.address), store.fixed_size, store.is_graph_set
        )
        """With the defaults filled in: for a resumed run, those that it began with."""
        self.row_order: RowOrder = asked.sweep.searched_order or "ids"
        self.run_id: str | None = None
        self.summary: PretrainSummary | None = None
        """Set once the encoder of `pretrain.steps` is written."""
        self.is_same_command = False
        """Whether the folder's run has these very settings, its number of steps too."""
        results = [name for name in (CHECKPOINT, ENCODER, METRICS) if (folder.path / name).exists()]
        self._left_to_defaults = left_to_defaults(self.config, asked)
        changes = self._ledger.read(self._resume)
        if results and changes is None:
            raise PGCLError(
                f"{self._ledger.where} holds {results[0]} but no {MANIFEST}, so it is not a run that can be "
                "resumed. Set `out` to another folder."
            )
        if results and changes:
            is_downstream = all(change.startswith(("task.", "prompt.")) for change in changes)
            raise self._ledger.refusal(changes, ", or `pgcl evaluate` its encoder" if is_downstream else "")

    def save(self) -> None:
        content = {
            "graph": {"name": self._store.name, "fingerprint": self._store.fingerprint},
            "settings": fixed_settings(self.config),
            "left_to_defaults": self._left_to_defaults,
            "row_order": self.row_order,
            "run_id": self.run_id,
            "pretrain": self.summary and asdict(self.summary),
        }
        self._ledger.write(content)

    def _resume(
        self,
        graph: dict[str, str],
        settings: dict[str, Any],
        left_to_defaults: list[str],
        row_order: RowOrder,
        run_id: str | None,
        pretrain: dict[str, Any] | None,
    ) -> list[str]:
        """Take up the stored run, or return the changes that forbid it."""
        config = load_config(self.config, kept_defaults(self.config, self._asked, settings, left_to_defaults))
        changes, limit = [], step_limit(config.pretrain, self._store.num_instances)
        if graph["fingerprint"] != self._store.fingerprint:
            is_renamed = graph["name"] != self._store.name
            name = self._store.name if is_renamed else "a graph with other edges or features"
            changes.append(f"data.name was {graph['name']}, now {name}")
        if config.sweep.searched_order not in (None, row_order):
            changes.append(f"the order of nodes was by {row_order}, now by {config.sweep.searched_order}")
        for key, before, now in changed_settings(settings, fixed_settings(config), self._left_to_defaults):
            if key != STEPS:
                changes.append(f"{key} was {before}, now {now}")
            elif limit < (done := _steps_taken(before, pretrain)):
                changes.append(f"{key} was {done}, now {now}, and can only be raised")
        if not changes:
            self.config, self.row_order, self.run_id = config, row_order, run_id
            self.is_same_command = settings[STEPS] == config.pretrain.steps
            if pretrain and self.is_same_command:
                self.summary = PretrainSummary(**pretrain)
        return changes


def _steps_taken(steps: int | str, summary: Mapping[str, Any] | None) -> int:
    """By a stored run with the setting `steps`. Of an unfinished `auto` run, only the checkpoint knows."""
    return steps if isinstance(steps, int) else summary["steps"] if summary else 0


def keep_graph(folder: StagedFolder, config: Config, store: GraphStore) -> Config:
    """Copy a graph that would not last into `folder`, and return the config that names the copy.

    That is one in the cache, or in the temporary copy of a Ray job's working directory.
    """
    source = Path(config.data.name)
    if not (source.is_relative_to(cache_root()) or is_temporary(source)):
        return config
    name = f"graph-{store.files_key[:HASH_IN_NAME]}"
    if find_damage(folder.path / name):  # or it is absent, or its upload was cut short
        with atomic_group(folder.path / name / CHECKSUMS) as draft:
            copy_store(store, draft.parent, with_labels=True, with_details=True)
        folder.publish(name)
    return load_config(config, {"data.name": child(folder.address, name)})


def add_encoder(folder: StagedFolder, frozen: FrozenEncoder) -> None:
    """Make `frozen` the run's encoder. The one before it gets a folder of its own, as prompts may need it."""
    earlier = frozen
    with suppress(PGCLError):  # there is none, or it was set aside before a kill tore this copy
        earlier = load_encoder(folder.path / ENCODER)
    if earlier.key != frozen.key:
        _put(folder, earlier, f"{EARLIER}{earlier.config.pretrain.steps}-{earlier.key[:KEY_IN_NAME]}")
    _put(folder, frozen, ENCODER)


def write_origins(folder: StagedFolder, graph: str, run_id: str | None) -> list[str]:
    """Tie each encoder to the `graph`'s address, the others and the MLflow run. Returns the earlier ones."""
    pattern = f"{EARLIER}*-{'[0-9a-f]' * KEY_IN_NAME}"
    earlier = sorted(path.name for path in folder.path.glob(pattern) if is_encoder(path))
    run_id = run_id or read_origin(folder.path / ENCODER).run_id
    origin = Origin(run_id, _relative_address(graph, child(folder.address, ENCODER)), earlier)
    for name in (*earlier, ENCODER):
        if read_origin(folder.path / name) != origin:
            write_origin(folder.path / name, origin)
            folder.publish(f"{name}/{ORIGIN}")
    return earlier


def _put(folder: StagedFolder, frozen: FrozenEncoder, name: str) -> None:
    save_encoder(frozen, folder.path / name)
    for file in own_files(folder.path / name):
        folder.publish(f"{name}/{file}")


def _relative_address(graph: str, encoder: str) -> str | None:
    """The path from an encoder to its graph, if both are on disk or both in one bucket."""
    if is_remote(graph) and is_remote(encoder):
        end, start = urlsplit(graph), urlsplit(encoder)
        return os.path.relpath(end.path or "/", start.path) if end.hostname == start.hostname else None
    return os.path.relpath(graph, encoder) if Path(graph).is_absolute() and not is_remote(encoder) else None
