"""The `pgcl` command. Each module here parses arguments and calls `pgcl_dist.api`."""

from importlib import import_module

from pgcl_dist.cli.app import app, launch
from pgcl_dist.cli.calling import StrictCommand

for _name in ("core", "importing", "predicting", "sweeping", "reproduction"):
    import_module(f"{__name__}.{_name}")
for _command in app.registered_commands:
    _command.cls = StrictCommand


def main(arguments: list[str] | None = None) -> None:
    """Run one command line; by default the process's own."""
    launch(arguments)


__all__ = ["app", "main"]
