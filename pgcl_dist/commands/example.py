"""`example`: writes the made-up tables that the docs use."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from rich.text import Text

from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

JOBS = ("shop", "orders", "accounts", "documents", "molecules")  # each a module of `example_tables`


@dataclass(frozen=True)
class ExampleResult:
    """What `example` returns."""

    folder: Path
    """The folder that was written."""
    files: list[str]
    """The names of the files in it."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `--json` prints it."""
        return {"out": str(self.folder), "files": self.files}

    def __rich__(self) -> Text:
        return Text(f"Wrote {', '.join(self.files)} to {self.folder}.")


@command()
def example(
    out: Annotated[
        str | os.PathLike[str], Option("The folder to write, which must be new or empty.", "DIR", Path)
    ],
    job: Annotated[str, Option("Which example to write.", "|".join(JOBS))] = "shop",
) -> ExampleResult:
    """Write the small, made-up tables that the guides use.

    The tables are the same every time.

    Returns:
        An `ExampleResult`, with the `folder` and the names of its `files`.

    Example:
        >>> pgcl_dist.example("shop")
        >>> pgcl_dist.import_tables("shop/bought_together.csv", "shop/products.csv", out="january")
    """
    from pgcl_dist.commands.example_tables.sqlite_file import SqliteFile
    from pgcl_dist.storage.files import atomic_folder, contents
    from pgcl_dist.tables.output import write_table

    if job not in JOBS:
        raise PGCLError(f"--job takes {', '.join(JOBS)}, not {job!r}.")
    folder = Path(out).expanduser()
    if folder.is_file() or contents(folder) or folder.resolve() == Path.cwd():
        raise PGCLError(f"{folder} is in use. Give --out a new or empty folder, other than the current one.")
    tables = import_module(f"pgcl_dist.commands.example_tables.{job}").tables()
    with atomic_folder(folder) as draft:
        for name, table in tables.items():
            if isinstance(table, SqliteFile):
                table.write(draft / name)
            else:
                write_table(draft / name, table)
    return ExampleResult(folder, list(tables))
