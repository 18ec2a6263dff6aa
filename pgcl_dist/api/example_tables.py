"""`example`: writes the made-up tables that the docs use."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.text import Text

from pgcl_dist.api.examples import accounts, documents, molecules, shop
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import atomic_folder, contents
from pgcl_dist.tables.output import write_table

JOBS = {"shop": shop, "accounts": accounts, "documents": documents, "molecules": molecules}


@dataclass(frozen=True)
class ExampleResult:
    folder: Path
    files: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"out": str(self.folder), "files": self.files}

    def __rich__(self) -> Text:
        return Text(f"Wrote {', '.join(self.files)} to {self.folder}.")


def example(out: str | os.PathLike[str], job: str = "shop") -> ExampleResult:
    """Write the tables of the tutorial or of a how-to, which are always the same, to the folder `out`.

    Args:
        out: A new or empty folder.
        job: `shop`, `accounts`, `documents` or `molecules`.

    Example:
        >>> pgcl_dist.example("shop")
        >>> pgcl_dist.import_tables("shop/bought_together.csv", "shop/products.csv", out="january")
    """
    if job not in JOBS:
        raise PGCLError(f"--job takes {', '.join(JOBS)}, not {job!r}.")
    folder = Path(out).expanduser()
    if folder.is_file() or contents(folder) or folder.resolve() == Path.cwd():
        raise PGCLError(f"{folder} is in use. Name a new folder.")
    tables = JOBS[job].tables()
    with atomic_folder(folder) as draft:
        for name, table in tables.items():
            write_table(draft / name, table)
    return ExampleResult(folder, list(tables))
