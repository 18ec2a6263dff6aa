"""Applies a preparation: from the node table and the feature file to the store's rows, in chunks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.store import suits_sparse
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.blocks import Block, Categories, GivenMatrix, Matrix, Numbers, Text
from pgcl_dist.tables.features.feature_files import Features, MapFeatures, MatrixFeatures
from pgcl_dist.tables.features.fitting import fit_columns, number_matrix
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.features.roles import (
    CATEGORY,
    IDENTIFYING,
    NUMBER,
    TEXT,
    Roles,
    find_details,
    key_roles,
)
from pgcl_dist.tables.features.survey import settle_notations, survey_columns
from pgcl_dist.tables.nodes import NodeColumns, Nodes
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.report import Report


def fit_blocks(
    nodes: Nodes, roles: Roles, features: Features | None, options: ImportOptions
) -> tuple[list[Block], bool]:
    """The blocks, and whether their rows are best stored sparse."""
    fitted = [] if nodes.table is None else fit_columns(nodes.table, roles, nodes.count, options)
    if features is not None:
        fitted.append(features.fit(is_alone=not fitted))
    width = sum(item.block.width for item in fitted)
    if width > MAX_FEATURES:
        raise PGCLError(
            f"The tables make {width:,} features; the limit is {MAX_FEATURES:,}. "
            "Leave columns out with --ignore, or lower --text-features."
        )
    non_zeros = sum(item.non_zeros for item in fitted)
    return [item.block for item in fitted], bool(width and suits_sparse(width, non_zeros / width))


def prepared_columns(preparation: Preparation) -> dict[str, str]:
    """The title of each column that the preparation reads, and its kind."""
    kinds: dict[str, str] = {}
    for block in preparation.blocks:
        if isinstance(block, Numbers):
            kinds |= dict.fromkeys(block.columns, NUMBER)
        elif isinstance(block, Categories | Text):
            kinds[block.column] = TEXT if isinstance(block, Text) else CATEGORY
    return kinds


def prepared_roles(table: Table, preparation: Preparation) -> dict[int, str]:
    roles = {}
    for title, kind in prepared_columns(preparation).items():
        column = table.titled(title)
        if column is None:
            raise PGCLError(
                f"{table.name} has no column {shown(title)}, which the preparation reads as {kind}."
                f"{did_you_mean(title, table.columns)} Add it, even if empty."
            )
        roles[column] = kind
    return roles


def roles_like(table: Table, keys: NodeColumns, preparation: Preparation, options: ImportOptions) -> Roles:
    details = [column for title in preparation.details if (column := table.titled(title)) is not None]
    roles = Roles(dict.fromkeys(range(len(table.columns)), "left out: not in the preparation"))
    roles.of |= dict.fromkeys(details, IDENTIFYING) | prepared_roles(table, preparation) | key_roles(keys)
    # The same numbers may be written another way this time.
    roles.notations = settle_notations(
        table, survey_columns(table, roles.columns(NUMBER)), options.decimal, ""
    )
    roles.details = find_details(table, keys, options, details)
    return roles


def check_inputs_fit(preparation: Preparation, has_node_table: bool, features: Features | None) -> None:
    if (titles := list(prepared_columns(preparation))) and not has_node_table:
        raise PGCLError(f"The preparation reads {shown(titles[0])} from a node table. Give one with --nodes.")
    last = preparation.blocks[-1] if preparation.blocks else None
    descriptions = {"matrix": MatrixFeatures.description, "feature ids": MapFeatures.description}
    wanted = descriptions.get(last.kind) if last else None
    if wanted != (features.description if features else None):
        needed = f"needs {wanted} as" if wanted else "takes no"
        raise PGCLError(f"The preparation {needed} --features.")
    if isinstance(features, MatrixFeatures) and last is not None and features.width != last.width:
        raise PGCLError(f"{features.name} has {features.width} columns, and the preparation {last.width}.")


def feature_chunks(
    preparation: Preparation, nodes: Nodes, roles: Roles, features: Features | None, report: Report
) -> Iterator[Matrix]:
    table, start = nodes.table, 0
    column_of = {title: table.titled(title) for title in prepared_columns(preparation)} if table else {}
    columns = {title: column for title, column in column_of.items() if column is not None}
    # A chunk is as dense as its widest dense block, whatever the store will be.
    dense = (block.width for block in preparation.blocks if isinstance(block, Numbers | GivenMatrix))
    width = max(64, sum(dense) if preparation.is_sparse else preparation.width)
    for num_rows, cells in _node_batches(nodes, list(columns.values()), width):
        parts = []
        for block in preparation.blocks:
            if isinstance(block, Numbers):
                given = number_matrix(cells, roles.notations, [columns[title] for title in block.columns])
            elif isinstance(block, Categories | Text):
                given = cells[columns[block.column]]
            else:
                assert features is not None
                given = features.rows(slice(start, start + num_rows))
            parts.append(block.transform(given, report.counts))
        start += num_rows
        if preparation.is_sparse:
            yield sp.hstack([sp.csr_array(part) for part in parts], format="csr")
        else:
            yield np.hstack([part if isinstance(part, np.ndarray) else part.toarray() for part in parts])


def _node_batches(nodes: Nodes, columns: list[int], width: int) -> Iterator[tuple[int, dict[int, pa.Array]]]:
    if nodes.table is None or not columns:
        yield from ((rows.stop - rows.start, {}) for rows in row_chunks(nodes.count, width))
        return
    order = "JOIN (SELECT ordinal, idx FROM nodes) USING (ordinal) ORDER BY idx" if nodes.is_reordered else ""
    for ordinals, cells in nodes.table.read(columns, "Writing features", order):
        for rows in row_chunks(len(ordinals), width):
            yield rows.stop - rows.start, {column: array[rows] for column, array in cells.items()}
