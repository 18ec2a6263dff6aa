"""Features that come apart from the node table: a matrix, or a map from a node's id to feature ids."""

import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.tables.ends import unknown_id
from pgcl_dist.tables.features.blocks import FeatureIds, GivenMatrix, Matrix
from pgcl_dist.tables.features.fitting import Fitted
from pgcl_dist.tables.nodes import Nodes, key_of
from pgcl_dist.tables.options import MAX_FEATURES
from pgcl_dist.tables.reading.database import Workspace
from pgcl_dist.tables.reading.sources import Source, existing_file, is_path
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.text_files import open_text
from pgcl_dist.tables.reading.typed import as_text
from pgcl_dist.tables.report import Report

MAX_MAP_CHARACTERS = 500_000_000  # JSON is read whole


class MatrixFeatures:
    """Row `i` belongs to the node table's row `i`; with no node table, to the id `i`."""

    description = "a matrix"

    def __init__(self, name: str, matrix: Any) -> None:
        if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
            raise PGCLError(
                f"{name} must be [nodes, features] numbers, not {list(matrix.shape)} {matrix.dtype}."
            )
        matrix = matrix.reshape(matrix.shape[0], -1)
        if matrix.shape[1] > MAX_FEATURES:
            raise PGCLError(f"{name} has {matrix.shape[1]:,} columns; the limit is {MAX_FEATURES:,}.")
        self.name, self._matrix = name, sp.csr_array(matrix) if sp.issparse(matrix) else matrix
        self.num_rows, self.width = matrix.shape
        self._positions: np.ndarray | None = None

    def align(self, nodes: Nodes, drop_unknown: bool, report: Report) -> None:
        if self.num_rows != nodes.count:
            raise PGCLError(
                f"{self.name} has {self.num_rows:,} rows for the {nodes.count:,} nodes in {nodes.home}. "
                "It needs one row for each, in the same order."
            )
        self._positions = nodes.positions()

    def fit(self, is_alone: bool) -> Fitted:
        non_zeros = squares = 0.0
        for rows in row_chunks(self.num_rows, self.width):
            x = self.rows(rows)
            non_zeros, squares = non_zeros + (x != 0).sum(), squares + (x * x).sum()
        scale = 1.0 if is_alone or not squares else (self.num_rows / squares) ** 0.5
        return Fitted(GivenMatrix(width=self.width, scale=scale), non_zeros / self.num_rows)

    def rows(self, nodes: slice) -> Matrix:
        positions = np.arange(nodes.start, nodes.stop) if self._positions is None else self._positions[nodes]
        x = self._matrix[positions].astype(np.float64)
        if not np.isfinite(x.data if sp.issparse(x) else x).all():
            cells = sp.coo_array(x)
            bad = np.isfinite(cells.data).argmin()
            raise PGCLError(
                f"{self.name}, row {positions[cells.row[bad]] + 1}: column {cells.col[bad] + 1} is "
                f"{cells.data[bad]}. A matrix must hold finite numbers: fill in or drop such values."
            )
        return x


