"""Random numbers as a hash of what they are for, so that rank, thread, device and history play no part.

The plain functions use int64 operators alone. They run on tensors as they stand and on the CPU through
numba, which is why a GPU draws the same samples.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from pgcl_dist.ops.jit import kernel

# The multipliers of SplitMix64 (Steele et al. 2014), as signed integers.
_GOLDEN, _FIRST, _SECOND = (c - 2**64 for c in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ROOT = 0x5047434C
_CHANCE_BITS = 24
_FEISTEL_ROUNDS = 8


@register_jitable
def mix(key: Any, value: Any) -> Any:
    """A new key from a key and an int64. The masks make the shifts logical."""
    z = key ^ (value * _GOLDEN)
    z = (z ^ ((z >> 30) & (2**34 - 1))) * _FIRST
    z = (z ^ ((z >> 27) & (2**37 - 1))) * _SECOND
    return z ^ ((z >> 31) & (2**33 - 1))


@register_jitable
def below(key: Any, bound: Any) -> Any:
    """Uniform in `[0, bound)`."""
    return (key & 0x7FFFFFFFFFFFFFFF) % bound


@register_jitable
def survives(key: Any, threshold: int) -> Any:
    """False with the chance that `to_threshold` was given."""
    return (key & (2**_CHANCE_BITS - 1)) >= threshold


@register_jitable
def edge_key(centre_key: Any, smaller: Any, larger: Any) -> Any:
    """The key of the edge between two nodes, within the subgraph of one centre."""
    return mix(centre_key, (smaller << 32) | larger)


def to_threshold(chance: float) -> int:
    """A probability as the integer that `survives` takes."""
    return int(chance * 2**_CHANCE_BITS)


@kernel
def _derive(seed: int, counter: int, purpose: int) -> int:
    return mix(mix(mix(_ROOT, seed), counter), purpose)


class StepKeys(NamedTuple):
    """The keys of one step's three kinds of draws: neighbours, dropped edges and masked columns."""

    neighbors: int
    edges: int
    columns: int


def step_keys(seed: int, step: int) -> StepKeys:
    return StepKeys(*(_derive(seed, step, purpose) for purpose in (1, 2, 3)))


def walk_key(seed: int, step: int) -> int:
    """The key of one step's random walks."""
    return _derive(seed, step, 4)


def embedding_keys() -> StepKeys:
    """The same for every run, and those of no training step."""
    return step_keys(0, -1)


def kept_columns(key: int, num_features: int, threshold: int) -> np.ndarray:
    """The feature mask of eq. 9 for a whole batch: `[num_features]`, true where a column is kept."""
    return survives(mix(key, np.arange(num_features, dtype=np.int64)), threshold)


def centres_of_step(seed: int, step: int, num_instances: int, batch_size: int) -> np.ndarray:
    """The distinct centres of one step's global batch, `[batch_size]`.

    Each epoch walks a fresh permutation and skips its remainder, so no batch holds a centre twice.
    """
    epoch, position = divmod(step, num_instances // batch_size)
    centres = np.empty(batch_size, np.int64)
    _permute(_derive(seed, epoch, 0), position * batch_size, num_instances, centres)
    return centres


@kernel
def _permute(key: int, start: int, size: int, out: np.ndarray) -> None:
    """Entries of a permutation that is never stored: a Feistel network, walked until it lands in range."""
    bits = 1
    while 1 << (2 * bits) < size:
        bits += 1
    mask = (1 << bits) - 1
    for position in range(len(out)):
        value = start + position
        while True:
            left, right = value >> bits, value & mask
            for round_number in range(_FEISTEL_ROUNDS):
                left, right = right, left ^ (mix(mix(key, round_number), right) & mask)
            value = (left << bits) | right
            if value < size:
                break
        out[position] = value
