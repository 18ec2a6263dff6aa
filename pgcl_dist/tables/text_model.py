"""Text through a sentence-embedding model, from Hugging Face or a folder.

The model runs no code of its own, and no pickle. Its libraries are an optional extra.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import ArrayAppender, open_array
from pgcl_dist.storage.cache import cached_folder, find_cached
from pgcl_dist.storage.checksums import digest, digest_files
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.tables.extras import needing_extra

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

    from pgcl_dist.ops.rows import RowMapper

FILES, TEMPLATES = ("*.json", "*.txt", "*.model", "*.safetensors"), "*.jinja"
BATCH = 64
KIND, VERSION, ROWS = "texts", 1, "rows.npy"
RANGE_ROWS = 2048  # a kill loses one range a worker


class TextModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    """On Hugging Face, or a folder's absolute path."""
    revision: str
    """The commit, or a hash of the folder's files."""
    uses_prompts: bool = False
    """Whether texts get the model's own prompts and template for documents and for queries."""

    @classmethod
    def named(cls, name: str, earlier: "TextModel | None" = None) -> "TextModel":
        """Downloads it if need be. If it is the `earlier` one, it has its revision and embeds as it did."""
        if (folder := existing_path(name)).is_dir():
            folder = folder.resolve()
            if earlier and earlier.revision == _hash_of(folder, earlier.uses_prompts):
                return earlier.model_copy(update={"name": str(folder)})
            uses_prompts = _has_prompts(folder)
            return cls(name=str(folder), revision=_hash_of(folder, uses_prompts), uses_prompts=uses_prompts)
        if earlier and earlier.name == name:
            earlier.folder(may_download=True)
            return earlier
        folder = _snapshot(name, None, _patterns(True), may_download=True)
        return cls(name=name, revision=folder.name, uses_prompts=_has_prompts(folder))

    @property
    def origin(self) -> str:
        """Without the name, so that a folder may move."""
        return f"the text model of revision {self.revision}" + ", with its prompts" * self.uses_prompts

    def embed(
        self, texts: Sequence[str], device: str = "cpu", may_download: bool = False, as_queries: bool = False
    ) -> np.ndarray:
        """Float32 rows of length 1, and zeros for an empty text. A node's text is a document."""
        model = _load(self, device, may_download)
        rows = np.zeros((len(texts), model.get_embedding_dimension() or 0), np.float32)
        if distinct := sorted(set(texts) - {""}):
            encode: Callable[..., np.ndarray] = model.encode
            if self.uses_prompts:
                encode = model.encode_query if as_queries else model.encode_document
            found = encode(distinct, batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False)
            places = {text: place for place, text in enumerate(distinct)}
            rows[[bool(text) for text in texts]] = found[[places[text] for text in texts if text]]
        return rows

    def folder(self, may_download: bool = False) -> Path:
        if not (folder := Path(self.name)).is_absolute():
            return _snapshot(self.name, self.revision, _patterns(self.uses_prompts), may_download)
        if not folder.is_dir() or _hash_of(folder, self.uses_prompts) != self.revision:
            raise PGCLError(
                f"The text model in {folder} is gone or has changed since the import. Put it back, or import "
                "the tables again with --text-model."
            )
        return folder


def _has_prompts(folder: Path) -> bool:
    """Whether the model embeds queries or documents otherwise than plain text."""
    settings, modules = folder / "config_sentence_transformers.json", folder / "modules.json"
    try:
        prompts = json.loads(settings.read_bytes()).get("prompts") if settings.is_file() else None
    except ValueError as error:
        raise PGCLError(f"{settings} is damaged: {error}") from error
    has_router = modules.is_file() and any(name in modules.read_bytes() for name in (b"Router", b"Asym"))
    return any((prompts or {}).values()) or has_router or any(folder.rglob(TEMPLATES))


def _patterns(uses_prompts: bool) -> list[str]:
    return [*FILES, TEMPLATES] if uses_prompts else list(FILES)


def _hash_of(folder: Path, uses_prompts: bool) -> str:
    return digest_files(*sorted(path for each in _patterns(uses_prompts) for path in folder.rglob(each)))


