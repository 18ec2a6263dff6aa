"""A map from a node's id to the ids of the features that it has."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.ends import unknown_id
from pgcl_dist.tables.features import block
from pgcl_dist.tables.features.block import Block, FeatureFile, FileBlock, Fitted, Matrix
from pgcl_dist.tables.nodes import Nodes, key_of
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.matrix_files import read_json_map
from pgcl_dist.tables.reading.sources import Source, existing_file, is_path, numbered_names
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import as_text


class FeatureMap(FeatureFile):
    description, suffixes = "a map of feature ids", (".json", ".json.gz")

    @staticmethod
    def takes(source: Source) -> bool:
        return isinstance(source, Mapping)

    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None:
        self._starts: list[tuple[int, str]] = []
        entries: list[tuple[Any, Any]] = []
        for source, what in numbered_names("the feature map", sources):
            name = str(source) if is_path(source) else what
            own = (
                read_json_map(existing_file(source), options.encoding) if is_path(source) else source.items()
            )
            if not own:
                raise PGCLError(f"{name} is empty.")
            self._starts.append((len(entries), name))
            entries += own
        self.name = " + ".join(name for _, name in self._starts)
        lists = [self._feature_ids(number, *entry) for number, entry in enumerate(entries)]
        self._lists = pa.array([*lists, []], pa.large_list(pa.large_string()))  # [] is for unlisted nodes
        self._entries = np.empty(0, np.int64)
        ids = pa.array([as_text(node).strip() for node, _ in entries], pa.string())
        self._mapped = database.new_name()
        database.connection.register(self._mapped, pa.table({"id": ids, "entry": np.arange(len(ids))}))
        repeat = database.first(
            f"SELECT min(id), max(entry) FROM {self._mapped} GROUP BY {key_of('id')} "
            "HAVING count(*) > 1 ORDER BY 2"
        )
        if repeat:
            raise PGCLError(f"{self._where(repeat[1])}: the node id {shown(repeat[0])} is repeated.")

    def _where(self, entry: int) -> str:
        start, name = max(source for source in self._starts if source[0] <= entry)
        return f"{name}, entry {entry - start + 1}"

    def _feature_ids(self, entry: int, node: object, listed: Any) -> list[str]:
        items = listed.tolist() if isinstance(listed, np.ndarray) else [] if listed is None else listed
        if not isinstance(items, list | tuple | set) or not all(map(_is_feature_id, items)):
            raise PGCLError(
                f"{self._where(entry)}: {shown(node)} has {shown(listed)}, not a list of feature ids "
                "(whole numbers or text). Give measurements in the node table, or as a .npy matrix."
            )
        return [as_text(item) for item in items]

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        return (
            f"{of_edges} UNION ALL SELECT nullif(id, '') AS id, NULL::VARCHAR AS graph FROM {self._mapped}",
            home,
        )

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        unlisted = len(self._lists) - 1
        self._entries = np.full(nodes.count, unlisted)
        matches = f"{key_of(nodes.spelled('n.id'))} = {key_of(nodes.spelled('m.id'))}"
        sql = f"SELECT idx, entry FROM {nodes.rows} n JOIN {self._mapped} m ON {matches}"
        for batch in nodes.database.batches(sql):
            self._entries[batch["idx"].to_numpy()] = batch["entry"].to_numpy()
        unknown = np.setdiff1d(np.arange(unlisted), self._entries).tolist()
        any_known = len(unknown) < unlisted
        if unknown and not (drop_unknown and any_known):
            node = nodes.database.value(f"SELECT id FROM {self._mapped} WHERE entry = ?", unknown[0])
            raise unknown_id(self._where(unknown[0]), node, nodes.home, any_known)
        counts["unknown_feature_rows"] += len(unknown)
        counts["nodes_without_feature_ids"] += int((self._entries == unlisted).sum())

    def fit(self, is_alone: bool) -> Fitted:
        found = self.rows(slice(None)).flatten()
        names = pc.unique(found)
        if not 0 < len(names) <= MAX_FEATURES:
            raise PGCLError(f"{self.name} has {len(names):,} feature ids; it may have 1 to {MAX_FEATURES:,}.")
        in_order = sorted(names.to_pylist(), key=lambda name: (len(name), name))
        return FeatureIds(names=in_order), len(found) / len(self._entries)

    def rows(self, nodes: slice) -> pa.Array:
        return self._lists.take(self._entries[nodes])


def _is_feature_id(item: object) -> bool:
    return isinstance(item, int | str | np.integer) or (isinstance(item, float) and item.is_integer())


class FeatureIds(FileBlock):
    """Whether a node has each feature id, in rows of length 1."""

    file = FeatureMap

    kind: Literal["feature ids"] = "feature ids"
    names: list[str]

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, lists: pa.Array, counts: Counter[str]) -> Matrix:
        columns = block.look_up(lists.flatten(), self.names)
        counts["unseen_feature_ids"] += int((columns < 0).sum())
        x = block.count_matrix(pc.list_parent_indices(lists).to_numpy(), columns, (len(lists), self.width))
        return block.unit_rows(x.sign())
