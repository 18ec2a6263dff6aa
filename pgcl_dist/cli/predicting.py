"""`pgcl suggest`, `predict`, `rank`, `links`, `embed` and `example`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pgcl_dist.cli.app import EncoderAddress, Json, Settings, app
from pgcl_dist.cli.calling import call
from pgcl_dist.cli.options import (
    DropUnknown,
    Encoding,
    IdColumn,
    KeepLabel,
    LabelColumn,
    Labels,
    NodeType,
    column,
    files,
    keeping_labels,
)

Out = Annotated[
    Path, Option(metavar="FILE", help="The table to write: .csv, .tsv, either gzipped, or .parquet.")
]
Ids = Annotated[list[Path] | None, files("A table or list of ids: keep to these.")]
Target = Annotated[
    str | None,
    Option(metavar="class|multi-label|number", help="What the labels are. Default: one class an id."),
]
Explain = Annotated[
    bool, Option("--explain", help="Add the nearest labelled rows, and the views that decided.")
]
SavedPrompt = Annotated[Path | None, Option(metavar="DIR", help="A saved prompt, in place of --labels.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")]
NewNodes = Annotated[list[Path] | None, files("Nodes that came after the import: answer for these only.")]
NewEdges = Annotated[list[Path] | None, files("Edges that came after the import, among new or old nodes.")]
NewFeatures = Annotated[
    list[Path] | None, files("The new nodes' matrix, map or long table, if the store had one.")
]


@app.command()
def suggest(
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    type: NodeType = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="How many rows you will label. Default: 20.")
    ] = None,
    labels: Labels = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="Choose for `rank`'s search for this class.")
    ] = None,
    check: Annotated[
        int | None, Option(metavar="N", help="Draw N rows at random, for an unbiased estimate.")
    ] = None,
    target: Target = None,
    ids: Ids = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    keep_label: KeepLabel = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write the nodes or graphs most worth labelling, as a table to fill in."""
    call("suggest", keeping_labels(locals()))


@app.command()
def predict(
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    type: NodeType = None,
    labels: Labels = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="A table of `label` and `description`; needs a text model.")
    ] = None,
    target: Target = None,
    prompt: SavedPrompt = None,
    ids: Ids = None,
    new_nodes: NewNodes = None,
    new_edges: NewEdges = None,
    new_features: NewFeatures = None,
    min_confidence: Annotated[float, Option(metavar="P", help="Give no label below this.")] = 0.0,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    explain: Explain = False,
    save_prompt: Annotated[Path | None, Option(metavar="DIR", help="Keep the tuned prompt here.")] = None,
    report: Report = None,
    log_model: Annotated[
        str | None, Option(metavar="NAME[@ALIAS]", help="Register encoder and prompt as an MLflow model.")
    ] = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    keep_label: KeepLabel = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write a class, several labels or a number for every node or graph, from a few labels."""
    call("predict", keeping_labels(locals()))


@app.command()
def rank(
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    type: NodeType = None,
    labels: Annotated[
        list[Path] | None, files("A table of ids and labels, or a plain list of positives.")
    ] = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="The class to look for.")
    ] = None,
    query: Annotated[
        str | None, Option(metavar="TEXT", help="The class in words; needs a text model.")
    ] = None,
    prompt: SavedPrompt = None,
    top: Annotated[int | None, Option(metavar="K", help="Keep the best K. Default: all.")] = None,
    ids: Ids = None,
    explain: Explain = False,
    report: Report = None,
    target: Annotated[
        str | None, Option(metavar="multi-label", help="If an id may have several labels.")
    ] = None,
    id_column: IdColumn = None,
    label_column: LabelColumn = None,
    keep_label: KeepLabel = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write the unlabelled nodes or graphs likeliest to have one class, best first."""
    call("rank", keeping_labels(locals()))


@app.command()
def links(
    encoder: EncoderAddress,
    out: Out,
    settings: Settings = None,
    type: Annotated[
        str | None,
        Option(metavar="TYPE:TYPE", help="Of the sources and the targets, if the graph has types."),
    ] = None,
    top: Annotated[int | None, Option(metavar="K", help="Missing links for each node. Default: 10.")] = None,
    pairs: Annotated[list[Path] | None, files("Score these pairs instead.")] = None,
    ids: Ids = None,
    exact: Annotated[bool, Option("--exact", help="Score every pair, even on a large graph.")] = False,
    probes: Annotated[
        int | None,
        Option(metavar="N", help="Score 128 N targets a node. Default: enough for 95% of the best."),
    ] = None,
    source_column: Annotated[str | None, column("One end in --pairs.")] = None,
    target_column: Annotated[str | None, column("The other end.")] = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write each node's best missing links, or score given pairs."""
    call("links", locals())


@app.command()
def embed(
    encoder: EncoderAddress,
    out: Annotated[
        Path, Option(metavar="FILE", help=".parquet, .csv, .tsv, or .npy with its ids beside it.")
    ],
    settings: Settings = None,
    type: NodeType = None,
    view: Annotated[
        str, Option(metavar="both|semantic|contextual|prompt", help="`prompt`: all views that predict uses.")
    ] = "both",
    ids: Ids = None,
    new_nodes: NewNodes = None,
    new_edges: NewEdges = None,
    new_features: NewFeatures = None,
    encoding: Encoding = "utf-8",
    drop_unknown: DropUnknown = False,
    as_json: Json = False,
) -> None:
    """Write the embeddings with their ids."""
    call("embed", locals())


@app.command()
def example(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    job: Annotated[str, Option(metavar="shop|accounts|documents|molecules", help="Whose tables.")] = "shop",
    as_json: Json = False,
) -> None:
    """Write the small made-up tables of the tutorial, or of a how-to."""
    call("example", locals())