def _snapshot(name: str, revision: str | None, patterns: list[str], may_download: bool) -> Path:
    """The folder is named after the commit."""
    with needing_extra("text", "A text model"):
        from huggingface_hub import snapshot_download
    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=patterns, local_files_only=not may_download
            )
        )
    except (OSError, ValueError) as error:
        if may_download:
            raise PGCLError(
                f"--text-model {name} is not a folder, and downloading it from Hugging Face failed: "
                f"{_first_line(error)}"
            ) from error
        included = " ".join(f"--include '{pattern}'" for pattern in patterns)
        raise PGCLError(
            f"The text model {name} is not on this machine, and is not downloaded automatically. "
            f"Fetch it with: hf download {name} --revision {revision} {included}"
        ) from error


@lru_cache(maxsize=1)  # a server embeds the new nodes of one request after another
def _load(model: TextModel, device: str, may_download: bool) -> "SentenceTransformer":
    folder = model.folder(may_download)
    # Later layers have folders of their own, whose pickles `use_safetensors` does not rule out.
    for path in folder.rglob("pytorch_model.bin"):
        if not path.with_name("model.safetensors").is_file():
            raise PGCLError(f"{path} is a pickle, which is not read. Save the text model as safetensors.")
    with needing_extra("text", "A text model"):
        from sentence_transformers import SentenceTransformer
    try:
        return SentenceTransformer(
            str(folder),
            device=device,
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise PGCLError(
            f"The text model {model.name} does not load: {_first_line(error)} "
            "It must be one for sentence-transformers that needs no code of its own."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@dataclass(frozen=True)
class Texts:
    """UTF-8 in mapped files, which workers read as they do a store."""

    content: np.ndarray
    bounds: np.ndarray

    @classmethod
    def written(cls, folder: Path, chunks: Iterable[list[str]]) -> "Texts":
        paths = folder / "texts.npy", folder / "text_bounds.npy"
        with ArrayAppender(paths[0], np.uint8) as content, ArrayAppender(paths[1], np.int64) as bounds:
            bounds.append(np.zeros(1))
            for chunk in chunks:
                encoded = [text.encode() for text in chunk]
                bounds.append(content.num_rows + np.cumsum(list(map(len, encoded))))
                content.append(np.frombuffer(b"".join(encoded), np.uint8))
        return cls(*map(open_array, paths))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, part: slice) -> list[str]:
        bounds = self.bounds[part.start : part.stop + 1]
        return [self.content[start:end].tobytes().decode() for start, end in pairwise(bounds)]


def embedded(model: TextModel, texts: Texts, mapper: "RowMapper", may_download: bool) -> Iterator[np.ndarray]:
    """Float16 rows, in order. Each full range is kept in the cache, so that an import can go on after a kill.

    The last, short range is not kept, so a few new nodes leave nothing behind.
    """
    ranges = [slice(start, min(start + RANGE_ROWS, len(texts))) for start in range(0, len(texts), RANGE_ROWS)]
    keys = [digest(VERSION, model.origin, texts[part]) for part in ranges]
    found = [find_cached(KIND, key) for key in keys]
    missing = [part for part, folder in zip(ranges, found, strict=True) if folder is None]
    done = len(texts) - sum(part.stop - part.start for part in missing)
    with mapper.session(), progress("Embedding texts", len(texts), done) as advance:
        fresh = mapper.map(partial(_embed, model, texts, may_download), missing, on_device=True)
        for key, folder in zip(keys, found, strict=True):
            if folder is not None:
                yield open_array(folder / ROWS)
                continue
            rows = next(fresh)
            if len(rows) == RANGE_ROWS:
                cached_folder(KIND, key, partial(_save, rows))
            advance(len(rows))
            yield rows
        next(fresh, None)  # lets the mapper finish


def _embed(model: TextModel, texts: Texts, may_download: bool, part: slice) -> np.ndarray:
    import torch

    device = torch.empty(0).device
    with torch.device("cpu"):  # the library moves its own tensors
        return model.embed(texts[part], str(device), may_download).astype(np.float16)


def _save(rows: np.ndarray, folder: Path) -> None:
    np.save(folder / ROWS, rows)
