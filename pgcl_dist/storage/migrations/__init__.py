"""The only code that knows what earlier releases stored.

A migration turns the content of a manifest of one format version into that of the next. They run in memory
whenever a manifest is read, so opening never writes, and all other code sees today's formats only.
To change a format, raise its version where it is written, and add a step to `MIGRATIONS`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pgcl_dist.storage.migrations import models, runs, schema

Manifest = dict[str, Any]

MIGRATIONS: dict[tuple[str, int], Callable[[Manifest, Path], Manifest]] = {
    ("feature preparation", 1): schema.preparation_from_1,
    ("frozen encoder", 1): models.encoder_from_1,
    ("checkpoint", 1): models.checkpoint_from_1,
    ("prompt", 1): models.prompt_from_1,
    ("prompt", 2): models.prompt_from_2,
    ("prompt", 3): models.prompt_from_3,
    ("run", 1): runs.run_from_1,
    ("sweep", 1): runs.sweep_from_1,
}
"""By format and the version that they start from. A version that only added optional fields needs none."""

UNRECORDED_CACHE_KINDS = ("embeddings", "fetched", "splits", "views")
"""Release 0.1 wrote these entries of the cache without checksums. They are ours to prune all the same."""


def migrated(manifest: Manifest, kind: str, versions: range, path: Path) -> Manifest:
    """The `manifest` at `path`, taken through the migrations that start from each of `versions`."""
    for version in versions:
        if step := MIGRATIONS.get((kind, version)):
            manifest = step(manifest, path)
    return manifest
