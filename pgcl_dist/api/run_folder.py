"""A run's folder, and the rules for resuming in it."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from pgcl_dist.config import Config, flatten
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.files import digest, read_manifest, write_manifest
from pgcl_dist.storage.remote import StagedFolder, without_secrets
from pgcl_dist.training.checkpoint import CHECKPOINT

FORMAT, VERSION, MANIFEST = "run", 1, "run.json"
ENCODER, METRICS = "encoder", "metrics.json"
STEPS = "pretrain.steps"
# A graph counts by its content, not by where it lies.
MAY_CHANGE = (
    "workers",
    "device",
    "out",
    "pretrain.checkpoint_every",
    "tracking.",
    "cluster.",
    "sweep.",
    "data.",
)


@dataclass(frozen=True)
class PretrainSummary:
    steps: int
    loss: float | None
    """The last step's; None for an untrained encoder."""
    seeds_per_second: float
    resumed_from_step: int


def default_out(config: Config, store: GraphStore) -> str:
    name = re.sub(r"[^\w-]+", "-", store.name.lower()).strip("-")[:40] or "graph"
    return f"runs/{name}-{digest(fixed_settings(config), store.fingerprint)[:8]}"


def fixed_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not key.startswith(MAY_CHANGE)}


class RunRecord:
    """`run.json`: what the folder was trained with, how far, and its MLflow run. Opening writes nothing."""

    def __init__(self, folder: StagedFolder, config: Config, store: GraphStore) -> None:
        self._folder, self._store, self._settings = folder, store, fixed_settings(config)
        self.run_id: str | None = None
        self.summary: PretrainSummary | None = None
        """Set once the encoder of `pretrain.steps` is written."""
        path, where = folder.path / MANIFEST, without_secrets(folder.address)
        results = [name for name in (CHECKPOINT, ENCODER, METRICS) if (folder.path / name).exists()]
        if not path.exists():
            if results:
                raise PGCLError(f"{where} holds {results[0]} but no {MANIFEST}. Choose another out.")
            return
        earlier = read_manifest(path, FORMAT, VERSION)
        try:
            changes = self._changes(earlier)
            if not changes:
                self.run_id = earlier["run_id"]
                if earlier["pretrain"] and earlier["settings"][STEPS] == config.pretrain.steps:
                    self.summary = PretrainSummary(**earlier["pretrain"])
        except (KeyError, TypeError) as error:
            raise PGCLError(f"{MANIFEST} in {where} is damaged: {error!r}") from error
        if changes and results:
            is_downstream = all(change.startswith(("task.", "prompt.")) for change in changes)
            raise PGCLError(
                f"{where} holds a run with other settings: {'; '.join(changes)}. Nothing was overwritten. "
                "Choose another out" + (", or `pgcl evaluate` its encoder." if is_downstream else ".")
            )

    def save(self) -> None:
        content = {
            "graph": {"name": self._store.name, "fingerprint": self._store.fingerprint},
            "settings": self._settings,
            "run_id": self.run_id,
            "pretrain": self.summary and asdict(self.summary),
        }
        write_manifest(self._folder.path / MANIFEST, FORMAT, VERSION, content)
        self._folder.publish(MANIFEST)

    def _changes(self, earlier: dict[str, Any]) -> list[str]:
        changes, graph = [], earlier["graph"]
        if graph["fingerprint"] != self._store.fingerprint:
            is_renamed = graph["name"] != self._store.name
            now = self._store.name if is_renamed else "a graph with other edges or features"
            changes.append(f"data.name was {graph['name']}, now {now}")
        for key, value in self._settings.items():
            before = earlier["settings"].get(key, value)  # a key that a later release added
            if key == STEPS and value < before:
                changes.append(f"{key} was {before}, now {value}, and may only grow")
            elif key != STEPS and value != before:
                changes.append(f"{key} was {before}, now {value}")
        return changes
