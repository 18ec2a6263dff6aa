"""A graph without features has random position codes. A prompt holds only where they are the same."""

from dataclasses import dataclass

import numpy as np

from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import has_position_codes, position_codes
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.views.base import Statistics, sample_of

NUM_LANDMARKS = 64
MIN_FOUND, MIN_COSINE = 0.25, 0.6  # unrelated codes have a cosine of 0 ± 0.1


@dataclass(frozen=True)
class Landmarks:
    """The codes of a few nodes."""

    ids: list[str]
    codes: np.ndarray

    def are_in(self, store: GraphStore, type_name: str) -> bool:
        rows = InstanceIds(store, type_name).find(self.ids)
        is_found = rows != UNKNOWN
        cosines = (self.codes[is_found] * position_codes(store, rows[is_found])).sum(1)
        return bool(is_found.mean() >= MIN_FOUND and np.median(cosines) >= MIN_COSINE)


def landmarks_of(store: GraphStore, type_name: str) -> Landmarks | None:
    if not has_position_codes(store):
        return None
    rows = sample_of(store, type_name, NUM_LANDMARKS)
    return Landmarks(InstanceIds(store).take(rows).to_pylist(), position_codes(store, rows))


def was_fitted_on(store: GraphStore, statistics: Statistics) -> bool | None:
    """Whether a prompt without landmarks was fitted on `store`. The features' means tell, if it kept them."""
    means = [value for name, value in statistics.items() if name.endswith(".shift")]
    return np.allclose(means[0], FeatureScaler.fit(store.x, "standard").shift, atol=1e-6) if means else None
