"""`sweep`: search the settings on labelled datasets, or on a user's own few labels."""

from typing import TYPE_CHECKING, Annotated, Any

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.options import Argument, command

if TYPE_CHECKING:
    from pgcl_dist.sweep.results import SweepResult


@command()
def sweep(
    *sources: Annotated[
        Any,
        Argument(
            "Settings, as for `run`. An encoder goes with --labels.", "[ENCODER] [CONFIG.yaml] [KEY=VALUE]..."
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
    """Search the settings on labelled datasets, or on your own few labels. The same command resumes.

    It searches `sweep.space` on each of `sweep.datasets`, by default on the demo. Given an encoder and
    labels, it searches that encoder's prompt by cross-validation on those labels, and reads no others.

    Example:
        >>> (cora,) = sweep("data.name=Cora", "sweep.num_samples=20").datasets
        >>> cora.settings, cora.metrics["accuracy"], cora.encoder
        >>> (mine,) = sweep("model", labels="labels.csv").datasets
        >>> predict("model", mine.config, labels="labels.csv")
    """
    from pgcl_dist.api.applying import keeping_labels, label_tables
    from pgcl_dist.sweep.run import sweep

    return sweep(
        *sources,
        type=type,
        labels=keeping_labels(label_tables(labels), keep_label) if keep_label else labels,
        id_column=id_column,
        label_column=label_column,
        encoding=encoding,
        drop_unknown=drop_unknown,
        **settings,
    )
