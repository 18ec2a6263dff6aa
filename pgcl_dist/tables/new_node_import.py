"""The new nodes of one type, whose features the store's own preparation makes."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import PREPARATION
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.features.feature_ids import FeatureIds
from pgcl_dist.tables.features.inputs import open_features
from pgcl_dist.tables.features.numbers import Numbers
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.features.roles import Roles, given_roles, roles_like
from pgcl_dist.tables.joining import Ends
from pgcl_dist.tables.node_import import NodeImport
from pgcl_dist.tables.nodes import NodeColumns, Nodes, key_of, nodes_from_ids
from pgcl_dist.tables.number_ids import find_ids
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.reading.table import Table, shown


@dataclass
class NewNodeImport(NodeImport):
    like: Preparation
    old_ids: InstanceIds = field(kw_only=True)
    """Of this type."""

    def holds(self, cells: list[str]) -> bool:
        return super().holds(cells) or self.knows(cells)

    def knows(self, cells: list[str]) -> bool:
        return super().knows(cells) or bool((self._find_old(pa.array(cells, pa.string())) != UNKNOWN).any())

    def ends(self, edges: Edges, start: int) -> Ends:
        listing = (
            f"{self.nodes.ends(start)} UNION ALL SELECT key, NULL, key, idx, 0 FROM {self._list_old(edges)}"
        )
        return Ends(self.nodes, listing, f"{self.old_ids.store_name} or in {self.nodes.home}", by_graph=False)

    def prepare(self, counts: Counter[str]) -> Preparation:
        if not self.nodes.count:
            return self.like
        if self.file is None and self.nodes.table is None and self.like.blocks:  # no feature map lists them
            self.file = open_features(
                self.database, dict.fromkeys(self.new_ids()["id"].to_pylist()), self.options, self.name
            )
        self.check_inputs()
        return super().prepare(counts)

    def new_ids(self) -> pa.Table:
        """With all the store's identifying columns."""
        nodes, details = self.nodes, self.old_ids.stored_details
        schema = pa.schema([(name, pa.large_string()) for name in ("id", *details)])
        chunks = (pa.table(columns, names=schema.names).cast(schema) for columns in self.id_chunks(details))
        ids = pa.concat_tables([schema.empty_table(), *chunks])
        for row in np.flatnonzero(find_ids(self.old_ids, ids["id"]) != UNKNOWN)[:1].tolist():
            where = nodes.home
            if nodes.table is not None:
                where = nodes.table.where(
                    self.database.value(f"SELECT ordinal FROM {nodes.rows} WHERE idx = ?", row)
                )
            raise PGCLError(
                f"{where}: the id {shown(ids['id'][row].as_py())} exists already in "
                f"{self.old_ids.store_name}. Leave it out; to change a node, "
                "import the whole graph again with --like."
            )
        return ids

    def _nodes_without_table(self, edges: Edges) -> Nodes:
        blocks, store = self.like.blocks, self.old_ids.store
        # An edge brings a node along only if the store has no other word on which nodes there are.
        brings_nodes = not blocks or ("id" not in self.like.columns and isinstance(blocks[-1], FeatureIds))
        is_new = (
            f"{key_of('id')} NOT IN (SELECT key FROM {self._list_old(edges)})" if brings_nodes else "false"
        )
        mentions = f"SELECT * FROM ({edges.mentions()}) WHERE {is_new}"
        home = "the new nodes, of which none were given with their features"
        if self.file is not None:
            mentions, home = self.file.mentions(
                mentions, self.file.name, store.type_named(self.name).num_nodes
            )
        with edges.table.reading():
            return nodes_from_ids(self.database, mentions, home, is_set=False)

    def _roles(self, table: Table, keys: NodeColumns, given: dict[int, str]) -> Roles:
        if self.like.blocks and self.file is None and not (self.old_ids.store.path / PREPARATION).is_dir():
            self.like = self.like.model_copy(update={"blocks": [self._plain_numbers(table, keys, given)]})
            given |= given_roles(table, {}, replace(self.options, ignore=()), self.like)
        return roles_like(table, keys, given, self.like, self.options)

    def _plain_numbers(self, table: Table, keys: NodeColumns, given: dict[int, str]) -> Numbers:
        """A store that was not imported takes the table's other columns as they are."""
        taken, width = {*given, *vars(keys).values(), *table.added_columns}, self.like.width
        titles = [table.title(column) for column in table.used_columns if column not in taken]
        if len(titles) != width:
            raise PGCLError(
                f"{self.old_ids.store_name} has {width:,} features, and {table.name} has "
                f"{len(titles):,} columns beside its id. Give a column for each feature, in their order, "
                "or a matrix as --features."
            )
        return Numbers(columns=titles, is_log=[False] * width, shift=[0.0] * width, scale=[1.0] * width)

    def _list_old(self, edges: Edges) -> str:
        """SQL for the store's nodes that the edges name."""
        sql = f"SELECT DISTINCT {key_of('id')} FROM ({edges.mentions()}) WHERE id IS NOT NULL"
        keys = pa.chunked_array([batch[0] for batch in edges.table.batches(sql)], pa.string())
        rows, name = self._find_old(keys.combine_chunks()), self.database.new_name()
        self.database.connection.register(name, pa.table({"key": keys, "idx": rows}).filter(rows != UNKNOWN))
        return name

    def _find_old(self, ids: pa.Array) -> np.ndarray:
        # Pairs that we wrote as CSV have an apostrophe before any id that starts like a formula.
        given, unescaped = find_ids(self.old_ids, pa.concat_arrays([ids, unescape(ids)])).reshape(2, -1)
        return np.asarray(np.where(given == UNKNOWN, unescaped, given))
