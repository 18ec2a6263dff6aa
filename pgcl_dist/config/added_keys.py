"""The settings that release 0.1 did not have."""

from typing import Any

ADDED_KEYS: dict[str, Any] = {
    "sampler.order": "rows",
    "model.embedding": "sampled",
    "pretrain.semantic_weight": 1.0,
    "pretrain.walk_positives": 0.0,
    "pretrain.fine_share": 0.0,
    "pretrain.fine_temperature": 0.2,
    "prompt.edition": 1,
    "prompt.structure": None,
    "task.type": "",
}
"""Each later key that bears on results, with the value, as JSON holds it, that does what the release did."""
