"""Parts of `pgcl import`, whose shell options are still declared by hand."""

from typing import Annotated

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
