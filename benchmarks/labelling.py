"""What the benchmarks of labelling share: an encoder for each graph, and labels as a user would type them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pgcl_dist
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import PICKED, LabelRows
from pgcl_dist.workflows.opening import open_pipeline

TUNING_SHARE, LEAST_TO_SPLIT = 0.3, 1500


def pipeline_for(data: Any, folder: Path) -> Pipeline:
    """With the default encoder, which is kept in `folder` for the next run."""
    if not (folder / "encoder").is_dir():
        pgcl_dist.pretrain("tracking.enabled=false", data=data, out=folder)
    return open_pipeline(folder, [], {})[1]


def reported_rows(pipeline: Pipeline) -> np.ndarray:
    """The methods were chosen on the other rows. A small graph has too few to set any aside."""
    rows = np.sort(pipeline.task.listed_rows)
    return rows[np.random.default_rng(7).random(len(rows)) >= TUNING_SHARE * (len(rows) > LEAST_TO_SPLIT)]


def classes_of(rows: np.ndarray, truth: np.ndarray, picked: ArrayLike = ()) -> LabelRows:
    """A class that none of these rows has stays unknown. `picked` are marked as a later sheet marks them."""
    rows = np.sort(rows)
    classes, y = np.unique(truth[rows], return_inverse=True)
    return LabelRows(
        rows, y, [str(index) for index in classes], rows[:0], 0, marks=PICKED * np.isin(rows, picked)
    )


def mean_and_error(values: list[float] | np.ndarray, digits: int = 1, sign: str = "") -> str:
    """The error is the standard one."""
    return f"{np.mean(values):{sign}.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"
