"""Where a command may write: to a new file, or over one that we wrote and that is unchanged since."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pgcl_dist.answers.vectors import ids_beside
from pgcl_dist.encoder.folder import ORIGIN, is_encoder, own_files
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner import prompt as fitted
from pgcl_dist.storage.files import atomic_file, atomic_group, clear_abandoned, contents
from pgcl_dist.storage.written import checksum_of, is_as_written, note_written
from pgcl_dist.tables.output import check_table_path
from pgcl_dist.tables.reading.sources import find_parts

T = TypeVar("T")
FilePath = str | os.PathLike[str]

PROMPT_FILES = (fitted.MANIFEST, fitted.TENSORS)
_FILE_MANAGERS_OWN = re.compile(r"\.DS_Store|\._.*|\.directory")


@dataclass(frozen=True)
class Destination:
    """A place that has been checked, and is checked again when the result takes it."""

    path: Path
    files: Sequence[Path]
    """All that will be written: `path` itself, it and a file beside it, or the files in it."""
    check: Callable[[], None]

    def write(self, writer: Callable[[Path], T]) -> T:
        """Call `writer` with a draft of the same name, put that in place, and return what `writer` gave."""
        atomic = atomic_file if list(self.files) == [self.path] else atomic_group
        with atomic(self.path.absolute()) as draft:
            result = writer(draft)
            drafts = {
                file: checksum_of(draft.parent / file.relative_to(self.path.parent)) for file in self.files
            }
            self.check()  # the work may have taken hours, and someone may have typed into the file meanwhile
            for file, checksum in drafts.items():
                note_written(file, checksum)
        return result


@dataclass(frozen=True)
class Outputs:
    """Checks the places that one command writes to. Ask for each before the long work; None gives None."""

    overwrite: bool = False
    """Replace any file but an input."""
    tables: Sequence[object] = ()
    """What the command reads. Those that are paths may be files, folders or globs, or lists of them."""
    typed_tables: Sequence[object] = ()
    """The same, but also as `TYPE=FILE` or in a dict by type."""
    folders: Sequence[FilePath] = ()
    """Folders that it reads whole, such as its store."""

    def table(self, out: FilePath | None) -> Destination | None:
        return None if out is None else self._of_files(check_table_path(out))

    def matrix(self, out: FilePath) -> Destination:
        """A `.npy` file with its ids beside it."""
        path = Path(out).expanduser()
        return self._of_files(path, ids_beside(path))

    def report(self, out: FilePath | None) -> Destination | None:
        if out is None:
            return None
        path = Path(out).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise PGCLError(f"The report is a web page, so {path} must end in .html.")
        return self._of_files(path)

    def prompt(self, out: FilePath | None, others: Sequence[Destination | None] = ()) -> Destination | None:
        """The folder of a saved prompt. `others`, the command's other results, must lie elsewhere."""
        if out is None:
            return None
        folder = Path(out).expanduser()
        files = [folder / name for name in PROMPT_FILES]

        def check() -> None:
            prompt_to_write(folder, [each.path for each in others if each])
            self._check_not_inputs([folder / fitted.ENCODER])
            self._check_replaceable(files)

        check()
        return Destination(folder, files, check)

    def _of_files(self, *files: Path) -> Destination:
        def check() -> None:
            for file in files:
                if file.is_dir():
                    raise PGCLError(f"{file} is a folder; name a file to write.")
            _check_parent(files[0])
            clear_abandoned(files[0].parent)
            self._check_replaceable(files)

        check()
        return Destination(files[0], files, check)

    def _check_not_inputs(self, files: Sequence[Path]) -> None:
        for file in filter(self._is_input, filter(Path.exists, files)):
            raise PGCLError(f"{file} is also an input, so it was not overwritten. Write to another file.")

    def _check_replaceable(self, files: Sequence[Path]) -> None:
        self._check_not_inputs(files)
        for file in filter(Path.exists, files):
            is_empty = file.is_file() and not file.stat().st_size  # as `mktemp` leaves one
            if not (self.overwrite or is_empty or is_as_written(file)):
                raise PGCLError(
                    f"{file} was not overwritten: it has changed since pgcl wrote it, or there is no record "
                    "that pgcl did. Choose another name, or pass --overwrite (overwrite=True) to replace it."
                )

    def _is_input(self, file: Path) -> bool:
        if any(file.resolve().is_relative_to(Path(folder).expanduser().resolve()) for folder in self.folders):
            return True
        named = [*_paths_among(self.tables), *_typed_paths_among(self.typed_tables)]
        return any(file.samefile(part) for path in named for part in _files_named(path))


def prompt_to_write(save_prompt: FilePath, outputs: Iterable[Path | None]) -> Path:
    """Saving a prompt replaces its whole folder, so refuse one that holds anything else or `outputs`."""
    folder = Path(save_prompt).expanduser()
    held = contents(folder)
    fitted.check_prompt_folder(folder)
    _check_parent(folder)
    others = [path for path in held if not (_is_of_prompt(path) or _FILE_MANAGERS_OWN.fullmatch(path.name))]
    others += [path for path in outputs if path and path.resolve().is_relative_to(folder.resolve())]
    if others:
        raise PGCLError(
            f"Saving the prompt replaces the whole folder {folder}, which would delete {others[0]}. Keep "
            "that elsewhere, or save the prompt in another folder."
        )
    if folder.resolve() == Path.cwd():
        raise PGCLError("Saving the prompt would replace the working folder. Name a subfolder of it.")
    return folder


def _holds_prompt(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in PROMPT_FILES)  # noqa: PTH113 (no error if too long)


def _is_of_prompt(path: Path) -> bool:
    """Whether saving a prompt wrote `path`. That may include a stand-in encoder, which has no origin file."""
    if path.name == fitted.ENCODER and is_encoder(path):
        return {each.name for each in contents(path)} <= {file.parts[0] for file in own_files(path)} - {
            ORIGIN
        }
    return path.name in PROMPT_FILES


def _paths_among(sources: Iterable[object]) -> Iterator[str]:
    for source in sources:
        if isinstance(source, str | os.PathLike):
            yield os.fspath(source)
        elif isinstance(source, list | tuple):  # plain strings in a list are ids
            yield from (os.fspath(each) for each in source if isinstance(each, os.PathLike))


def _typed_paths_among(sources: Iterable[object]) -> Iterator[str]:
    for source in sources:
        if isinstance(source, str | os.PathLike):
            yield from filter(None, (os.fspath(source), os.fspath(source).partition("=")[2]))
        elif isinstance(source, list | tuple | Mapping):
            items = source.values() if isinstance(source, Mapping) else source
            is_rows = not isinstance(source, Mapping) and any(
                isinstance(each, list | tuple) for each in source
            )
            yield from _typed_paths_among(() if is_rows else items)


def _files_named(source: str) -> list[Path]:
    """The file itself, or those of a folder or a glob."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (no error for an unknown user)
    return [path] if os.path.isfile(path) else find_parts(path)  # noqa: PTH113 (no error if too long)


def _check_parent(path: Path) -> None:
    if re.match(r"\w{2,}:/", path.as_posix()):
        raise PGCLError("Results are written to local paths, not to an address. Copy them there afterwards.")
    for folder in filter(_holds_prompt, path.resolve().parents):
        raise PGCLError(
            f"{path} is inside the saved prompt {folder}, which is replaced whole when a prompt is saved "
            "there again. Write it outside that folder."
        )
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise PGCLError(f"{path} cannot be written: {nearest} is not a folder that you may write in.")
