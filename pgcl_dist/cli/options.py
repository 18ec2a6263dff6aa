"""The options of more than one command that reads tables."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def files(help_text: str) -> object:
    return Option(metavar="FILE", help=f"{help_text} May be repeated.")


def column(help_text: str) -> object:
    return Option(metavar="COLUMN", help=help_text)


def columns(help_text: str) -> object:
    return Option(metavar="COLUMNS", help=help_text)


Encoding = Annotated[str, Option(metavar="NAME", help="Of the text files, such as cp1252 or utf-16.")]
DropUnknown = Annotated[
    bool, Option("--drop-unknown", help="Drop and count rows with an unknown id or a bad SMILES.")
]
KeepLabel = Annotated[
    list[str] | None, Option(metavar="LABEL", help="A label such as NA that is a class. May be repeated.")
]
Labels = Annotated[list[Path] | None, files("A table of ids and labels; blanks are fine.")]
NodeType = Annotated[str | None, Option(metavar="TYPE", help="Of the nodes, if the graph has several types.")]
IdColumn = Annotated[str | None, column("The ids in --labels.")]
LabelColumn = Annotated[str | None, column("The labels in --labels.")]


def keeping_labels(options: dict[str, Any]) -> dict[str, Any]:
    from pgcl_dist.tables.label_tables import LabelFile

    kept = options.pop("keep_label") or ()
    return options | {"labels": options["labels"] and [LabelFile(path, kept) for path in options["labels"]]}
