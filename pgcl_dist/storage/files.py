"""Writing that is whole or absent, versioned manifests, and the cache folder."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from pgcl_dist.errors import PGCLError


def cache_dir(name: str) -> Path:
    """A folder of things that can be made again: under `$PGCL_CACHE`, else the user's cache."""
    folder = Path(os.environ.get("PGCL_CACHE") or user_cache_path("pgcl")).expanduser().resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """A short stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def digest_files(*paths: Path) -> str:
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes)


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, with the same suffix; it replaces `path` if the block succeeds."""
    draft = _draft_beside(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` if the block succeeds.

    Without `replace`, a folder that another process finished meanwhile is kept, as a cache wants.
    """
    draft, previous = _draft_beside(path), _draft_beside(path)
    draft.mkdir()
    try:
        yield draft
        if replace and path.exists():
            path.rename(previous)
        try:
            draft.rename(path)
        except OSError:
            if replace or not path.is_dir():
                raise
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)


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
