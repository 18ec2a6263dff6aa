"""An encoder, its prompt and their graph in one folder, which is all that a saved model needs."""

from pathlib import Path

from pgcl_dist.encoder.frozen import FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.graph.ids import copy_store
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.prompt import FittedPrompt, load_prompt

ENCODER, PROMPT, GRAPH, PAST = "encoder", "prompt", "graph", "past"


def save_bundle(
    folder: Path,
    frozen: FrozenEncoder,
    prompt: FittedPrompt,
    store: GraphStore,
    with_details: bool = False,
    past: GraphStore | None = None,
) -> None:
    """The store's labels are left behind. So are its identifying columns, unless `with_details`.

    `past` is the earlier graph that a prompt from labels with times reads. It could not be made again from
    a store without its free text.
    """
    save_encoder(frozen, folder / ENCODER)
    prompt.save(folder / PROMPT)
    copy_store(store, folder / GRAPH, with_labels=False, with_details=with_details)
    if past is not None:
        copy_store(past, folder / PAST, with_labels=False, with_details=with_details)


def load_bundle(folder: Path) -> tuple[FrozenEncoder, FittedPrompt, GraphStore]:
    frozen, prompt = load_encoder(folder / ENCODER), load_prompt(folder / PROMPT)
    frozen.check_tuned_on(prompt.encoder_key, folder / PROMPT)
    return frozen, prompt, GraphStore(folder / GRAPH)
