"""The `pgcl` command. Each module here parses arguments and calls `pgcl_dist.api`."""

import atexit
import gc
from importlib import import_module

from pgcl_dist.cli.app import app, launch
from pgcl_dist.cli.calling import StrictCommand

for _name in ("core", "importing", "predicting", "sweeping", "reproduction", "cache"):
    import_module(f"{__name__}.{_name}")
for _command in app.registered_commands:
    _command.cls = StrictCommand


def main(arguments: list[str] | None = None) -> None:
    """Run one command line; by default the process's own."""
    if arguments is None:
        # Libraries make a million lasting objects, which the collector would walk again and again.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    launch(arguments)


__all__ = ["app", "main"]
