"""What all commands share: `--json`, settings, and how errors end."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any, Protocol

import typer
from rich.console import Console

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.space import explain_full_disk

app = typer.Typer(
    help="Few-shot learning on graphs: pre-train without labels, freeze, tune a small prompt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to standard error.")]
Settings = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONFIG.yaml] [KEY=VALUE]...", help="Later ones override earlier ones."),
]
EncoderAddress = Annotated[str, typer.Argument(metavar="ENCODER", help="A folder, or an MLflow address.")]


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...

    def __rich__(self) -> Any: ...


def report(work: Callable[[], Result], as_json: bool) -> None:
    """Do the work and print its result, which is all that reaches standard output."""
    with redirect_stdout(sys.stderr):
        result = work()
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        # A pipe or a job log has no width, and a table squeezed into 80 columns loses digits.
        width = None if sys.stdout.isatty() else 160
        Console(markup=False, highlight=False, emoji=False, width=width).print(result, crop=False)


def launch(arguments: list[str] | None) -> None:
    try:
        with explain_full_disk("."):
            app(arguments, prog_name="pgcl")
    except (PGCLError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)
