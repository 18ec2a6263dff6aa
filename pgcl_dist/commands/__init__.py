"""A file for each command, with its options, its function and its summary. See `pgcl_dist.options`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgcl_dist.options import Command

# In the order of the help. Each is the name of a module here, and of the function in it.
FUNCTIONS = (
    "import_tables",
    "run",
    "pretrain",
    "evaluate",
    "info",
    "ui",
    "suggest",
    "predict",
    "rank",
    "links",
    "embed",
    "example",
    "sweep",
    "reproduce",
    "cache",
)


def all_commands() -> list["Command"]:
    return [getattr(import_module(f"{__name__}.{name}"), name).command for name in FUNCTIONS]
