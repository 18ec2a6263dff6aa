"""Follows the absolute path of a graph store into a copied or moved project folder."""

import os
from collections.abc import Callable
from pathlib import Path

from pgcl_dist.console import say


def relocated(name: str, named_in: Path, is_same_graph: Callable[[Path], bool] = lambda _: False) -> str:
    """The store that came along with the file `named_in`, which holds its old path `name`; else `name`.

    The file does not say where it lay itself, so each folder above it is tried as the project's root.
    """
    original, named_in = Path(name), named_in.resolve()
    if not original.is_absolute():
        return name
    for root in named_in.parents:
        for old_root in reversed(original.parents):
            store = root / original.relative_to(old_root)
            if not _is_store(store):
                continue
            if store == original or not _is_store(original):
                return str(store)
            # A store of the same name may be another project's. A copy leaves the file's twin behind.
            if os.path.isfile(old_root / named_in.relative_to(root)) or is_same_graph(store):  # noqa: PTH113
                say(f"Reading the graph at {store}, this project's copy of {original}.")
                return str(store)
    return name


def _is_store(path: Path) -> bool:
    return os.path.isfile(path / "store.json")  # noqa: PTH113 (false, not an error, if we may not look)
