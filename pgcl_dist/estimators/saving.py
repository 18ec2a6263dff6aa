"""A fitted estimator as a folder that holds all that it needs, and that folder as bytes for a pickle.

The folder is a bundle (encoder, prompt and graph), with `estimator.json`, the labels and a list of checksums.
"""

import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import safetensors.numpy
import xxhash

from pgcl_dist.config import load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage import checksums
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.files import contents
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tables.label_tables import LabelRows

FORMAT, VERSION, MANIFEST, LABELS = "fitted estimator", 1, "estimator.json", "labels.safetensors"
UNPICKLED = "estimators"  # their folder in the cache
_NOT_PORTABLE = {"data", "out", "device", "workers", "cluster", "sweep"}
_LABEL_ARRAYS = ("rows", "y", "blank_rows", "marks")


class SavedEstimate(SimpleNamespace):
    """The `estimate_` of a loaded estimator: the figures and the sentences that its fit gave."""

    def sentences(self) -> list[str]:
        return list(self._sentences)

    def metrics(self) -> dict[str, float]:
        return dict(vars(self._metrics))

    def __str__(self) -> str:
        return self._text


def estimate_to_json(estimate: Any) -> dict[str, Any] | None:
    if estimate is None:
        return None
    figures = asdict(estimate) if is_dataclass(type(estimate)) else vars(estimate)
    said = {"_sentences": estimate.sentences(), "_metrics": estimate.metrics(), "_text": str(estimate)}
    text = json.dumps(figures | said, default=lambda x: x.item() if isinstance(x, np.generic) else vars(x))
    return json.loads(text)


def estimate_from_json(content: dict[str, Any] | None) -> SavedEstimate | None:
    figures = json.loads(json.dumps(content), object_hook=lambda fields: SimpleNamespace(**fields))
    return None if figures is None else SavedEstimate(**vars(figures))


def classes_to_json(classes: np.ndarray) -> dict[str, Any] | None:
    """None unless JSON gives back the very values, as it does for text, numbers and booleans."""
    values = [value.item() if isinstance(value, np.generic) else value for value in classes]
    if not all(type(value) in (str, int, float, bool) for value in values):
        return None
    return {"values": values, "dtype": classes.dtype.str}


def portable_settings(settings: Any) -> dict[str, Any]:
    """Those that were set, as plain values, without passwords and without what names files or hardware."""
    chosen = load_config(settings).model_dump(mode="json", exclude_unset=True, exclude=_NOT_PORTABLE)
    if uri := chosen.get("tracking", {}).get("uri"):
        chosen["tracking"]["uri"] = without_secrets(uri)
    return chosen


def portable_options(options: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The import options that say how to read another graph, without the data and places of this one."""
    kept = {}
    for name, value in (options or {}).items():
        with suppress(TypeError):  # an array, a table or a path
            if name not in ("features", "out", "overwrite", "append", "schema"):
                kept[name] = json.loads(json.dumps(value))
    return kept or None


def write_fit(folder: Path, manifest: dict[str, Any], labels: LabelRows) -> None:
    """Completes the bundle in `folder`."""
    arrays = {name: getattr(labels, name) for name in _LABEL_ARRAYS}
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}
    (folder / LABELS).write_bytes(safetensors.numpy.save(tensors))
    write_manifest(folder / MANIFEST, FORMAT, VERSION, manifest | {"label_names": labels.class_names})
    checksums.record_checksums(folder)


def read_fit(folder: Path) -> tuple[dict[str, Any], LabelRows]:
    """What `write_fit` was given, once every file in `folder` is known to be sound."""
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    if damage := checksums.find_damage(folder):
        raise PGCLError(f"{damage}. Restore the estimator from a copy, or fit it again.")
    arrays: dict[str, Any] = safetensors.numpy.load_file(folder / LABELS)
    names = manifest.pop("label_names")
    return manifest, LabelRows(**arrays, class_names=names, num_dropped=0, target=manifest["target"])


def check_replaceable(folder: Path) -> None:
    """Saving replaces the whole folder, so refuse one that holds anything but a saved estimator."""
    if folder.resolve() == Path.cwd():
        raise PGCLError("Saving the estimator would replace the working folder. Name a subfolder of it.")
    if not (folder.is_file() or contents(folder)):
        return
    if not (folder / MANIFEST).is_file():
        raise PGCLError(f"{folder} exists and is not a saved estimator. Choose another folder.")
    record = read_manifest(folder / checksums.CHECKSUMS, checksums.FORMAT, checksums.VERSION)
    for name in sorted(set(_files(folder)) - {*record["files"], checksums.CHECKSUMS}):
        raise PGCLError(
            f"Saving the estimator replaces the whole folder {folder}, which would delete {name}. Keep that "
            "elsewhere, or save the estimator in another folder."
        )


def packed(folder: Path) -> bytes:
    """A zip archive without times, so that the same files give the same bytes."""
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in _files(folder):
            archive.writestr(ZipInfo(name), (folder / name).read_bytes())
    return buffer.getvalue()


def unpacked(content: bytes) -> Path:
    """The folder that was `packed`, as an entry of the cache that lasts at least as long as this process."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            return cached_folder(UNPICKLED, xxhash.xxh3_64_hexdigest(content), archive.extractall)
    except BadZipFile as error:
        raise PGCLError(f"The pickled estimator is damaged: {error}.") from error


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
