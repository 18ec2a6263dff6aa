"""How near each node lies to some texts, as a linear function of a bank's rows."""

from collections.abc import Sequence

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.vectors import TEXT
from pgcl_dist.ops.rows import read, sample_ids
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.text import SmoothedText, TextComponents

MEASURED_ROWS = 8192
USUAL_DISTANCE = 0.7  # for a type whose nodes have no text of their own to measure it by


def embed_texts(store: GraphStore, texts: Sequence[str]) -> np.ndarray:
    """`[texts, width]`, of length 1, by the store's own text model."""
    model = load_preparation(store.path).text_model if TEXT in store.vectors else None
    if model is None:
        raise PGCLError(
            f"{store.name} has no text model, so it cannot be compared with a text. Import it again "
            "with --text-model, such as sentence-transformers/all-MiniLM-L6-v2; with --like ENCODER too, "
            "that encoder still serves."
        )
    return model.embed(texts)


def text_scores(bank: Bank, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`weight` `[texts, channels]` and `bias`, which turn `bank.rows` into cosines with these embeddings.

    They are those of a node's smoothed embedding, up to a factor of its own. The view has lost how far a
    node lies from the mean of all, so every node is taken to lie at the usual distance.
    """
    if SmoothedText.name not in bank.settings.views:
        raise PGCLError(f"A text is compared with the view '{SmoothedText.name}'. Add it to prompt.views.")
    place, widths = bank.settings.views.index(SmoothedText.name), bank.widths
    mean, axes = (bank.statistics[f"{TextComponents.name}.{step}"] for step in ("mean", "axes"))
    own = bank.store.vectors[TEXT].rows
    known = read(own, nodes := sample_ids(len(own), MEASURED_ROWS)).numpy()
    has_both = known.any(1) & bank.store.is_of(bank.settings.type, nodes)
    along = ((known - mean) @ axes * read(bank.blocks[place], nodes).numpy()).sum(1)[has_both]
    weight = np.zeros((len(embeddings), sum(widths)), np.float32)
    distance = along.mean() if len(along) else USUAL_DISTANCE
    weight[:, sum(widths[:place]) :][:, : widths[place]] = distance * embeddings @ axes
    return weight, embeddings @ mean