class MapFeatures:
    description = "a map of feature ids"

    def __init__(self, workspace: Workspace, name: str, entries: list[tuple[Any, Any]]) -> None:
        if not entries:
            raise PGCLError(f"{name} is empty.")
        self.name = name
        lists = [self._feature_ids(number, *entry) for number, entry in enumerate(entries, 1)]
        self._lists = pa.array(
            [*lists, []], pa.large_list(pa.large_string())
        )  # the last is for unlisted nodes
        self._entries = np.empty(0, np.int64)
        ids = pa.array([as_text(node).strip() for node, _ in entries], pa.string())
        workspace.connection.register("mapped", pa.table({"id": ids, "entry": np.arange(len(ids))}))
        repeat = workspace.first(
            f"SELECT min(id), max(entry) FROM mapped GROUP BY {key_of('id')} HAVING count(*) > 1 ORDER BY 2"
        )
        if repeat:
            raise PGCLError(f"{name}, entry {repeat[1] + 1}: the node id {shown(repeat[0])} is repeated.")

    def _feature_ids(self, number: int, node: object, listed: Any) -> list[str]:
        items = listed.tolist() if isinstance(listed, np.ndarray) else [] if listed is None else listed
        if not isinstance(items, list | tuple | set) or not all(map(_is_feature_id, items)):
            raise PGCLError(
                f"{self.name}, entry {number}: {shown(node)} has {shown(listed)}, not a list of feature ids "
                "(whole numbers or text). Give measurements in the node table, or as a .npy matrix."
            )
        return [as_text(item) for item in items]

    def mentions(self) -> str:
        return "SELECT nullif(id, '') AS id, NULL::VARCHAR AS graph FROM mapped"

    def align(self, nodes: Nodes, drop_unknown: bool, report: Report) -> None:
        unlisted = len(self._lists) - 1
        self._entries = np.full(nodes.count, unlisted)
        sql = f"SELECT idx, entry FROM nodes JOIN mapped ON {key_of('nodes.id')} = {key_of('mapped.id')}"
        for batch in nodes.workspace.batches(sql):
            self._entries[batch["idx"].to_numpy()] = batch["entry"].to_numpy()
        unknown = np.setdiff1d(np.arange(unlisted), self._entries)
        if len(unknown) and (not drop_unknown or len(unknown) == unlisted):
            node = nodes.workspace.value("SELECT id FROM mapped WHERE entry = ?", int(unknown[0]))
            raise unknown_id(f"{self.name}, entry {unknown[0] + 1}", node, nodes.home)
        report.counts["unknown_feature_rows"] = len(unknown)
        report.counts["nodes_without_feature_ids"] = int((self._entries == unlisted).sum())

    def fit(self, is_alone: bool) -> Fitted:
        found = self.rows(slice(None)).flatten()
        names = pc.unique(found)
        if not 0 < len(names) <= MAX_FEATURES:
            raise PGCLError(f"{self.name} has {len(names):,} feature ids; it may have 1 to {MAX_FEATURES:,}.")
        in_order = sorted(names.to_pylist(), key=lambda name: (len(name), name))
        return Fitted(FeatureIds(names=in_order), len(found) / len(self._entries))

    def rows(self, nodes: slice) -> pa.Array:
        return self._lists.take(self._entries[nodes])


Features = MatrixFeatures | MapFeatures


def _is_feature_id(item: object) -> bool:
    return isinstance(item, int | str | np.integer) or (isinstance(item, float) and item.is_integer())


def open_features(workspace: Workspace, source: Source, encoding: str) -> Features:
    if isinstance(source, Mapping):
        return MapFeatures(workspace, "the feature map", list(source.items()))
    if not is_path(source):
        return MatrixFeatures("the feature matrix", source if sp.issparse(source) else np.asarray(source))
    path = existing_file(source)
    name = path.name.lower()
    if name.endswith(".npy"):
        return MatrixFeatures(str(path), open_array(path))
    if name.endswith(".npz"):
        try:
            return MatrixFeatures(str(path), sp.load_npz(path))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise PGCLError(f"{path} is not a sparse matrix that SciPy saved: {error}") from error
    if not name.endswith((".json", ".json.gz")):
        raise PGCLError(
            f"--features takes a .npy, .npz or .json file. Give a table such as {path} as --nodes."
        )
    with open_text(path, encoding) as file:
        text = file.read(MAX_MAP_CHARACTERS + 1)
    if not text.strip() or len(text) > MAX_MAP_CHARACTERS:
        raise PGCLError(
            f"{path} is "
            + (f"over {MAX_MAP_CHARACTERS:,} characters, the limit." if text.strip() else "empty.")
        )
    try:
        content = json.loads(text, object_pairs_hook=_Entries)
    except json.JSONDecodeError as error:
        near = shown(text[max(0, error.pos - 20) : error.pos + 20])
        raise PGCLError(f"{path}, row {error.lineno}: not JSON near {near}: {error.msg}.") from error
    if not isinstance(content, _Entries):
        raise PGCLError(f'{path} must map each node id to a list of feature ids, as in {{"a": [3, 17]}}.')
    return MapFeatures(workspace, str(path), content)


class _Entries(list[tuple[Any, Any]]):
    """A JSON object as its pairs, so that a repeated key is seen."""
