"""`pgcl cache`."""

from typing import Annotated

from typer import Option

from pgcl_dist.cli.app import Json, app
from pgcl_dist.cli.calling import call


@app.command()
def cache(
    prune: Annotated[bool, Option("--prune", help="Remove what nothing needs.")] = False,
    older_than: Annotated[float | None, Option(metavar="DAYS", help="Only what is unused that long.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="Only down to, say, 10GB.")] = None,
    also: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Prune `data` (downloads) or `encoders` (PGCLClassifier's) too."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only tell what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """List the cache, or prune it. Past $PGCL_CACHE_LIMIT, new entries evict the oldest."""
    call("cache", locals())
