"""What can be known of an encoder's folder without loading torch."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import PREPARATION
from pgcl_dist.storage.manifests import read_manifest, write_manifest

MANIFEST, WEIGHTS, ORIGIN = "encoder.json", "weights.safetensors", "origin.json"
ORIGIN_FORMAT, VERSION = "encoder origin", 1


def is_encoder(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder with an encoder's manifest."""
    return os.path.isfile(Path(path).expanduser() / MANIFEST)  # noqa: PTH113


def own_files(folder: Path) -> list[Path]:
    """The encoder's files, relative to `folder`, with the manifest last. Users may keep others there."""
    paths = folder / WEIGHTS, *sorted((folder / PREPARATION).rglob("*")), folder / ORIGIN, folder / MANIFEST
    return [path.relative_to(folder) for path in paths if path.is_file()]


@dataclass(frozen=True)
class Origin:
    """`origin.json`: what ties an encoder to the run that trained it."""

    run_id: str | None = None
    """In MLflow."""
    graph: str | None = None
    """The way from the encoder's folder to its graph, which stays right when both are copied or moved."""
    earlier: list[str] = field(default_factory=list)
    """The folders beside it that hold what the run had trained before it went further."""


def write_origin(folder: Path, origin: Origin) -> None:
    write_manifest(folder / ORIGIN, ORIGIN_FORMAT, VERSION, asdict(origin))


def read_origin(folder: Path) -> Origin:
    """The origin of the encoder in `folder`; an empty one if none was written."""
    if not (folder / ORIGIN).exists():
        return Origin()
    try:
        return Origin(**read_manifest(folder / ORIGIN, ORIGIN_FORMAT, VERSION))
    except TypeError as error:
        raise PGCLError(f"{folder / ORIGIN} is damaged: {error!r}") from error
