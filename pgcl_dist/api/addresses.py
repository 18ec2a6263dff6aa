"""Finds an encoder's folder by its address. Loads no torch."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from pgcl_dist.config import TrackingConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.model.encoder_folder import is_encoder
from pgcl_dist.storage.holds import hold
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.remote import fetch_folder, fetched_from, is_remote, without_secrets

Address = str | os.PathLike[str]

ENCODER = "encoder"  # its folder inside a run's


def is_mlflow_address(address: Address) -> bool:
    return isinstance(address, str) and address.startswith(("runs:/", "models:/"))


def find_encoder(address: Address, tracking: TrackingConfig) -> Path:
    """A local folder with the encoder: `address` is that folder, its run's, or an S3 or MLflow address."""
    if not isinstance(address, str | os.PathLike):
        raise PGCLError(
            f"An encoder is named by its folder or its address, not by a {type(address).__name__}."
        )
    if is_mlflow_address(address):
        from pgcl_dist.tracking.registry import download_encoder

        folder = download_encoder(str(address), tracking)
    else:
        folder = fetch_folder(str(address)) if is_remote(address) else existing_path(address).resolve()
    hold(folder)
    for candidate in (folder, folder / ENCODER):
        if is_encoder(candidate):
            return candidate
    raise PGCLError(
        f"There is no encoder at {without_secrets(str(address))}. ENCODER comes first, and is the folder "
        "that `pgcl pretrain` printed, runs:/ID/encoder or models:/NAME@ALIAS."
    )


def seen_from(folder: Path, way: str) -> str:
    """The address that the relative path `way` leads to from a found encoder's, on disk or on S3."""
    for fetched in (folder, folder.parent):
        if address := fetched_from(fetched):
            parts = urlsplit(address)
            path = Path("/", parts.path, folder.relative_to(fetched), way)
            return parts._replace(path=os.path.normpath(path)).geturl()
    return os.path.normpath(folder / way)
