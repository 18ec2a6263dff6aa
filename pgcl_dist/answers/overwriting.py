"""What a command may overwrite: its own earlier output, as long as nobody has added to it."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pgcl_dist.answers import explanation
from pgcl_dist.answers.base import PROBABILITY_PREFIX
from pgcl_dist.answers.ranking import ranking_columns
from pgcl_dist.answers.registry import ANSWERS
from pgcl_dist.answers.sheet import sheet_columns
from pgcl_dist.answers.vectors import ids_beside
from pgcl_dist.errors import DiskFullError, PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.heads import fitted
from pgcl_dist.storage.files import clear_abandoned, contents
from pgcl_dist.tables.label_tables import DRAWN
from pgcl_dist.tables.output import check_table_path
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import open_table

FilePath = str | os.PathLike[str]

LINK_COLUMNS = ["source", "target", "score"]
REPORT_MARK = '<meta name="generator" content="pgcl_dist">'
_VECTOR_COLUMN = re.compile(r"(semantic|contextual|prompt)_\d+")


def table_to_write(
    out: FilePath, ids: InstanceIds, inputs: Iterable[object], writes_labels: bool = False
) -> Path:
    """`inputs` are the command's own tables, of which some may be files or lists of files.

    A table of `id` and `labels` may be a user's own, so only a command that `writes_labels` replaces it.
    """
    path = check_table_path(out)
    _check_place(path, inputs)
    if _has_content(path):
        columns, has_labels = _look_into(path)
        if (has_labels and "confidence" not in columns) or (
            columns == ["id", "labels"] and not writes_labels
        ):
            raise PGCLError(f"{path} holds labels, so it was not overwritten. Write to another file.")
        if not _is_ours(columns, ids):
            raise _not_ours(path)
    return path


def matrix_to_write(out: FilePath, inputs: Iterable[object]) -> Path:
    path, inputs = Path(out).expanduser(), list(inputs)
    beside = ids_beside(path)
    for file, partner in ((path, beside), (beside, path)):
        _check_place(file, inputs)
        if _has_content(file) and not (partner.is_file() and _look_into(beside)[0] == ["id"]):
            raise _not_ours(file)
    return path


def report_to_write(report: FilePath) -> Path:
    path = Path(report).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise PGCLError(f"The report is a web page, so {path} must end in .html.")
    _check_place(path, [])
    if _has_content(path):
        with path.open("rb") as file:
            if REPORT_MARK.encode() not in file.read(1024):
                raise _not_ours(path)
    return path


def prompt_to_write(save_prompt: FilePath, outputs: Iterable[Path | None]) -> Path:
    """Saving replaces the whole folder, so nothing else may lie in it."""
    folder = Path(save_prompt).expanduser()
    held = contents(folder)
    fitted.check_prompt_folder(folder)
    _check_parent(folder)
    others = [path for path in held if path.name not in (fitted.MANIFEST, fitted.TENSORS)]
    others += [path for path in outputs if path and path.resolve().is_relative_to(folder.resolve())]
    others = [path for path in others if not path.name.startswith(".")]  # a file manager's leavings
    if others:
        raise PGCLError(f"Saving the prompt replaces all of {folder}, and {others[0]} with it. Move that.")
    return folder


def _check_place(path: Path, inputs: Iterable[object]) -> None:
    if path.is_dir():
        raise PGCLError(f"{path} is a folder; name a file to write.")
    _check_parent(path)
    clear_abandoned(path.parent)
    for source in _files_among(inputs if path.exists() else []):
        if os.path.exists(source) and path.samefile(source):  # noqa: PTH110 (false, not an error, if too long)
            raise PGCLError(f"{path} is also an input, so it was not overwritten. Write to another file.")


def _files_among(inputs: Iterable[object]) -> Iterator[Path]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield Path(given).expanduser()
        elif isinstance(given, list | tuple):
            yield from _files_among(given)


def _check_parent(path: Path) -> None:
    if re.match(r"\w{2,}:/", path.as_posix()):
        raise PGCLError("Results are written to local paths, not to an address. Copy them there afterwards.")
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise PGCLError(f"{path} cannot be written: {nearest} is not a folder that you may write in.")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _look_into(path: Path) -> tuple[list[str], bool]:
    """The file's columns, and whether its `label` column has anything in it. No columns if it is no table."""
    try:
        with open_database() as database:
            table = open_table(database, path, str(path), Hints(header=True))
            if "label" not in table.columns:
                return table.columns, False
            label = table.text(table.columns.index("label"))
            with table.reading():
                return table.columns, bool(database.first(f"SELECT 1 FROM {table.rows} WHERE {label} > ''"))
    except DiskFullError:
        raise
    except PGCLError:
        return [], False


def _is_ours(columns: list[str], ids: InstanceIds) -> bool:
    if columns[-len(explanation.COLUMNS) :] == explanation.COLUMNS:
        columns = columns[: -len(explanation.COLUMNS)]
    if columns in (sheet_columns(ids), [*sheet_columns(ids), DRAWN], ranking_columns(ids)):
        return True
    for own in (answers.columns for answers in ANSWERS.values()):
        if tuple(columns[: len(own)]) == own:
            return all(name.startswith(PROBABILITY_PREFIX) for name in columns[len(own) :])
    is_vectors = (
        columns[:1] == ["id"] and len(columns) > 1 and all(map(_VECTOR_COLUMN.fullmatch, columns[1:]))
    )
    return is_vectors or columns == LINK_COLUMNS


def _not_ours(path: Path) -> PGCLError:
    return PGCLError(
        f"{path} is not a result as pgcl wrote it, so it was not overwritten. "
        "Delete it, or choose another name."
    )
