"""The pre-training loop, which serves local, distributed and resumed runs."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from pgcl_dist.config import Config
from pgcl_dist.config.settings import Scaling
from pgcl_dist.console import progress, say
from pgcl_dist.encoder.checkpoint import CHECKPOINT, Observer, StepRecord, load_checkpoint, save_checkpoint
from pgcl_dist.encoder.event_input import for_training
from pgcl_dist.encoder.model import Encoder, new_encoder
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.stopping import CHECK_EVERY, has_converged, step_limit
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.devices import explain_out_of_memory, release_buffers
from pgcl_dist.ops.rows import FIT_ROWS, sample_ids
from pgcl_dist.ops.scaling import FeatureScaler


@dataclass(frozen=True)
class TrainResult:
    """The encoder after `steps` steps in all, and how this call went."""

    encoder: Encoder
    steps: int
    loss: float | None
    """The last step's; None for an untrained encoder."""
    seeds_per_second: float
    resumed_from_step: int


@explain_out_of_memory("pretrain.batch_size or sampler.num_neighbors, or else model.hidden_channels")
def train(
    store: GraphStore,
    config: Config,
    folder: Path | None = None,
    device: torch.device | str = "cpu",
    observer: Observer | None = None,
    group: dist.ProcessGroup | None = None,
) -> TrainResult:
    """Pre-trains an encoder on `store` for `pretrain.steps`, or under `auto` until it has converged.

    Args:
        store: The graph, or the set of graphs.
        config: The settings, with the graph's defaults filled in.
        folder: Where the checkpoint is kept. If it holds one, training resumes from there.
        device: Where the steps run.
        observer: Is told of losses and checkpoints.
        group: The ranks that share each batch. Unset: this process trains alone, whatever its groups.
    """
    settings, observer = config.pretrain, observer or Observer()
    if settings.steps and store.num_instances < 2:
        raise PGCLError(f"Pre-training needs at least two nodes or graphs, and {store.name} has one.")
    encoder = untrained_encoder(store, config)
    stepper = Stepper(encoder, for_training(store), config, torch.device(device), group)

    path = None if folder is None else folder / CHECKPOINT
    last: StepRecord | None = None
    history: list[float] = []
    if path is not None and path.exists():
        checkpoint = load_checkpoint(path, store.fingerprint)
        checkpoint.restore(encoder, stepper.optimizer)
        last, history = checkpoint.record, checkpoint.losses
    first_step = saved_step = last.step if last else 0
    limit = first_step if has_converged(settings, history) else step_limit(settings, store.num_instances)
    if first_step > limit:
        raise PGCLError(
            f"{path} is at step {first_step}, past pretrain.steps={settings.steps}. Raise pretrain.steps, or "
            "set `out` to another folder."
        )

    pending: list[Tensor] = []
    began = time.perf_counter()
    with (
        _deferred_interrupt(stepper.group is None) as interrupted,
        progress("Pre-training", limit, first_step, show=stepper.rank == 0) as advance,
    ):
        for step, item in enumerate(stepper.inputs(range(first_step, limit)), first_step + 1):
            pending.append(stepper(item))
            advance(1)
            is_stopping = interrupted.is_set()
            is_due = step % settings.checkpoint_every == 0 or step == limit or is_stopping
            if not is_due and (len(history) + len(pending)) % CHECK_EVERY:
                continue
            losses = _read_losses(pending, stepper, step, saved_step)
            rate = (step - first_step) * stepper.batch_size / (time.perf_counter() - began)
            records = [
                StepRecord(i, total, semantic, contextual, rate, rank)
                for i, (total, semantic, contextual, rank) in enumerate(losses, step - len(losses) + 1)
            ]
            pending, last = [], records[-1]
            observer.on_steps(records)
            history += [record.loss for record in records]
            is_done = has_converged(settings, history)
            if (is_due or is_done) and path is not None:
                if stepper.rank == 0:
                    save_checkpoint(path, encoder, stepper.optimizer, last, history, store.fingerprint)
                if stepper.group is not None:
                    dist.barrier(stepper.group)
                saved_step = step
                observer.on_checkpoint(path, step)
            if is_stopping:
                say(f"Stopped at step {step}." + (" The same command resumes from there." if path else ""))
                raise KeyboardInterrupt
            if is_done:
                if stepper.rank == 0:
                    say(f"The loss has stopped falling, so pre-training ends after {step:,} steps.")
                break
    release_buffers()
    loss, rate = (last.loss, last.seeds_per_second) if last else (None, 0.0)
    return TrainResult(encoder, last.step if last else 0, loss, rate, first_step)


def untrained_encoder(store: GraphStore, config: Config) -> Encoder:
    """The encoder at step 0: its initial weights, and a scaler fitted to the features of `store`."""
    return new_encoder(
        config.model, _scaler_of(for_training(store), config.model.feature_scaling), config.seed
    )


def _scaler_of(store: GraphStore, scaling: Scaling) -> FeatureScaler:
    """With types, a column's size is that within its own type. No shift fills the other types' zeros."""
    scaler = FeatureScaler.fit(store.x, scaling)
    if store.node_types is None or not scaler.shift.any():
        return scaler
    scale = np.ones_like(scaler.scale)
    for kind in filter(lambda kind: kind.num_nodes, store.types):  # a snapshot may have none of a type
        nodes = np.flatnonzero(store.is_of(kind.name))
        rows = store.x[nodes[sample_ids(len(nodes), FIT_ROWS // 8)]][:, kind.columns].astype(np.float64)
        size = np.sqrt((rows * rows).mean(0))
        scale[kind.columns] = 1 / np.where(size > 0, size, 1)
    return FeatureScaler(np.zeros_like(scale), scale, unit_rows=False)


def _read_losses(pending: list[Tensor], stepper: Stepper, step: int, saved_step: int) -> list[list[float]]:
    """The global batch's losses. Stops the run if they or the weights are not finite."""
    losses = torch.stack(pending)
    if stepper.group is not None:
        dist.all_reduce(losses, group=stepper.group)
    is_finite = losses.isfinite().all(1).tolist()
    if not all(is_finite) or not all(w.detach().sum().isfinite() for w in stepper.model.parameters()):
        failed = step if all(is_finite) else step - len(pending) + 1 + is_finite.index(False)
        kept = f" The checkpoint of step {saved_step} is kept." if saved_step else ""
        raise PGCLError(
            f"The loss or the weights turned non-finite at step {failed}.{kept} Lower "
            "pretrain.learning_rate, raise pretrain.temperature, or check model.feature_scaling."
        )
    return losses.tolist()


@contextmanager
def _deferred_interrupt(wanted: bool) -> Iterator[threading.Event]:
    """Lets the step finish after Ctrl-C, so that it can be saved. A second Ctrl-C stops at once."""
    interrupted = threading.Event()
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (wanted and is_ours and threading.current_thread() is threading.main_thread()):
        yield interrupted
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
