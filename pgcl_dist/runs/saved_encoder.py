"""From an encoder's address to its files, its run and its graph. Only reading its weights loads torch."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pgcl_dist.config import TrackingConfig
from pgcl_dist.config.loading import relocated
from pgcl_dist.console import say
from pgcl_dist.encoder.folder import MANIFEST, is_encoder, read_origin
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.holds import hold
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.remote import fetch_folder, fetched_from, is_remote, without_secrets

if TYPE_CHECKING:
    from pgcl_dist.encoder.frozen import FrozenEncoder

Address = str | os.PathLike[str]
ENCODER = "encoder"  # its folder inside a run's


def is_mlflow_address(address: Address) -> bool:
    return isinstance(address, str) and address.startswith(("runs:/", "models:/"))


class SavedEncoder:
    """An encoder on disk, on S3 or in MLflow. A remote one is fetched into the cache.

    Args:
        address: Its folder or its run's, locally or on S3; `runs:/ID/encoder`; or `models:/NAME@ALIAS`.
        tracking: The MLflow store that such an address refers to.

    Attributes:
        folder: A local folder with the encoder.
        address: As it is safe to show and to log.
        run_id: The MLflow run that trained it, if any did.
    """

    def __init__(self, address: Address, tracking: TrackingConfig) -> None:
        if not isinstance(address, str | os.PathLike):
            raise PGCLError(
                f"An encoder is named by its folder or its address, not by a {type(address).__name__}."
            )
        self._tracking, self._logged_by, shown = tracking, None, without_secrets(str(address))
        if is_mlflow_address(address):
            from pgcl_dist.tracking.registry import download_encoder

            found, self._logged_by = download_encoder(str(address), tracking)
        else:
            found = fetch_folder(str(address)) if is_remote(address) else existing_path(address).resolve()
        hold(found)
        self.folder = found if is_encoder(found) else found / ENCODER
        if not is_encoder(self.folder):
            raise PGCLError(
                f"There is no encoder at {shown}. The first argument names the encoder: the folder that "
                "`pgcl pretrain` printed, runs:/ID/encoder or models:/NAME@ALIAS."
            )
        self.address = shown if is_mlflow_address(address) or is_remote(address) else str(self.folder)
        self._origin = read_origin(self.folder)
        self.run_id = self._origin.run_id

    @cached_property
    def frozen(self) -> "FrozenEncoder":
        """Its weights and settings, with the addresses of the encoders that its run had before."""
        from pgcl_dist.encoder.frozen import load_encoder

        if is_mlflow_address(self.address):
            earlier = [f"runs:/{self.run_id}/{name}" for name in self._origin.earlier]
        else:
            beside = (without_secrets(self._resolve(f"../{name}")) for name in self._origin.earlier)
            earlier = [place for place in beside if is_remote(place) or is_encoder(place)]
        return replace(load_encoder(self.folder), earlier=tuple(earlier))

    def graph_address(self) -> str:
        """The `data.name` of the graph that it was trained on.

        That is the store that came along with it in a copy or a move, or else the one that it names.
        Where that is gone, it is the copy in MLflow. An MLflow address also takes that copy if the store
        now has other edges or features.
        """
        name = self._graph_nearby()
        if not Path(name).is_absolute():  # a named dataset or an S3 address
            return name
        if is_store(name) and (not is_mlflow_address(self.address) or self._is_own_graph(Path(name))):
            return name
        if logged := self._logged_graph():
            trained_at = self.frozen.config.data.name
            say(f"Reading the graph from MLflow, as {trained_at} is gone or has changed.")
            return str(logged)
        if is_store(name):
            return name
        advice = "Set data.name to where it is now."
        if Path(name).is_relative_to(cache_root()):
            advice = "The cache has been cleared since. Pass the graph again, or import it and set data.name."
        raise PGCLError(f"The encoder's graph, {self.frozen.graph_name}, is no longer at {name}. {advice}")

    def _is_own_graph(self, path: Path) -> bool:
        from pgcl_dist.evaluation.tasks import was_trained_on

        with suppress(PGCLError):  # it is damaged
            return was_trained_on(self.frozen, GraphStore(path))
        return False

    def _graph_nearby(self) -> str:
        name, way = self.frozen.config.data.name, self._origin.graph
        if is_mlflow_address(self.address):
            from pgcl_dist.tracking.store import sqlite_file, tracking_uri

            database = sqlite_file(tracking_uri(self._tracking))
            return relocated(name, database) if database else name
        if way is not None:
            return self._resolve(way) if _holds_store(self._resolve(way)) else name
        if self.folder.is_relative_to(cache_root()):
            return name
        return relocated(name, self.folder / MANIFEST, self._is_own_graph)

    def _logged_graph(self) -> Path | None:
        """A copy of the graph that went to MLflow with it. None if none did."""
        run_id = self._logged_by or self.run_id
        if not (self._logged_by or (run_id and self._tracking.enabled)):
            return None
        from pgcl_dist.tracking.artifacts import LoggedGraph

        logged = LoggedGraph.of_run(str(run_id), self._tracking)
        return logged.download() if logged else None

    def _resolve(self, way: str) -> str:
        """The address that the relative path `way` leads to from the encoder's, on disk or on S3."""
        for fetched in (self.folder, self.folder.parent):
            if address := fetched_from(fetched):
                parts = urlsplit(address)
                path = Path("/", parts.path, self.folder.relative_to(fetched), way)
                return parts._replace(path=os.path.normpath(path)).geturl()
        return os.path.normpath(self.folder / way)


def find_encoder(address: Address, tracking: TrackingConfig) -> Path:
    """A local folder with the encoder at `address`."""
    return SavedEncoder(address, tracking).folder


def _holds_store(address: str) -> bool:
    with suppress(PGCLError):  # there is nothing at that S3 address
        return is_store(fetch_folder(address) if is_remote(address) else address)
    return False
