"""What training reports as it goes, and the checkpoint that it resumes from.

A checkpoint is one safetensors file with the weights, Adam's state, the losses and a JSON header.
Randomness is a function of the step, so there is no state of a generator or loader to keep.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save, save_file

from pgcl_dist.encoder.model import Encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.manifests import manifest_text, parse_manifest

FORMAT, VERSION, CHECKPOINT = "checkpoint", 2, "checkpoint.safetensors"


@dataclass(frozen=True)
class StepRecord:
    """One finished step, counted from 1. Losses are those of the global batch."""

    step: int
    loss: float
    semantic_loss: float
    contextual_loss: float
    seeds_per_second: float
    effective_rank: float = 0.0
    """How many directions the finest channels spread the batch over."""


class Observer:
    """Callbacks of the training loop, called on every rank.

    After a resume, the steps since the last checkpoint are reported again.
    """

    def on_steps(self, records: list[StepRecord]) -> None:
        """These steps have finished since the last call."""
        pass

    def on_checkpoint(self, path: Path, step: int) -> None:
        """Rank 0 has written `path`."""


@dataclass(frozen=True)
class Checkpoint:
    """The last step's record, and the tensors of the weights and of Adam's state by name."""

    record: StepRecord
    tensors: dict[str, torch.Tensor]

    @property
    def losses(self) -> list[float]:
        """Of the steps so far, which decide when to stop."""
        return self.tensors.get("losses", torch.zeros(0)).tolist()

    def restore(self, encoder: Encoder, optimizer: torch.optim.Optimizer) -> None:
        """Loads the weights into `encoder`, and Adam's state into `optimizer`."""
        self.restore_weights(encoder)
        state = {i: self._under(f"adam.{name}.") for i, (name, _) in enumerate(encoder.named_parameters())}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

    def restore_weights(self, encoder: Encoder) -> None:
        encoder.load_state_dict(self._under("model."))

    def _under(self, prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): t for name, t in self.tensors.items() if name.startswith(prefix)}


def save_checkpoint(
    path: Path,
    encoder: Encoder,
    optimizer: torch.optim.Optimizer,
    record: StepRecord,
    losses: list[float],
    fingerprint: str,
) -> None:
    """Writes the state after `record.step` to `path`, whole or not at all. `fingerprint` is the graph's."""
    tensors = {"losses": torch.tensor(losses)}
    for name, parameter in encoder.named_parameters():
        tensors[f"model.{name}"] = parameter.detach().cpu()
        tensors |= {f"adam.{name}.{key}": value.cpu() for key, value in optimizer.state[parameter].items()}
    header = {"graph_fingerprint": fingerprint, "tensors_checksum": _checksum(tensors), **asdict(record)}
    del header["effective_rank"]  # a resumed run does not need it
    with atomic_file(path) as draft:
        save_file(tensors, draft, {"pgcl": manifest_text(FORMAT, VERSION, header)})


def load_checkpoint(path: Path, fingerprint: str) -> Checkpoint:
    """Reads a checkpoint. Refuses one that is damaged, or was trained on a graph of another `fingerprint`."""
    try:
        with safe_open(path, "pt") as file:
            header = parse_manifest((file.metadata() or {}).get("pgcl", ""), path, FORMAT, VERSION)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header.pop("tensors_checksum") not in (None, _checksum(tensors)):
            raise SafetensorError("its checksum does not match")
    except SafetensorError as error:
        raise PGCLError(f"{path} is truncated or damaged ({error}). Delete it to start afresh.") from error
    if header.pop("graph_fingerprint") != fingerprint:
        raise PGCLError(f"{path} was trained on other data. Choose another `out`.")
    return Checkpoint(StepRecord(**header), tensors)


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    return xxhash.xxh3_64_hexdigest(save(tensors))
