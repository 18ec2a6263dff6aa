"""Writes the reference page of the commands from their declarations. `make docs` runs it."""

from pathlib import Path

from pgcl_dist.commands import all_commands
from pgcl_dist.options import Command, Parameter

PAGE = Path("docs/generated/commands.md")
HEADING = """<!-- Written by `make docs` from the commands' declarations. -->

# Commands

Each command is also a function of `pgcl_dist`, which takes the options as the keywords shown here.
In the shell, every command takes `--json`, which prints one object on standard output and all else on
standard error. A mistake ends with one message and exit code 2; in Python it raises `PGCLError`.
[Settings](settings.md) lists the keys for `KEY=VALUE`."""


def commands_page() -> str:
    return "\n\n".join([HEADING, *map(_section, all_commands())]) + "\n"


def _section(command: Command) -> str:
    shown = [_in_shell(each) for each in command.parameters if each.is_argument or each.is_required]
    usage = " ".join(["pgcl", command.name, *shown, "[OPTIONS]"])
    table = ["| Shell | Python | Default | Meaning |", "|---|---|---|---|", *map(_row, command.parameters)]
    return "\n\n".join([f"## {command.name}", f"```\n{usage}\n```", command.description, "\n".join(table)])


def _in_shell(parameter: Parameter) -> str:
    if parameter.is_argument:
        return parameter.option.metavar or parameter.name.upper()
    value = "" if parameter.shell_type is bool else f" {parameter.option.metavar or 'VALUE'}"
    return " / ".join(parameter.flags) + value


def _row(parameter: Parameter) -> str:
    option, default = parameter.option, parameter.default
    is_shown = isinstance(default, str | int | float) and default is not False
    cells = (
        f"`{_in_shell(parameter)}`",
        f"`{'*' * parameter.is_variadic}{parameter.name}`",
        f"`{default}`" if is_shown else "",
        f"{option.help} In Python: {option.python}" if option.python else option.help,
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(commands_page(), encoding="utf-8")
