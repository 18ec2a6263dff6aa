import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest

import pgcl_dist
from pgcl_dist.cli import app, main
from pgcl_dist.cli.app import register
from pgcl_dist.commands import all_commands
from pgcl_dist.commands.info import Summary
from pgcl_dist.options import Argument, FieldsOf, Option, command, files


@dataclass(frozen=True)
class Reading:
    method: Annotated[Literal["a", "b"], Option("The method.", "a|b")] = "a"
    ignore: Annotated[str | Sequence[str], Option("Left out.", "COLUMNS", list[str])] = ()
    header: Annotated[bool | None, Option("Whether there is one.")] = None
    strict: Annotated[bool, Option("Refuse more.")] = False
    width: Annotated[int, Option("How wide.")] = 8
    undeclared: int = 0


@command("try")
def attempt(
    store: Annotated[str, Argument("A folder.")],
    edges: Annotated[Any, files("A table.", "Or a DataFrame.")] = None,
    **options: Annotated[Any, FieldsOf(Reading)],
):
    """Try it.

    Example:
        >>> attempt("here")
    """
    assert all(isinstance(each, Path) for each in edges or ())
    return Summary({"store": store, "edges": list(map(str, edges or ())), **vars(Reading(**options))})


def test_a_signature_and_a_dataclass_give_the_shell_command_its_help_and_the_docstring(monkeypatch, capsys):
    monkeypatch.setattr(app, "registered_commands", list(app.registered_commands))
    register(attempt.command)

    def pgcl(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main(["try", *line.split()])
        assert ended.value.code == code
        return capsys.readouterr().out

    assert json.loads(pgcl("here --json")) == json.loads(json.dumps(attempt("here").facts))
    given = "here --edges x --edges y --method b --ignore p --ignore q --no-header --strict --width 3 --json"
    expected = attempt(
        "here", [Path("x"), Path("y")], method="b", ignore=["p", "q"], header=False, strict=True, width=3
    )
    assert json.loads(pgcl(given)) == expected.facts
    for mistake in ("here --width wide", "here --undeclared 1", "here --width 1 --width 2", ""):
        pgcl(mistake, code=2)

    help_text = pgcl("--help")
    assert "How wide." in help_text and "Example" not in help_text and "DataFrame" not in help_text
    assert "width: How wide." in attempt.__doc__ and "Or a DataFrame." in attempt.__doc__


@pytest.mark.parametrize("declared", all_commands(), ids=lambda each: each.name)
def test_python_and_the_shell_have_the_same_options(declared):
    assert getattr(pgcl_dist, declared.function.__name__) is declared.function
    named = inspect.signature(declared.function).parameters.values()
    assert {each.name for each in named if each.kind is not each.VAR_KEYWORD} <= {
        each.name for each in declared.parameters
    }
