"""The `pgcl` command. Each module here parses arguments and calls `pgcl_dist.api`."""

from importlib import import_module

from pgcl_dist.cli.app import app, launch

_COMMAND_MODULES = [
    "core",
    "importing",
    "predicting",
    "sweeping",
    "reproduction",
]

for _name in _COMMAND_MODULES:
    import_module(f"{__name__}.{_name}")


def main(arguments: list[str] | None = None) -> None:
    """Run one command line; by default the process's own."""
    launch(arguments)


__all__ = ["app", "main"]
