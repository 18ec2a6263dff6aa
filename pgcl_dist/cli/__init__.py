"""The `pgcl` program. Its commands are derived from the declarations in `pgcl_dist.commands`."""

import atexit
import gc
import sys

from pgcl_dist.cli.app import OWN_PROCESS, app, register
from pgcl_dist.commands import all_commands
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import explain_full_disk

for _command in all_commands():
    register(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run one command line, by default the process's own. A user's mistake ends it with exit code 2."""
    if arguments is None:
        # Libraries make a million lasting objects, which the collector would walk again and again.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    try:
        with explain_full_disk("."):
            app(arguments, prog_name="pgcl", obj=OWN_PROCESS if arguments is None else None)
    except (PGCLError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)


__all__ = ["app", "main"]
