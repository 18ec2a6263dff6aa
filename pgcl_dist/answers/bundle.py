"""An encoder, its prompt and their graph in one folder, which is all that a saved model needs."""

import shutil
from pathlib import Path

from pgcl_dist.encoder.frozen import FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.graph import feature_files
from pgcl_dist.graph.ids import InstanceIds, has_id_codes, save_ids
from pgcl_dist.graph.store import MANIFEST, NODE_TYPES, PREPARATION, GraphStore
from pgcl_dist.learner.prompt import FittedPrompt, load_prompt
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.checksums import record_checksums

ENCODER, PROMPT, GRAPH = "encoder", "prompt", "graph"
GRAPH_FILES = (
    MANIFEST,
    "indptr.npy",
    "indices.npy",
    "graph_ptr.npy",
    "x*.npy",
    "relation_*.npy",
    NODE_TYPES,
    feature_files.VECTOR_PATTERN,
)


def save_bundle(
    folder: Path, frozen: FrozenEncoder, prompt: FittedPrompt, store: GraphStore, with_details: bool = False
) -> None:
    """The store's labels are left behind. So are its identifying columns, unless `with_details`."""
    save_encoder(frozen, folder / ENCODER)
    prompt.save(folder / PROMPT)
    (folder / GRAPH).mkdir()
    for pattern in (*GRAPH_FILES, "ids.*") if with_details else GRAPH_FILES:
        for path in store.path.glob(pattern):
            shutil.copyfile(path, folder / GRAPH / path.name)
    if (store.path / PREPARATION).is_dir():  # for the features of new nodes
        shutil.copytree(store.path / PREPARATION, folder / GRAPH / PREPARATION)
    if not with_details:
        ids = InstanceIds(store)
        chunks = ([ids.take(part)] for part in row_chunks(len(ids), 16))
        save_ids(folder / GRAPH, [], chunks, has_id_codes(store.path))
    record_checksums(folder / GRAPH)


def load_bundle(folder: Path) -> tuple[FrozenEncoder, FittedPrompt, GraphStore]:
    frozen, prompt = load_encoder(folder / ENCODER), load_prompt(folder / PROMPT)
    frozen.check_tuned_on(prompt.encoder_key, folder / PROMPT)
    return frozen, prompt, GraphStore(folder / GRAPH)
