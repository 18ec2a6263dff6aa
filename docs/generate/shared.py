"""What the pages share: Markdown tables, and the docstrings that follow assignments."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign, str]]:
    """The name, the statement and the docstring (or "") of each assignment to one name."""
    for statement, following in pairwise([*body, None]):
        match statement:
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                match following:
                    case ast.Expr(ast.Constant(str(docstring))):
                        yield name, statement, docstring
                    case _:
                        yield name, statement, ""
