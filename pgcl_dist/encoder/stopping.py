"""When pre-training ends: after `pretrain.steps`, or under `auto` once the loss has stopped falling.

Within a pass over the graph every batch has new seeds, so the training loss is in effect a held-out one. The
learning rate is constant, so an encoder that stops at some step is the one that this many steps would give.
"""

from collections.abc import Sequence
from statistics import fmean

from pgcl_dist.config.defaults import most_steps
from pgcl_dist.config.settings import PretrainConfig

CHECK_EVERY = 10
"""`pretrain.steps=auto` checks the loss once in this many steps. Each check makes the workers wait."""
MIN_SEEDS = 51_200
"""`pretrain.steps=auto` sees this many seed nodes before it may stop: a slow start can look like the end."""
MIN_STEPS = 40
"""`pretrain.steps=auto` takes at least this many steps."""


def step_limit(settings: PretrainConfig, num_instances: int) -> int:
    """The most steps that a run can take."""
    return most_steps(num_instances, settings.batch_size) if settings.steps == "auto" else settings.steps


def has_converged(settings: PretrainConfig, losses: Sequence[float]) -> bool:
    """Whether to stop after the steps that had these `losses`: the last quarter gained too little.

    The losses are those of the global batch, so all workers agree, however many there are.
    """
    count = len(losses)
    is_due = count % CHECK_EVERY == 0 and count >= max(MIN_STEPS, MIN_SEEDS // settings.batch_size)
    if settings.steps != "auto" or not is_due:
        return False
    before, last = fmean(losses[count // 2 : 3 * count // 4]), fmean(losses[3 * count // 4 :])
    return before - last < settings.min_gain * abs(before)
