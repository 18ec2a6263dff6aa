"""JSON files that name their format and its version. Reading one migrates it to today's version."""

import json
from pathlib import Path
from typing import Any

import xxhash

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.migrations import migrated

CHECKSUM = "manifest_checksum"
CHECKSUMMED_FORMATS = ("frozen encoder", "checkpoint", "prompt")
"""Their manifests carry a checksum of their own content. A store's are covered by its list of checksums."""


def manifest_text(kind: str, version: int, content: dict[str, Any]) -> str:
    """`content` as JSON, under the name and version of its format."""
    manifest = {"format": kind, "format_version": version, **content}
    if kind in CHECKSUMMED_FORMATS:
        manifest[CHECKSUM] = _checksum(manifest)
    return json.dumps(manifest, indent=2) + "\n"


def write_manifest(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    with atomic_file(path) as draft:
        draft.write_text(manifest_text(kind, version, content), encoding="utf-8")


def parse_manifest(text: str | bytes, source: Path, kind: str, version: int) -> dict[str, Any]:
    """The content of a manifest of format `kind`, as `version` has it. `source` is the file that it is from.

    Raises:
        PGCLError: If it is damaged, of another format, or newer than `version`.
    """
    try:
        manifest = json.loads(text)
        recorded, checksum = manifest.pop(CHECKSUM, None), _checksum(manifest)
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
    needs_checksum = kind in CHECKSUMMED_FORMATS and found_version == version
    if (recorded or needs_checksum) and recorded != checksum:
        raise PGCLError(f"{source} is damaged or was edited: its checksum does not match.")
    try:
        return migrated(manifest, kind, range(found_version, version), source)
    except (KeyError, TypeError, AttributeError) as error:
        raise PGCLError(f"{source} is damaged: {error!r}") from error


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """`parse_manifest` of the file at `path`."""
    if not path.is_file():
        raise PGCLError(f"{path.parent} is not a {kind}: it has no {path.name}.")
    return parse_manifest(path.read_bytes(), path, kind, version)


def _checksum(manifest: dict[str, Any]) -> str:
    """Of the values and their order, so that other line endings or indentation do no harm."""
    return xxhash.xxh3_64_hexdigest(json.dumps(manifest).encode())
