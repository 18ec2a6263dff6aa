"""`sweep`: search the settings on each dataset, on all together, or on a user's own few labels."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pgcl_dist.api.applying import given_labels, label_tables, open_pipeline
from pgcl_dist.api.sources import Source, split_sources
from pgcl_dist.config import load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.runs.saved_encoder import is_mlflow_address
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.sweep.plan import SweepPlan, plan_on_labels, plan_sweeps
from pgcl_dist.sweep.results import SHARED_RECIPE, DatasetSweep, SharedSweep, SweepResult, shared_recipe
from pgcl_dist.sweep.significance import Verdict, judge, trials_of
from pgcl_dist.sweep.trials import DatasetSearch, searched
from pgcl_dist.sweep.winner import conclude, publish_text


def sweep(
    *sources: Source,
    labels: Any = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    **settings: Any,
) -> SweepResult:
    """Search `sweep.space` on each of `sweep.datasets`, or resume doing so. With no arguments, on the demo.

    Args:
        *sources, **settings: As for `run`. With `labels` the first source is an encoder, as for `predict`.
        labels: Search that encoder's prompt by cross-validation on these, and read no others.
        id_column, label_column, encoding, drop_unknown, type: As for `predict`.

    Example:
        >>> (cora,) = sweep("data.name=Cora", "sweep.num_samples=20").datasets
        >>> cora.settings, cora.metrics["accuracy"], cora.encoder
        >>> (mine,) = sweep("model", labels="labels.csv").datasets
        >>> predict("model", mine.config, labels="labels.csv")
    """
    tables = label_tables(labels)
    if bool(tables) != (bool(sources) and _names_encoder(sources[0], bool(tables))):
        raise PGCLError(
            "A sweep on your own labels takes an encoder and the labels: pgcl sweep ENCODER --labels FILE."
        )
    if tables:
        opened, pipeline = open_pipeline(sources[0], sources[1:], settings, type_name=type)
        columns = {"id_column": id_column, "label_column": label_column}
        given = given_labels(pipeline, tables, **columns, encoding=encoding, drop_unknown=drop_unknown)
        plans = [plan_on_labels(split_sources(sources[1:], settings)[0], opened, given)]
    else:
        plans = plan_sweeps(*split_sources((*sources, {"task.type": type} if type else None), settings))
    # Ray is started by the first dataset that has trials left.
    with ExitStack() as ray_session, ExitStack() as folders:
        if plans[0].config.sweep.shared:
            return _conclude_together([folders.enter_context(searched(plan, ray_session)) for plan in plans])
        return SweepResult([_sweep_alone(plan, ray_session) for plan in plans])


def _names_encoder(source: Source, is_expected: bool) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    address = os.fspath(source)
    if is_mlflow_address(address) or os.path.isdir(address):  # noqa: PTH112 (false, not an error, if too long)
        return True
    return is_expected and "=" not in address


def _sweep_alone(plan: SweepPlan, ray_session: ExitStack) -> DatasetSweep:
    with searched(plan, ray_session) as search:
        return conclude(search, _verdict_of([search]))


def _conclude_together(searches: list[DatasetSearch]) -> SweepResult:
    """Each dataset is scored under the setting that the others chose, as a graph never seen would be."""
    results = [
        conclude(search, _verdict_of([other for other in searches if other is not search]))
        for search in searches
    ]
    verdict = _verdict_of(searches)
    text = shared_recipe(
        load_config(searches[0].plan.asked, verdict.settings), [result.dataset for result in results]
    )
    for search in searches:
        publish_text(search, SHARED_RECIPE, text)
    address = without_secrets(child(searches[0].folder.address, SHARED_RECIPE))
    return SweepResult(results, SharedSweep(verdict, address))


def _verdict_of(searches: Sequence[DatasetSearch]) -> Verdict:
    plan, labels = searches[0].plan, sum(search.plan.objective.splits.labels_read for search in searches)
    trials = [trials_of(search.journal) for search in searches]
    return judge(trials, plan.objective.metric, plan.config.sweep.margin, labels)
