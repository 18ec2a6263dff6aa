"""The page of constants. It lists each number at the top level of a module that has a docstring."""

import ast
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from docs.generate.shared import assignments, table

PACKAGE = Path(__file__).parents[2] / "pgcl_dist"
ARITHMETIC = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.operator, ast.unaryop, ast.Load)
INTRODUCTION = """# Constants

These fixed numbers shape the answers or limit the input. They are grouped by their folder in the source.

They are not settings, so only an edit of the source changes one.
[Settings](settings.md) lists the numbers that you can change."""


def page() -> Iterator[str]:
    yield INTRODUCTION
    for folder, paths in groupby(
        sorted(PACKAGE.rglob("*.py")), lambda path: path.relative_to(PACKAGE).parts[0]
    ):
        if rows := [row for path in paths for row in _rows(path)]:
            yield f"## {folder}"
            yield table(["Constant", "Value", "Meaning"], rows)


def _rows(path: Path) -> Iterator[list[str]]:
    for name, statement, docstring in assignments(ast.parse(path.read_text(encoding="utf-8")).body):
        if docstring and statement.value and _is_numeric(statement.value):
            source = ast.unparse(statement.value)
            value = eval(source)
            link = f"[`{name}`](../../{path.relative_to(PACKAGE.parent).as_posix()})"
            yield [link, f"{value:,}" if isinstance(value, int) else source.strip("()"), docstring]


def _is_numeric(expression: ast.expr) -> bool:
    nodes = list(ast.walk(expression))
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return all(isinstance(node, ARITHMETIC) for node in nodes) and {*map(type, values)} <= {int, float}
