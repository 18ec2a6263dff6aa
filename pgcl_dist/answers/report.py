"""One HTML page about some answers. It has no script and loads nothing."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from pgcl_dist.answers.base import Answers
from pgcl_dist.answers.class_report import class_report
from pgcl_dist.answers.predictions import Predictions
from pgcl_dist.storage.files import atomic_file

FIRST_ROWS, MAX_TEXT = 100, 140


def write_report(path: Path, answers: Answers) -> None:
    templates = Environment(
        loader=PackageLoader("pgcl_dist.answers", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "percent": "{:.0%}".format, "short": _short}
    name, parts = (
        ("report.html", class_report(answers))
        if isinstance(answers, Predictions)
        else ("page.html", _tables(answers))
    )
    page = templates.get_template(name).render(
        heading=answers.noun.capitalize(),
        graph=answers.bank.store.name,
        noun=f"{answers.prompt.settings.task}s",
        predictions=answers,
        **parts,
    )
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _tables(answers: Answers) -> dict[str, Any]:
    first, overview = slice(FIRST_ROWS), answers.overview()
    details, own = (
        answers.ids.details(answers.rows[first]),
        answers.table(first).select(range(1, len(answers.columns))),
    )
    columns: list[pa.ChunkedArray] = [*details.columns, *own.columns]
    rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
    tables = {"Labels": (overview[0], overview[1 : FIRST_ROWS + 1])} if overview else {}
    return {"tables": tables | {f"The first {len(rows)}": ([*details.column_names, *own.column_names], rows)}}


def _short(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
