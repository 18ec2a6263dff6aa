"""The page of the Python interface, from signatures and docstrings."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import pgcl_dist
from docs.generate.shared import assignments, table
from pgcl_dist.bench.reproduce import Reproduction
from pgcl_dist.commands import FUNCTIONS
from pgcl_dist.commands.cache import CacheResult
from pgcl_dist.commands.embed import EmbedResult
from pgcl_dist.commands.example import ExampleResult
from pgcl_dist.commands.info import Summary
from pgcl_dist.commands.links import LinksResult
from pgcl_dist.commands.results import AnswersResult
from pgcl_dist.commands.suggest import SuggestResult
from pgcl_dist.estimators.base import GraphEstimator
from pgcl_dist.runs.pretraining import PretrainResult
from pgcl_dist.sweeps.results import DatasetSweep, SweepResult
from pgcl_dist.tables.import_job import DryRun, ImportResult
from pgcl_dist.tracking.viewer import Viewer
from pgcl_dist.workflows.evaluation import EvaluateResult, RunResult

RESULTS = (
    *(ImportResult, DryRun, RunResult, PretrainResult, EvaluateResult, Summary, Viewer, SuggestResult),
    *(AnswersResult, LinksResult, EmbedResult, ExampleResult, SweepResult, DatasetSweep, Reproduction),
    CacheResult,
)
INTRODUCTION = """# Python

This page lists all that `import pgcl_dist` offers.
[The Python guide](../guides/python.md) shows it in use."""
ABOUT_COMMANDS = """## Commands

Each `pgcl` command is a function. [Commands](commands.md) describes its arguments.
`**settings` are [settings](settings.md) given as keywords, such as `seed=1` or `pretrain={"steps": 200}`."""
ABOUT_RESULTS = """## Results

The commands return these objects. On each, `to_dict()` gives what the command prints with `--json`."""
ABOUT_ESTIMATORS = """## Estimators

The estimators follow scikit-learn's interface, so they also have `score`, `get_params` and `set_params`."""


def page() -> Iterator[str]:
    others = [getattr(pgcl_dist, name) for name in pgcl_dist.__all__ if name not in FUNCTIONS]
    estimators = [each for each in others if isinstance(each, type) and issubclass(each, GraphEstimator)]
    yield INTRODUCTION
    yield table(
        ["Section", "Names"],
        [
            ["[Commands](#commands)", ", ".join(map(_link, FUNCTIONS))],
            ["[Estimators](#estimators)", ", ".join(_link(each.__name__) for each in estimators)],
            [
                "[Other names](#other-names)",
                ", ".join(_link(each.__name__) for each in others if each not in estimators),
            ],
            ["[Results](#results)", ", ".join(_link(each.__name__) for each in RESULTS)],
        ],
    )
    yield ABOUT_COMMANDS
    for name in FUNCTIONS:
        yield from _command(getattr(pgcl_dist, name))
    yield ABOUT_ESTIMATORS
    for estimator in estimators:
        yield from _described(estimator)
        yield from _methods(estimator)
    yield "### Methods of every estimator"
    yield from _methods(GraphEstimator)
    yield "## Other names"
    for each in others:
        if each not in estimators:
            yield from _described(each)
            if each is pgcl_dist.GraphStore:
                yield _members(each)
    yield ABOUT_RESULTS
    for result in RESULTS:
        yield f"### {result.__name__}"
        yield from _prose(ast.get_docstring(_definition(result)) or "")  # a dataclass makes one up
        yield _members(result)


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def _command(function: Any) -> Iterator[str]:
    """Its options and the rest of its description are on the page of commands."""
    command, returned = function.command, inspect.signature(function).return_annotation
    yield f"### {function.__name__}"
    yield _signature(function)
    yield command.description.split("\n\n")[0]
    links = f"Arguments: [`pgcl {command.name}`](commands.md#{command.name})."
    yield links if returned is Any else f"{links} Result: {_link(getattr(returned, '__name__', returned))}."
    after_options = function.__doc__.partition("\n\nArgs:\n")[2].partition("\n\n")[2]
    yield from _prose(after_options)


def _described(subject: Any) -> Iterator[str]:
    yield f"### {subject.__name__}"
    if inspect.isfunction(subject) or _is_ours(subject.__init__):
        yield _signature(subject)
    yield from _prose(inspect.getdoc(subject) or "")


def _methods(owner: type) -> Iterator[str]:
    for name in vars(owner):
        # scikit-learn adds methods of its own to each class.
        if not name.startswith("_") and _is_ours(getattr(owner, name)):
            yield f"#### {name}"
            yield _signature(getattr(owner, name))
            yield from _prose(inspect.getdoc(getattr(owner, name)) or "")


def _members(owner: type) -> str:
    """A table of its public attributes and methods, with those that it inherits."""
    rows = {}
    for base in filter(_is_ours, reversed(owner.__mro__)):
        for name, statement, docstring in assignments(_definition(base).body):
            if isinstance(statement, ast.AnnAssign):
                rows[name] = [f"`{name}`", _type(ast.unparse(statement.annotation)), docstring]
        for function in _definition(base).body:
            if isinstance(function, ast.FunctionDef):
                name, member = function.name, vars(base)[function.name]
                shown = name if isinstance(member, property | cached_property) else _call(getattr(base, name))
                returned = _type(ast.unparse(function.returns)) if function.returns else ""
                rows[name] = [f"`{shown}`", returned, (ast.get_docstring(function) or "").split("\n\n")[0]]
    public = [row for name, row in rows.items() if not name.startswith("_") and name != "to_dict"]
    return table(["Member", "Type", "Meaning"], public)


def _type(annotation: str) -> str:
    return "" if annotation in ("Any", "None") else "`" + annotation.strip("'") + "`"


def _is_ours(subject: Any) -> bool:
    return getattr(subject, "__module__", "").startswith("pgcl_dist")


def _definition(owner: type) -> ast.ClassDef:
    definition = ast.parse(inspect.getsource(owner)).body[0]
    assert isinstance(definition, ast.ClassDef)
    return definition


def _call(function: Callable[..., Any]) -> str:
    """Without annotations: most arguments take several types, which their descriptions name."""
    parameters = inspect.signature(function).parameters
    plain = [each.replace(annotation=each.empty) for name, each in parameters.items() if name != "self"]
    return f"{function.__name__}{inspect.Signature(plain)}"


def _signature(function: Callable[..., Any]) -> str:
    return f"```\n{textwrap.fill(_call(function), 100, subsequent_indent=' ' * 4)}\n```"


def _prose(docstring: str) -> Iterator[str]:
    """Markdown for a docstring in Google's style. A section ends where the indentation does."""
    for part in re.split(r"\n\n(?=\S)", docstring):
        title, body = re.fullmatch(r"(?:(\w+):\n)?(.*)", part, re.S).groups()  # type: ignore[union-attr]
        body = textwrap.dedent(body)
        if title is None:
            yield body
        elif title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title not in ("Args", "Attributes", "Raises"):
            yield f"**{title}.** {body}"
        else:
            entries = (entry.split(":", 1) for entry in re.split(r"\n(?=\S)", body))
            rows = ([", ".join(f"`{name}`" for name in names.split(", ")), text] for names, text in entries)
            yield table(["Argument" if title == "Args" else title, "Meaning"], rows)
