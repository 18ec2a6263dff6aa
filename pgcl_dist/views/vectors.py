"""What the views of a store's `vectors` share."""

from typing import ClassVar

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.vectors import Vectors
from pgcl_dist.views.base import View


class VectorView(View):
    """It is in the default bank of every store that it `suits`."""

    vectors: ClassVar[str]
    option: ClassVar[str]
    """That of `pgcl import` which gives a store these vectors."""

    @classmethod
    def suits(cls, store: GraphStore, node_type: str) -> bool:
        return cls.vectors in store.vectors

    def stored(self) -> Vectors:
        if (own := self.store.vectors.get(self.vectors)) is None:
            raise PGCLError(
                f"The view '{self.name}' needs a store that was imported with {self.option}, "
                f"and {self.store.name} was not."
            )
        return own

    def given(self) -> np.ndarray:
        """The store's rows, unless they are of another origin than those that a saved prompt learnt."""
        own = self.stored()
        origin = self.fitted("origin", lambda: np.frombuffer(own.origin.encode(), np.uint8), np.uint8)
        if (learnt := origin.tobytes().decode()) != own.origin:
            raise PGCLError(
                f"This prompt learnt the view '{self.name}' from {learnt}, and {self.store.name} has it from "
                f"{own.origin}. Import it with the same {self.option}, or fit the prompt again with --labels."
            )
        return own.rows
