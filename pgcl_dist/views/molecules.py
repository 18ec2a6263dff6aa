"""A molecule's Morgan fingerprint and its descriptors, as the import stored them."""

import numpy as np
import torch

from pgcl_dist.graph.vectors import DESCRIPTORS, FINGERPRINT
from pgcl_dist.ops.rows import FIT_ROWS, Rows, mapped
from pgcl_dist.views.base import RowFunction
from pgcl_dist.views.graph_sets import GraphView
from pgcl_dist.views.vectors import VectorView

FITTED_FINGERPRINTS = 8192  # they are wide
WEIGHT = 4.0  # these two know chemistry, and together outweigh the views of any set of graphs


class Fingerprint(VectorView):
    """The principal components of the log counts."""

    name, vectors, option, weight = "fingerprint", FINGERPRINT, "--molecules", WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.given())

    def normalizer(self, z: Rows) -> RowFunction:
        return self.reduction(z)

    def sample(self, z: Rows, limit: int = FIT_ROWS) -> np.ndarray:
        return super().sample(z, min(limit, FITTED_FINGERPRINTS))


class Descriptors(VectorView, GraphView):
    """On a log scale, so that a few huge molecules do not set the spread."""

    name, vectors, option, weight = "descriptors", DESCRIPTORS, "--molecules", WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.given())
