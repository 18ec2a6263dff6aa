"""An encoder, its prompt and their graph in one folder, which is all that a served model needs."""

import shutil
from pathlib import Path

from pgcl_dist.graph.ids import InstanceIds, save_ids
from pgcl_dist.graph.store import MANIFEST, PREPARATION, GraphStore
from pgcl_dist.heads.fitted import FittedPrompt, load_prompt
from pgcl_dist.model.frozen import FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.storage.arrays import row_chunks

ENCODER, PROMPT, GRAPH = "encoder", "prompt", "graph"
GRAPH_FILES = (MANIFEST, "indptr.npy", "indices.npy", "graph_ptr.npy", "x*.npy")


def load_prompt_of(frozen: FrozenEncoder, folder: Path) -> FittedPrompt:
    prompt = load_prompt(folder)
    frozen.check_tuned_on(prompt.encoder_key, folder)
    return prompt


def save_bundle(folder: Path, frozen: FrozenEncoder, prompt: FittedPrompt, store: GraphStore) -> None:
    """Of the store, labels and identifying columns are left behind."""
    save_encoder(frozen, folder / ENCODER)
    prompt.save(folder / PROMPT)
    (folder / GRAPH).mkdir()
    for pattern in GRAPH_FILES:
        for path in store.path.glob(pattern):
            shutil.copyfile(path, folder / GRAPH / path.name)
    if (store.path / PREPARATION).is_dir():  # for the features of new nodes
        shutil.copytree(store.path / PREPARATION, folder / GRAPH / PREPARATION)
    ids = InstanceIds(store)
    save_ids(folder / GRAPH, [], ([ids.take(part)] for part in row_chunks(len(ids), 16)))


def load_bundle(folder: Path) -> tuple[FrozenEncoder, FittedPrompt, GraphStore]:
    frozen = load_encoder(folder / ENCODER)
    return frozen, load_prompt_of(frozen, folder / PROMPT), GraphStore(folder / GRAPH)
