"""A saved view of MLflow's table of runs. Its own default cuts the names short and shows no score."""

import json
import time

from pgcl_dist.tracking.library import MlflowClient, MlflowException

VIEW = "pgcl"
# The table leaves out those that no run has.
SCORES = ("num_labels", "estimated_accuracy", "average_precision", "estimated_error", "accuracy", "auc")
DATASET_COLUMN = "attributes.`Dataset`"
WIDTHS = {"attributes.`Run Name`": 320, DATASET_COLUMN: 200}


def save_view(store: MlflowClient, experiment: str) -> str | None:
    """The view's key, or None in a store that we may only read."""
    widths = WIDTHS | {f"metrics.`{name}`": 50 + 7 * len(name) for name in SCORES}
    scores = [column for column in widths if column not in WIDTHS]
    state = {"selectedColumns": [DATASET_COLUMN, *scores], "columnOrder": [*widths], "columnWidths": widths}
    view = {"name": VIEW, "createdAt": int(1000 * time.time()), "state": json.dumps(state)}
    try:
        store.set_experiment_tag(experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))
    except MlflowException:
        return None
    return VIEW
