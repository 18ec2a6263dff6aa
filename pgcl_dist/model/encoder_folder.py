"""What can be known of an encoder's folder without loading torch."""

import os
from pathlib import Path

MANIFEST, WEIGHTS = "encoder.json", "weights.safetensors"


def is_encoder(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(path).expanduser() / MANIFEST)  # noqa: PTH113
