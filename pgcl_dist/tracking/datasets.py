"""The Dataset column of MLflow's table of runs, which shows a run's inputs and none of its tags."""

import json
from collections.abc import Mapping

from pgcl_dist.storage.checksums import digest
from pgcl_dist.tracking.library import MlflowClient, entities
from pgcl_dist.tracking.run import DATASET, FINGERPRINT

DIGEST_LENGTH = 8  # as MLflow's own


def log_dataset(store: MlflowClient, run_id: str, tags: Mapping[str, object]) -> None:
    """The graph that `tags` describe. MLflow ignores one that the run has already."""
    name = str(tags[DATASET])
    sizes = {key: value for key, value in tags.items() if key.startswith("data.num_")}
    code = str(tags.get(FINGERPRINT) or digest(name))[:DIGEST_LENGTH]
    dataset = entities.Dataset(name, code, "code", json.dumps({"tags": {}}), profile=json.dumps(sizes))
    store.log_inputs(run_id, [entities.DatasetInput(dataset)])
