"""The page of commands, from their declarations."""

from collections.abc import Iterator

from docs.generate.shared import table
from pgcl_dist.commands import all_commands
from pgcl_dist.options import Parameter

INTRODUCTION = """# Commands

This page lists every `pgcl` command with its options. `pgcl COMMAND --help` prints the same text.

- Each command is also a [Python function](python.md). It takes the keywords in the column "Python".
- `KEY=VALUE` changes one of the [settings](settings.md).
- Every command takes `--json`. It then prints one JSON object to standard output.
  Everything else goes to standard error.
- A mistake in the input ends a command with a message and exit code 2. In Python it raises `PGCLError`."""


def page() -> Iterator[str]:
    yield INTRODUCTION
    yield table(
        ["Command", "What it does"],
        ([f"[`{each.name}`](#{each.name})", each.description.split("\n\n")[0]] for each in all_commands()),
    )
    for command in all_commands():
        shown = [_in_shell(each) for each in command.parameters if each.is_argument or each.is_required]
        yield f"## {command.name}"
        yield "```\n" + " ".join(["pgcl", command.name, *shown, "[OPTIONS]"]) + "\n```"
        yield command.description
        yield table(["Shell", "Python", "Default", "Meaning"], map(_row, command.parameters))


def _in_shell(parameter: Parameter) -> str:
    if parameter.is_argument:
        return parameter.option.metavar or parameter.name.upper()
    value = "" if parameter.shell_type is bool else f" {parameter.option.metavar or 'VALUE'}"
    return " / ".join(parameter.flags) + value


def _row(parameter: Parameter) -> list[str]:
    option, default = parameter.option, parameter.default
    is_shown = isinstance(default, str | int | float) and default is not False
    return [
        f"`{_in_shell(parameter)}`",
        f"`{'*' * parameter.is_variadic}{parameter.name}`",
        f"`{default}`" if is_shown else "",
        f"{option.help} In Python: {option.python}" if option.python else option.help,
    ]
