"""A run's folder, and the rules for resuming in it."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from pgcl_dist.api.addresses import ENCODER
from pgcl_dist.config import Config, flatten
from pgcl_dist.config.compatibility import resumed_config, without_added_defaults
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.ledger import Ledger, changed_settings
from pgcl_dist.storage.staging import StagedFolder
from pgcl_dist.training.checkpoint import CHECKPOINT

FORMAT, MANIFEST, METRICS = "run", "run.json", "metrics.json"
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


def folder_name(store: GraphStore) -> str:
    return re.sub(r"[^\w-]+", "-", store.name.lower()).strip("-")[:40] or "graph"


def default_out(config: Config, store: GraphStore) -> str:
    settings = without_added_defaults(fixed_settings(config))
    return f"runs/{folder_name(store)}-{digest(settings, store.fingerprint)[:8]}"


def fixed_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not key.startswith(MAY_CHANGE)}


class RunRecord:
    """`run.json`: what the folder was trained with, how far, and its MLflow run. Opening writes nothing."""

    def __init__(self, folder: StagedFolder, config: Config, store: GraphStore) -> None:
        self._ledger, self._store = Ledger(folder, MANIFEST, FORMAT), store
        self.config = config
        """For a run that an earlier release began, with the settings that it did not know."""
        self.run_id: str | None = None
        self.summary: PretrainSummary | None = None
        """Set once the encoder of `pretrain.steps` is written."""
        self._settings = fixed_settings(config)
        results = [name for name in (CHECKPOINT, ENCODER, METRICS) if (folder.path / name).exists()]
        changes = self._ledger.read(self._resume)
        if results and changes is None:
            raise PGCLError(f"{self._ledger.where} holds {results[0]} but no {MANIFEST}. Choose another out.")
        if results and changes:
            is_downstream = all(change.startswith(("task.", "prompt.")) for change in changes)
            raise self._ledger.refusal(changes, ", or `pgcl evaluate` its encoder" if is_downstream else "")

    def save(self) -> None:
        content = {
            "graph": {"name": self._store.name, "fingerprint": self._store.fingerprint},
            "settings": self._settings,
            "run_id": self.run_id,
            "pretrain": self.summary and asdict(self.summary),
        }
        self._ledger.write(content)

    def _resume(
        self, graph: dict[str, str], settings: dict[str, Any], run_id: str | None, pretrain: dict[str, Any]
    ) -> list[str]:
        """Take up the stored run, or return the changes that forbid it."""
        config, changes = resumed_config(self.config, settings), []
        if graph["fingerprint"] != self._store.fingerprint:
            is_renamed = graph["name"] != self._store.name
            name = self._store.name if is_renamed else "a graph with other edges or features"
            changes.append(f"data.name was {graph['name']}, now {name}")
        for key, before, now in changed_settings(settings, fixed_settings(config)):
            if key != STEPS:
                changes.append(f"{key} was {before}, now {now}")
            elif now < before:
                changes.append(f"{key} was {before}, now {now}, and may only grow")
        if not changes:
            # The keys that it lacks stay out, so that the same command goes on finding their old values.
            self._settings = {**settings, STEPS: config.pretrain.steps}
            self.config, self.run_id = config, run_id
            if pretrain and settings[STEPS] == config.pretrain.steps:
                self.summary = PretrainSummary(**pretrain)
        return changes
