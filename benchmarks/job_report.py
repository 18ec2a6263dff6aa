"""What `benchmarks.job` prints: each contender's outcome, and the ratios between them."""

from collections.abc import Iterator
from itertools import pairwise

from benchmarks.job_contenders import VIEWS, Outcome

GB = 1e9
COMPARISONS = [
    ("ours", "release"),
    ("ours", "pyg"),
    ("ours", "sgc"),
    ("two-workers", "one-worker"),
    ("two-workers", "one-thread"),
    ("private-ray", "one-thread"),
]


def outcome_lines(name: str, outcome: Outcome) -> Iterator[str]:
    commands = ", ".join(f"{command} {seconds:.1f}" for command, seconds in outcome.commands.items())
    yield (
        f"{name}: {outcome.seconds:.1f} s ({commands}), {outcome.private_bytes / GB:.2f} GB private, "
        f"{outcome.cache_bytes / GB:.2f} GB of cache, accuracy {outcome.accuracy:.1f}%"
    )
    if outcome.steps:
        yield f"  {outcome.steps:,} steps"
    if outcome.note:
        yield f"  {outcome.note}"
    if outcome.ray_start_seconds:
        yield f"  Ray took {outcome.ray_start_seconds:.1f} s to start, before the clock"
    for stage, seconds in outcome.stages.items():
        floor = outcome.floors.get(stage)
        distance = f"{seconds / floor:8.1f}x its floor of {floor:.3f} s" if floor else ""
        yield f"  {stage:22}{seconds:8.2f} s{distance}"


def comparison_lines(outcomes: dict[str, Outcome]) -> Iterator[str]:
    for name, other_name in COMPARISONS:
        if name not in outcomes or other_name not in outcomes:
            continue
        one, other = outcomes[name], outcomes[other_name]
        ratios = {"whole job": other.seconds / one.seconds}
        ratios |= {
            key: other.commands[key] / own for key, own in one.commands.items() if key in other.commands
        }
        if one.stages and other.stages:
            ratios[VIEWS] = other.stages[VIEWS] / one.stages[VIEWS]
        if one.ray_start_seconds:
            with_start = (other.seconds + other.ray_start_seconds) / (one.seconds + one.ray_start_seconds)
            ratios["with Ray's start"] = with_start
        speeds = ", ".join(f"{what} {ratio:.2f}x" for what, ratio in ratios.items())
        gain = one.accuracy - other.accuracy
        yield f"Speed of {name} over {other_name}: {speeds}; accuracy {gain:+.1f} points"


def growth_lines(by_size: dict[int, dict[str, Outcome]]) -> Iterator[str]:
    for small, large in pairwise(sorted(by_size)):
        for name, outcome in by_size[large].items():
            if before := by_size[small].get(name):
                slowdown = outcome.seconds / before.seconds
                yield (
                    f"{name} on {large / small:.3g}x the nodes: {slowdown:.1f}x the time, "
                    f"{outcome.private_bytes / GB:.2f} GB private against {before.private_bytes / GB:.2f}"
                )
