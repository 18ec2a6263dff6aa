"""`sweep`: search the settings on labelled datasets, or on a user's own few labels."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Argument, command

if TYPE_CHECKING:
    from pgcl_dist.sweeps.results import SweepResult


@command()
def sweep(
    *sources: Annotated[
        Any,
        Argument(
            "Settings, as for `run`. With --labels, name an encoder first.",
            "[ENCODER] [CONFIG.yaml] [KEY=VALUE]...",
        ),
    ],
    type: shared.NodeType = None,
    labels: shared.Labels = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    **settings: Any,
) -> "SweepResult":
    """Search for the best settings, on datasets or your own labels.

    It searches `sweep.space` on each of `sweep.datasets`, by default on the demo graph. Given an encoder and
    --labels, it searches only the prompt's settings, by cross-validation on those labels. To resume an
    interrupted sweep, repeat the command.

    Returns:
        A `SweepResult`. Each of its `datasets` has the best `settings`, their `metrics`, the `encoder` and
        a `config` to pass to other functions.

    Example:
        >>> (cora,) = sweep("data.name=Cora", "sweep.num_samples=20").datasets
        >>> cora.settings, cora.metrics["accuracy"], cora.encoder
        >>> (mine,) = sweep("model", labels="labels.csv").datasets
        >>> predict("model", mine.config, labels="labels.csv")
    """
    from pgcl_dist.sweeps.plan import plan_on_labels, plan_sweeps
    from pgcl_dist.sweeps.run import run_sweeps
    from pgcl_dist.workflows.arguments import split_sources
    from pgcl_dist.workflows.opening import given_labels, label_tables, open_pipeline

    tables = label_tables(labels)
    if bool(tables) != (bool(sources) and _names_encoder(sources[0], bool(tables))):
        raise PGCLError(
            "A sweep on your own labels takes an encoder and the labels: pgcl sweep ENCODER --labels FILE."
        )
    if not tables:
        asked, graph = split_sources((*sources, {"task.type": type} if type else None), settings)
        return run_sweeps(plan_sweeps(asked, graph))
    encoder, *others = sources
    reading: dict[str, Any] = {"id_column": id_column, "label_column": label_column, "encoding": encoding}
    opened, pipeline = open_pipeline(encoder, others, settings, type_name=type, labels=tables, **reading)
    if pipeline.places.of_labels:
        raise PGCLError(
            "A sweep holds labels out at random and reads the whole graph, so it takes neither labels "
            "with times nor data.as_of. Use `pgcl predict`, which handles both."
        )
    given = given_labels(pipeline, tables, keep_label=keep_label, drop_unknown=drop_unknown, **reading)
    asked, _ = split_sources(others, settings)
    return run_sweeps([plan_on_labels(asked, opened, given)])


def _names_encoder(source: Any, is_expected: bool) -> bool:
    """Whether `source` is an encoder's address. Where one `is_expected`, so is any word but a setting."""
    from pgcl_dist.graph.store import is_store
    from pgcl_dist.runs.saved_encoder import is_mlflow_address

    if not isinstance(source, str | os.PathLike) or is_store(source):
        return False
    address = os.fspath(source)
    if is_mlflow_address(address) or os.path.isdir(address):  # noqa: PTH112 (false, not an error, if too long)
        return True
    return is_expected and "=" not in address
