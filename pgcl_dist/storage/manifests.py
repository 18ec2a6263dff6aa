"""JSON files that name their format and its version."""

import json
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import atomic_file


def write_manifest(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    with atomic_file(path) as draft:
        manifest = {"format": kind, "format_version": version, **content}
        draft.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def parse_manifest(text: str | bytes, source: Path, kind: str, version: int) -> dict[str, Any]:
    """The manifest's content, once its kind and version are known to be readable."""
    try:
        manifest = json.loads(text)
        found_kind, found_version = manifest.pop("format"), int(manifest.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise PGCLError(f"{source} is truncated or damaged: {error}") from error
    if found_kind != kind:
        raise PGCLError(f"{source} holds a {found_kind}, not a {kind}.")
    if found_version > version:
        raise PGCLError(
            f"{source} has format version {found_version}, newer than this release reads ({version}). "
            "Upgrade pgcl_dist."
        )
    return manifest


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    if not path.is_file():
        raise PGCLError(f"{path.parent} is not a {kind}: it has no {path.name}.")
    return parse_manifest(path.read_bytes(), path, kind, version)
