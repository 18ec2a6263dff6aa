"""Turns a declared command into a shell command: its options, `--json`, and the printing of its result."""

import inspect
import json
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout, suppress
from copy import copy
from typing import Annotated, Any, get_origin

import typer
from rich.console import Console
from typer.core import TyperCommand

from pgcl_dist.cli.ahead import tracking_ahead
from pgcl_dist.console import console
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import NO_DEFAULT, Command, Parameter

app = typer.Typer(
    help="Learn on a graph from a few labels. The usual steps are import, pretrain, suggest and predict. "
    "`pgcl COMMAND --help` lists a command's options.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

OWN_PROCESS = object()
"""Passed as the context's `obj` when the process runs this command and nothing else."""

Json = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, and all else to standard error.")
]


class StrictCommand(TyperCommand):
    """Refuses two values for an option that takes one, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        collecting = copy(self)
        collecting.params = [copy(parameter) for parameter in self.params]
        for parameter in collecting.params:
            parameter.multiple = True
        given = collecting.make_parser(ctx).parse_args(list(args))[0]
        for option in self.params:
            is_single = option.param_type_name == "option" and not option.multiple
            if is_single and len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
                listed = " and ".join(map(repr, values))
                raise PGCLError(f"{option.opts[0]} takes one value, and was given {listed}. Keep one.")
        return super().parse_args(ctx, args)


def register(command: Command) -> None:
    """Add `command` to `app`. Typer reads a signature, so it is handed one with the shell's types."""

    def callback(context: typer.Context, as_json: bool, **given: Any) -> None:
        with tracking_ahead(command.name, given) if context.obj is OWN_PROCESS else nullcontext():
            _run(command, given, as_json)

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    json_switch = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    parameters = [context, *map(_for_typer, command.parameters), json_switch]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    app.command(command.name, cls=StrictCommand, help=command.description)(callback)


def _for_typer(parameter: Parameter) -> inspect.Parameter:
    option, is_list = parameter.option, get_origin(parameter.shell_type) is list
    if parameter.is_argument:
        marker = typer.Argument(metavar=option.metavar, help=option.help)
    else:
        marker = typer.Option("/".join(parameter.flags), metavar=option.metavar, help=option.help)
    default = NO_DEFAULT if parameter.is_required else None if is_list else parameter.default
    shell_type = parameter.shell_type | None if default is None else parameter.shell_type
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[shell_type, marker],
    )


def _run(command: Command, given: dict[str, Any], as_json: bool) -> None:
    """Call the function with what the shell parsed. An option that was left out keeps Python's default."""
    arguments: list[Any] = []
    keywords = {}
    for parameter in command.parameters:
        value = given[parameter.name]
        if parameter.is_argument:
            arguments += (value or []) if parameter.is_variadic else [value]
        elif value is not None:
            keywords[parameter.name] = value

    def work() -> Any:
        result = command.function(*arguments, **keywords)
        if as_json and command.summary_with_json:
            console.print(result, crop=False)
        return result

    if not command.serves:
        return report(work, as_json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server ends with us
    with work() as server, suppress(KeyboardInterrupt):
        report(lambda: server, as_json)
        sys.stdout.flush()
        server.wait()


def report(work: Callable[[], Any], as_json: bool) -> None:
    """Do the work and print its result, which is all that reaches standard output."""
    with redirect_stdout(sys.stderr):
        result = work()
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        # A pipe or a job log has no width, and a table squeezed into 80 columns loses digits.
        width = None if sys.stdout.isatty() else 160
        Console(markup=False, highlight=False, emoji=False, width=width).print(result, crop=False)
