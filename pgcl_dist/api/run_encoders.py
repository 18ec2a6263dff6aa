"""The encoders in a run's folder: the latest, and those that it had before it was trained further."""

import shutil
from contextlib import suppress
from pathlib import Path

from pgcl_dist.api.addresses import ENCODER
from pgcl_dist.api.own_graph import way_to_graph
from pgcl_dist.api.records import log_encoder
from pgcl_dist.config import Config
from pgcl_dist.errors import PGCLError
from pgcl_dist.model.encoder_folder import ORIGIN, Origin, is_encoder, own_files, read_origin, write_origin
from pgcl_dist.model.frozen import KEY_IN_NAME, FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.remote import child
from pgcl_dist.storage.staging import StagedFolder
from pgcl_dist.tracking import Run

EARLIER = f"{ENCODER}-step"


def add_encoder(folder: StagedFolder, frozen: FrozenEncoder) -> None:
    """The one that it succeeds gets a folder of its own first, since prompts were tuned on it."""
    earlier = frozen
    with suppress(PGCLError):  # there is none, or it was set aside before a kill tore this copy
        earlier = load_encoder(folder.path / ENCODER)
    if earlier.key != frozen.key:
        _put(folder, earlier, f"{EARLIER}{earlier.config.pretrain.steps}-{earlier.key[:KEY_IN_NAME]}")
    _put(folder, frozen, ENCODER)


def record_encoders(folder: StagedFolder, frozen: FrozenEncoder, config: Config, run: Run) -> None:
    """Tie each to its graph, to the others and to the MLflow run, and upload those that the run lacks."""
    pattern = f"{EARLIER}*-{'[0-9a-f]' * KEY_IN_NAME}"
    earlier = sorted(path.name for path in folder.path.glob(pattern) if is_encoder(path))
    run_id = run.id or read_origin(folder.path / ENCODER).run_id
    origin = Origin(run_id, way_to_graph(config.data.name, child(folder.address, ENCODER)), earlier)
    for name in (*earlier, ENCODER):
        if read_origin(folder.path / name) != origin:
            write_origin(folder.path / name, origin)
            folder.publish(f"{name}/{ORIGIN}")
    if run.id:
        for name in earlier:
            if not run.has_tag(name, "uploaded"):
                with run.receipt(name, "uploaded"):
                    run.log_folder(_for_upload(folder.path / name), name)
        log_encoder(run, frozen, _for_upload(folder.path / ENCODER))


def register(frozen: FrozenEncoder, folder: Path, run: Run, config: Config) -> None:
    if config.tracking.register_as:
        from pgcl_dist.tracking.registry import register_encoder

        register_encoder(_for_upload(folder), frozen.key, run.id, config.tracking)


def _put(folder: StagedFolder, frozen: FrozenEncoder, name: str) -> None:
    save_encoder(frozen, folder.path / name)
    for file in own_files(folder.path / name):
        folder.publish(f"{name}/{file}")


def _for_upload(folder: Path) -> Path:
    """A copy of an encoder without the files that its user keeps beside it."""
    files = own_files(folder)

    def copy(target: Path) -> None:
        for file in files:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / file, target / file)

    return cached_folder("uploads", digest_files(*(folder / file for file in files)), copy)
