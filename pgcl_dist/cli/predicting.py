"""`pgcl suggest`, `predict`, `links`, `embed` and `example`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import pgcl_dist
from pgcl_dist.cli.app import EncoderAddress, Json, Settings, app, report

Out = Annotated[
    Path, Option(metavar="FILE", help="The table to write: .csv, .tsv, either gzipped, or .parquet.")
]
Labels = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A table of ids and labels; blanks are fine. May be repeated."),
]
Ids = Annotated[Path | None, Option(metavar="FILE", help="A table or list of ids: keep to these.")]
IdColumn = Annotated[str | None, Option(metavar="COLUMN", help="The ids in --labels.")]
LabelColumn = Annotated[str | None, Option(metavar="COLUMN", help="The labels in --labels.")]
Encoding = Annotated[str, Option(metavar="NAME", help="Of the tables that are read.")]
DropUnknown = Annotated[bool, Option("--drop-unknown", help="Drop and count rows with an unknown id.")]


def _call(context: Context) -> None:
    """Each command's options are the keywords of the function that has its name."""
    options = dict(context.params)
    as_json, sources = options.pop("as_json"), options.pop("settings", None) or ()
    arguments = [options.pop("encoder"), *sources] if "encoder" in options else []
    report(lambda: getattr(pgcl_dist, str(context.command.name))(*arguments, **options), as_json)


@app.command()
def suggest(
    context: Context,
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    budget: Annotated[int, Option(metavar="N", help="How many rows you will label.")] = 20,
    labels: Labels = None,
    ids: Ids = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write the nodes or graphs most worth labelling, as a table to fill in."""
    _call(context)


@app.command()
def predict(
    context: Context,
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    labels: Labels = None,
    prompt: Annotated[
        Path | None, Option(metavar="DIR", help="A saved prompt, in place of --labels.")
    ] = None,
    ids: Ids = None,
    min_confidence: Annotated[float, Option(metavar="P", help="Leave the label blank below this.")] = 0.0,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    save_prompt: Annotated[Path | None, Option(metavar="DIR", help="Keep the tuned prompt here.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")] = None,
    log_model: Annotated[
        str | None, Option(metavar="NAME[@ALIAS]", help="Register encoder and prompt as an MLflow model.")
    ] = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write a label and a confidence for every node or graph, from a few labels."""
    _call(context)


@app.command()
def links(
    context: Context,
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    top: Annotated[int | None, Option(metavar="K", help="Missing links for each node. Default: 10.")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="Score these pairs instead.")] = None,
    ids: Ids = None,
    exact: Annotated[bool, Option("--exact", help="Score every pair, even on a large graph.")] = False,
    probes: Annotated[
        int | None, Option(metavar="N", help="Cells of the approximate index that a node reads. Default: 16.")
    ] = None,
    source_column: Annotated[str | None, Option(metavar="COLUMN", help="One end in --pairs.")] = None,
    target_column: Annotated[str | None, Option(metavar="COLUMN", help="The other end.")] = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write each node's best missing links, or score given pairs."""
    _call(context)


@app.command()
def embed(
    context: Context,
    encoder: EncoderAddress,
    out: Annotated[
        Path, Option(metavar="FILE", help=".parquet, .csv, .tsv, or .npy with its ids beside it.")
    ],
    settings: Settings = None,
    view: Annotated[
        str, Option(metavar="both|semantic|contextual|prompt", help="`prompt`: all views that predict uses.")
    ] = "both",
    ids: Ids = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write the embeddings with their ids."""
    _call(context)


@app.command()
def example(
    context: Context,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    as_json: Json = False,
) -> None:
    """Write the small made-up tables that the tutorial uses."""
    _call(context)
