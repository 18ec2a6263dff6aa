"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence


def as_text(name: str) -> str:
    """A user's name for something, kept from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(name.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Columns after the first `text_columns` hold numbers, and are set to the right."""
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
