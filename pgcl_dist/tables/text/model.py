"""A sentence-embedding model, from Hugging Face or a folder. It runs no code of its own, and no pickle."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.tables.extras import needing_extra

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
BATCH = 64


class TextModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    """On Hugging Face, or a folder's absolute path."""
    revision: str
    """The commit, or a hash of the folder's files."""

    @classmethod
    def named(cls, name: str, earlier: "TextModel | None" = None) -> Self:
        """Downloads it if need be. Under the name of the `earlier` one, it has that one's revision."""
        if (folder := existing_path(name)).is_dir():
            return cls(name=str(folder.resolve()), revision=_hash_of(folder))
        revision = earlier.revision if earlier and earlier.name == name else None
        return cls(name=name, revision=_snapshot(name, revision, may_download=True).name)

    @property
    def origin(self) -> str:
        """Without the name, so that a folder may move."""
        return f"the text model of revision {self.revision}"

    def embed(self, texts: Sequence[str], device: str = "cpu", may_download: bool = False) -> np.ndarray:
        """Float32 rows of length 1, and zeros for an empty text."""
        model = _load(self, device, may_download)
        rows = np.zeros((len(texts), model.get_embedding_dimension() or 0), np.float32)
        if distinct := sorted(set(texts) - {""}):
            found = model.encode(
                distinct, batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False
            )
            places = {text: place for place, text in enumerate(distinct)}
            rows[[bool(text) for text in texts]] = found[[places[text] for text in texts if text]]
        return rows

    def folder(self, may_download: bool = False) -> Path:
        if not (folder := Path(self.name)).is_absolute():
            return _snapshot(self.name, self.revision, may_download)
        if not folder.is_dir() or _hash_of(folder) != self.revision:
            raise PGCLError(
                f"The text model in {folder} is gone or has changed since the import. Put it back, or import "
                "the tables again with --text-model."
            )
        return folder


def _hash_of(folder: Path) -> str:
    return digest_files(*sorted(path for pattern in FILES for path in folder.rglob(pattern)))


def _snapshot(name: str, revision: str | None, may_download: bool) -> Path:
    """The folder is named after the commit."""
    with needing_extra("text", "A text model"):
        from huggingface_hub import snapshot_download
    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(FILES), local_files_only=not may_download
            )
        )
    except (OSError, ValueError) as error:
        if may_download:
            raise PGCLError(
                f"--text-model {name} is no folder, and Hugging Face did not give it: {_first_line(error)}"
            ) from error
        included = " ".join(f"--include '{pattern}'" for pattern in FILES)
        raise PGCLError(
            f"The text model {name} is not on this machine, and nothing is downloaded unasked. "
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
