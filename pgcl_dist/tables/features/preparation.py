"""How tables became features, kept so that later tables get the same columns with the same meaning."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.tables.features.block import Block, ColumnBlock
from pgcl_dist.tables.features.kinds import AnyBlock
from pgcl_dist.tables.features.text import Text
from pgcl_dist.tables.text.model import TextModel

FORMAT, VERSION, MANIFEST = "feature preparation", 1, "preparation.json"

Range = tuple[float, float]


class PreparedEdges(BaseModel):
    """The defaults are how release 0.1 took every edge table."""

    columns: dict[str, str] = {}
    """The title of the source, target and weight column, for those that there were."""
    is_directed: bool = False
    is_weighted: bool = False


class Preparation(BaseModel):
    columns: dict[str, str]
    """The title of the source, target, id, label and graph column, for those that there were."""
    details: list[str]
    is_graph_set: bool
    is_sparse: bool
    blocks: list[Annotated[AnyBlock, Field(discriminator="kind")]]
    """In the order of the store's columns. With none, the features are structural."""
    ranges: list[Range] | None = None
    """The least and the greatest fitted value of each of `measured_columns`. Release 0.1 recorded none."""
    dates: dict[str, str] = {}
    """The notation of each number column that held dates. It settles a later `01/02/2024`."""
    relations: dict[str, PreparedEdges] = {"": PreparedEdges()}
    types: dict[str, "Preparation"] = {}
    """With types, each has its own columns and blocks, and this one has none."""
    text_model: TextModel | None = None
    """It embeds the text columns of all types. The encoder does not read that, so it is no block."""

    @property
    def by_type(self) -> dict[str, "Preparation"]:
        return self.types or {"": self}

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def roles(self) -> dict[str, str]:
        """The title of each column of the node table that becomes features, and its kind."""
        blocks = [block for block in self.blocks if isinstance(block, ColumnBlock)]
        return {title: block.role for block in blocks for title in block.titles}

    @property
    def text_titles(self) -> list[str]:
        return [title for title, role in self.roles.items() if role == Text.role]

    @property
    def measured(self) -> list[tuple[Block, int]]:
        """For each of `measured_columns`, its block and its place in that."""
        return [(block, place) for block in self.blocks if block.is_measured for place in range(block.width)]

    @property
    def measured_columns(self) -> np.ndarray:
        """The store's columns that hold the user's numbers."""
        return np.flatnonzero([block.is_measured for block in self.blocks for _ in range(block.width)])


def save_preparation(preparation: Preparation, store_folder: Path) -> None:
    write_manifest(store_folder / PREPARATION / MANIFEST, FORMAT, VERSION, preparation.model_dump())


def load_preparation(folder: Path) -> Preparation:
    """`folder` is a store, an encoder, or the `preparation` folder of either."""
    path = folder / MANIFEST if (folder / MANIFEST).is_file() else folder / PREPARATION / MANIFEST
    if not path.is_file():
        raise PGCLError(
            f"{folder} holds no feature preparation. --like takes a store that `pgcl import` made, "
            "or an encoder trained on one."
        )
    try:
        return Preparation.model_validate(read_manifest(path, FORMAT, VERSION))
    except ValidationError as error:
        raise PGCLError(f"{path} is damaged: {error.errors()[0]['msg']}") from error


def weighted_columns(store: GraphStore) -> np.ndarray:
    """A mask of the store's columns that already carry IDF weights."""
    mask = np.zeros(store.num_features, bool)
    if (store.path / PREPARATION).is_dir():
        for name, own in load_preparation(store.path).by_type.items():
            flags = [block.has_idf for block in own.blocks]
            mask[store.type_named(name).start :][: own.width] = np.repeat(
                flags, [block.width for block in own.blocks]
            )
    return mask


def check_prepared_alike(preparation: Path | None, store: GraphStore) -> None:
    """Refuses an imported store whose columns mean something else than those that an encoder learned."""
    if preparation is None or not (store.path / PREPARATION).is_dir():
        return
    learned, given = (
        {name: own.blocks for name, own in load_preparation(folder).by_type.items()}
        for folder in (preparation, store.path)
    )
    if learned != given:
        raise PGCLError(
            f"The features of {store.name} were not prepared as the encoder's were. Import its tables again "
            "with `--like ENCODER`, or pre-train an encoder on it."
        )
