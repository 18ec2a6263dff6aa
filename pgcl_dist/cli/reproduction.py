"""`pgcl reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

import pgcl_dist
from pgcl_dist.cli.app import Json, app, report


@app.command()
def reproduce(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG_OR_FOLDER... [KEY=VALUE]...", help="Settings apply to every PGCL row."
        ),
    ],
    page: Annotated[Path | None, typer.Option(help="The Markdown page. Unset: results.md in out.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Measure only this: pgcl, baselines, ablation, shots, a row's name, or none. Repeatable."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Pre-training seeds of each PGCL row.")] = 3,
    splits: Annotated[int, typer.Option(help="Edge splits of each link task.")] = 5,
    as_json: Json = False,
) -> None:
    """Score PGCL and the baselines on the same tasks, and write the results tables. Resumes by itself."""
    options = {"page": page, "only": only or (), "seeds": seeds, "splits": splits}
    report(lambda: pgcl_dist.reproduce(*sources, **options), as_json)
