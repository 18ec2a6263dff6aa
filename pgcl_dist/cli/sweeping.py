"""`pgcl sweep`."""

import pgcl_dist
from pgcl_dist.cli.app import Json, Settings, app, report


@app.command()
def sweep(settings: Settings = None, as_json: Json = False) -> None:
    """Search the settings with Ray Tune, and score the winner on fresh tasks. The same command resumes."""
    report(lambda: pgcl_dist.sweep(*settings or ()), as_json)
