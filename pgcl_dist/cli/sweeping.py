"""`pgcl sweep`."""

from typing import Annotated

from typer import Argument

from pgcl_dist.cli.app import Json, app
from pgcl_dist.cli.calling import call
from pgcl_dist.cli.options import (
    DropUnknown,
    Encoding,
    IdColumn,
    KeepLabel,
    LabelColumn,
    Labels,
    NodeType,
    keeping_labels,
)


@app.command()
def sweep(
    settings: Annotated[
        list[str] | None,
        Argument(metavar="[ENCODER] [CONFIG.yaml] [KEY=VALUE]...", help="An encoder goes with --labels."),
    ] = None,
    type: NodeType = None,
    labels: Labels = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    keep_label: KeepLabel = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Search the settings on labelled datasets, or on your own few labels. The same command resumes."""
    call("sweep", keeping_labels(locals()))
