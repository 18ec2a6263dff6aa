"""The nodes of one type: from their tables and feature files, or from the edges that name them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import ALWAYS
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, detail_name
from pgcl_dist.graph.labels import Labels
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.features.block import FileBlock
from pgcl_dist.tables.features.columns import Numbers, Text
from pgcl_dist.tables.features.files import FeatureIds, open_features
from pgcl_dist.tables.features.preparation import FeatureInputs, FittedFeatures, kept_table_name
from pgcl_dist.tables.features.vector_cells import with_vector_columns
from pgcl_dist.tables.ids import MISSING_IDS, find_ids, is_row_counter, key_of, rounded_ids
from pgcl_dist.tables.joining import Ends
from pgcl_dist.tables.named_columns import VECTOR_ITEM, options_for
from pgcl_dist.tables.node_columns import FEATURES, KEYS, NUMBER, TEXT, Roles
from pgcl_dist.tables.nodes import Nodes, nodes_from_ids, nodes_from_table
from pgcl_dist.tables.options import KIND_OPTIONS, ImportOptions, as_list
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.raw_columns import RawColumns
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.conventions import drop_totals_row
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import stack_alike
from pgcl_dist.tables.reading.sources import Source, each_source, numbered_names, open_table
from pgcl_dist.tables.reading.table import MAX_BATCH_ROWS, OptionError, Table, shown
from pgcl_dist.tables.schema import NodeSchema, preparation_folder
from pgcl_dist.tables.time_columns import TimeError, check_may_lack_time, find_time


@dataclass
class NodeTables:
    """Call `open`, then `prepare`.

    With `fitted`, those features are made again. With `old_ids`, the nodes are new ones for that store.
    """

    database: ScratchDatabase
    options: ImportOptions
    name: str
    source: Source
    feature_source: Source
    schema: NodeSchema | None
    fitted: FittedFeatures | None
    old_ids: InstanceIds | None
    may_be_set: bool
    classes: Sequence[str]
    """Of the earlier store, if there is one."""
    other_ids: Mapping[str, str]
    """The plain titles of the other types' ids in the earlier import, each with its type."""
    nodes: Nodes = field(init=False)
    roles: Roles | None = field(init=False, default=None)
    labels: Labels | None = field(init=False, default=None)
    raw: RawColumns = field(init=False, default_factory=RawColumns)
    time_problem: TimeError | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.file = open_features(self.database, self.feature_source, self.options, self.name)
        if self.old_ids is None:  # or else there may be no new node
            self._check_inputs()

    def open(self, edges: Edges) -> None:
        """Reads the nodes and their columns' roles. `edges` are all that name this type, and no other."""
        self.nodes = self._nodes_of_edges(edges) if self.source is None else self._nodes_of_table(edges)

    def prepare(self, counts: Counter[str]) -> FittedFeatures:
        """The features that were fitted before, or else those fitted to these nodes."""
        if self.fitted is not None and self.old_ids is not None:
            if not self.nodes.count:
                return self.fitted
            self._check_new(self.old_ids)
            if self.file is None and self.source is None and self.fitted.blocks:  # no feature map lists them
                ids = [node for chunk, *_ in self.nodes.instance_ids() for node in chunk.to_pylist()]
                self.file = open_features(self.database, dict.fromkeys(ids), self.options, self.name)
            self._check_inputs()
        if self.file is not None:
            before = self.fitted.blocks[-1] if self.fitted else None
            self.file.align(self.nodes, self.options.drop_unknown, counts, before)
        return self.fitted or self.inputs.fit(self.options, keeps_values=self._has_times)

    def to_schema(self) -> NodeSchema:
        schema = self.roles.to_schema(self.name) if self.roles else NodeSchema(type=self.name)
        if (time := self.raw.time) is None:
            return schema
        return schema.model_copy(update={"time": time.table.title(time.column), "time_format": time.format})

    def settle_time(self) -> None:
        """Finds the column of times, in a single graph."""
        if (roles := self.roles) is None:
            return
        table, schema, is_later, time = roles.table, self.schema, self.fitted is not None, None
        try:
            time = find_time(table, self.options, schema, is_later, self.name, roles.columns(*KEYS))
        except TimeError as problem:
            self.time_problem = problem
        if time is None and schema and schema.time and self.options.is_import:
            check_may_lack_time([table], schema.time, self.options, is_later and self.old_ids is None)
        titles = {table.titled(title): title for title in (schema.columns if schema and is_later else ())}
        self.raw = RawColumns(roles, time, {c: title for c, title in titles.items() if c is not None})

    def guard_the_past(self) -> None:
        """Once the graph is known to have times."""
        if self.schema is None:
            self.raw.check_time_is_chosen(is_of_edges=False)
        self.raw.leave_out_overwritten()

    @property
    def is_dated_by_edges(self) -> bool:
        """Whether an edge may be all that names a node."""
        return self.source is None

    def times(self, counts: Counter[str]) -> np.ndarray:
        """As `EventContent` takes them."""
        raw, count = self.raw, self.nodes.count
        if self.is_dated_by_edges:
            is_listed = np.zeros(count, bool) if self.file is None or not count else self.file.is_listed()
            return np.where(is_listed, ALWAYS, np.inf)
        if raw.time is None:
            has_times = self.schema is not None and self.schema.time is not None
            return np.full(count, raw.no_time if has_times else ALWAYS)
        batches = raw.time.table.read([raw.time.column], "Reading the times")
        return np.concatenate([raw.times(cells, len(ordinals), counts) for ordinals, cells in batches])

    def kept_tables(self, number: int, fitted: FittedFeatures) -> dict[str, Iterator[pa.RecordBatch]]:
        """That of the type with this `number`, under its file's name, if a snapshot will need it."""
        if self.roles is None or not (self._has_times or self.old_ids is not None):
            return {}
        roles, options = self.roles, self.options
        titles = {c: self.raw.titles.get(c, roles.table.title(c)) for c in roles.columns(*FEATURES)}
        for block in fitted.blocks:
            if isinstance(block, Text) and block.words is None:
                options = replace(options, text_method="hashing", text_features=block.width)
        return {kept_table_name(number, bool(roles.columns(TEXT))): self.inputs.kept_table(titles, options)}

    @property
    def _has_times(self) -> bool:
        return self.raw.unit is not None and bool(self.raw.time or self.raw.dates)

    @property
    def inputs(self) -> FeatureInputs:
        roles = self.roles
        return FeatureInputs(
            self.nodes, roles.of if roles else {}, roles.notations if roles else {}, self.file
        )

    def node_type(self, fitted: FittedFeatures) -> NodeType:
        has_table, has_labels = self.source is not None or self.file is not None, self.labels is not None
        return NodeType(
            self.name,
            self.nodes.count,
            fitted.width,
            fitted.is_sparse,
            has_table=has_table,
            has_labels=has_labels,
        )

    def holds(self, cells: list[str]) -> bool:
        """Whether any of these is the id of a node."""
        return self.nodes.holds(cells) or self._holds_old(cells)

    def knows(self, cells: list[str]) -> bool:
        """As `holds`, but not by the word of the edges alone."""
        return (self.source is not None and self.nodes.holds(cells)) or self._holds_old(cells)

    def ends(self, edges: Edges, start: int) -> Ends:
        """The nodes that `edges` may name, if the first of these becomes the store's node `start`."""
        listing, home = self.nodes.ends(start), self.nodes.home
        if self.old_ids is not None:
            listing += f" UNION ALL SELECT key, NULL, key, idx, 0 FROM {self._list_old(edges)}"
            home = f"{self.old_ids.store_name} or in {home}"
        return Ends(self.nodes, listing, home, edges.graph is not None)

    @property
    def detail_names(self) -> list[str]:
        """Of the shown columns, as the store has them. None may be mistaken for one that we write."""
        titles = list(map(self.roles.table.title, self.roles.shown)) if self.roles else []
        titles = [f"own {t}" if names.plain(t) in ("id", "label", "confidence") else t for t in titles]
        return [detail_name(self.name, title) for title in titles]

    def id_chunks(self, all_details: list[str]) -> Iterator[list[pa.Array]]:
        """The ids, and then a column for each of `all_details`, which is empty unless it is this type's."""
        chunks = self.nodes.instance_ids()
        if self.roles and self.roles.shown:
            table = self.roles.table
            cells = ", ".join(map(table.text, [*self.roles.columns("id"), *self.roles.shown]))
            chunks = (batch.columns for batch in table.batches(f"SELECT {cells} FROM {table.rows}", 1 << 16))
        for ids, *details in chunks:
            own = dict(zip(self.detail_names, details, strict=True))
            yield [ids, *(own.get(name, pa.nulls(len(ids), pa.string())) for name in all_details)]

    def texts(self, titles: list[str]) -> Iterator[list[str]]:
        """For a text model: each node's cells in these columns, a line each."""
        table = self.nodes.table
        if table is None or not titles:
            yield from ([""] * (part.stop - part.start) for part in row_chunks(self.nodes.count, 64))
            return
        columns = [column for title in titles if (column := table.titled(title)) is not None]
        cells = ", ".join(f"nullif({table.text(column)}, '{values.NULL}')" for column in columns)
        for batch in table.batches(f"SELECT concat_ws(chr(10), {cells}) FROM {table.rows}", MAX_BATCH_ROWS):
            yield batch[0].to_pylist()

    def _check_inputs(self) -> None:
        subject, flag = f"The schema of {self.name}" if self.name else "The schema", self.options.flag
        titles = list(self.fitted.roles) if self.fitted else [self.schema.id] if self.schema else []
        if any(titles) and self.source is None:
            raise PGCLError(
                f"{subject} reads {shown(titles[0])} from a node table. Give one with {flag('nodes')}."
            )
        if self.fitted is None:
            return
        wanted = next((block.file for block in self.fitted.blocks if isinstance(block, FileBlock)), None)
        if wanted is not (self.file and type(self.file)):
            needed = f"needs {wanted.description} as" if wanted else "takes no"
            raise PGCLError(f"{subject} {needed} {flag('features')}.")

    def _nodes_of_edges(self, edges: Edges) -> Nodes:
        is_set, mentions, home, first = edges.graph is not None, edges.mentions(), edges.table.name, 0
        if is_set and self.file is not None:
            raise PGCLError("A set of graphs with --features needs a node table too, to match rows to nodes.")
        if self.old_ids is not None:
            is_new = f"{key_of('id')} NOT IN (SELECT key FROM {self._list_old(edges)})"
            mentions = f"SELECT * FROM ({mentions}) WHERE {is_new if self._edges_bring_nodes else 'false'}"
            home = (
                self.file.name if self.file else "the new nodes, of which none were given with their features"
            )
            first = self.old_ids.store.type_named(self.name).num_nodes
        if self.file is not None:
            mentions, home = self.file.mentions(mentions, home, first)
        # Among whole numbers, NA is how R writes a missing end.
        sample = set(edges.sample_ids()) - MISSING_IDS
        are_numbers = sample and all(re.fullmatch(r"0|-?[1-9]\d*(\.0)?", node) for node in sample)
        with edges.table.reading():
            nodes = nodes_from_ids(self.database, mentions, home, is_set, MISSING_IDS if are_numbers else ())
        if rounded := nodes.first_rounded():
            row = edges.first_mention(rounded)
            raise rounded_ids(edges.table.where(row) if row else nodes.home, rounded)
        return nodes

    def _nodes_of_table(self, edges: Edges) -> Nodes:
        edge_ids = edges.sample_ids()
        table = self._open_table(edge_ids)
        options = options_for(table, self.options) if self.name else self.options
        shared = {name: as_list(getattr(options, name)) for name in ("ignore", *KIND_OPTIONS)}
        own: dict[str, Any] = {name: _not_only_of(edges.table.parts, table, shared[name]) for name in shared}
        options = replace(options, **own)
        roles = self.roles = Roles(table, options, self.schema, self.fitted is not None)
        keys = roles.find_keys(self.name, edge_ids, self.may_be_set, self.other_ids)
        if edges.graph is not None and keys.graph is None:
            raise OptionError(
                f"{edges.table.name} has the graph column {edges.table.listing([edges.graph])} and "
                f"{table.name} has none.",
                "Give each node its graph, or leave the column out with --ignore.",
                "Delete that column.",
            )
        drop_totals_row(table, [keys.id], lambda ids: edges.first_mention(ids[0]) is not None)
        nodes = nodes_from_table(
            table, keys, edges.graph is not None, as_list(options.keep_label), self.classes
        )
        self.labels = None if keys.label is None else nodes.labels(min_classes=1 if self.fitted else 2)
        if self.fitted is not None:
            self._fit_to_table(roles, self.fitted)
        roles.find_kinds(nodes)
        return nodes

    def _open_table(self, edge_ids: Collection[str]) -> Table:
        options, schema = self.options, self.schema or NodeSchema()
        titles = options.id_column, options.label_column, options.graph_column, schema.id, schema.label
        hints = options.hints(options.nodes_header, *titles, *names.of_type(self.name))
        hints = replace(hints, holds_id=lambda cells: any(cell in edge_ids for cell in cells[:1]))
        sources = numbered_names(f"the {self.name or 'node'} table", each_source(self.source))
        # The vectors that were fitted, with their lengths; or those that a user's schema names.
        items = map(VECTOR_ITEM.fullmatch, self.fitted.roles if self.fitted else schema.columns)
        vectors = {title: 0 for title, kind in schema.columns.items() if kind == "vector"}
        vectors |= {item[1]: int(item[2]) * (self.fitted is not None) for item in items if item}
        tables = [open_table(self.database, *each, hints, with_index=True) for each in sources]
        return with_vector_columns(stack_alike(tables), options, vectors if self.schema else None)

    def _fit_to_table(self, roles: Roles, fitted: FittedFeatures) -> None:
        """Checks that the table has the fitted columns. A store that was not imported takes any numbers."""
        table = roles.table
        is_imported = self.old_ids is None or preparation_folder(self.old_ids.store.path) is not None
        if self.old_ids is not None and fitted.blocks and not (self.file or is_imported):
            columns, width = [c for c in roles.free if not is_row_counter(table, c)], fitted.width
            if len(columns) != width:
                raise PGCLError(
                    f"{self.old_ids.store_name} has {counted(width, 'feature')}, and {table.name} has "
                    f"{counted(len(columns), 'column')} beside its id. Give a column for each feature, "
                    f"in their order, or a matrix as {self.options.flag('features')}."
                )
            titles, roles.of = list(map(table.title, columns)), roles.of | dict.fromkeys(columns, NUMBER)
            block = Numbers(columns=titles, is_log=[False] * width, shift=[0.0] * width, scale=[1.0] * width)
            self.fitted = fitted.model_copy(update={"blocks": [block]})
        elif (count := len(roles.columns(NUMBER))) != (width := list(fitted.roles.values()).count(NUMBER)):
            raise PGCLError(
                f"{table.name} has {counted(count, 'number')} in a row, but the first import had {width:,}. "
                "Vectors must keep their length."
            )

    @property
    def _edges_bring_nodes(self) -> bool:
        """A new edge brings its nodes along only if the store has no other word on which nodes there are."""
        blocks, had_table = self.fitted.blocks if self.fitted else [], self.schema and self.schema.id
        return not blocks or (not had_table and isinstance(blocks[-1], FeatureIds))

    def _check_new(self, old_ids: InstanceIds) -> None:
        nodes = self.nodes
        ids = pa.chunked_array([chunk for chunk, *_ in nodes.instance_ids()])
        for row in np.flatnonzero(find_ids(old_ids, ids) != UNKNOWN)[:1].tolist():
            where = nodes.home
            if nodes.table is not None:
                where = nodes.table.where(
                    self.database.value(f"SELECT ordinal FROM {nodes.rows} WHERE idx = ?", row)
                )
            raise PGCLError(
                f"{where}: the id {shown(ids[row].as_py())} exists already in {old_ids.store_name}. "
                "Leave it out; to change a node, import the whole graph again with `pgcl import --like`."
            )

    def _holds_old(self, cells: list[str]) -> bool:
        return self.old_ids is not None and bool(
            (self._find_old(pa.array(cells, pa.string())) != UNKNOWN).any()
        )

    def _list_old(self, edges: Edges) -> str:
        """SQL for the store's nodes that the edges name."""
        sql = f"SELECT {key_of('id')}, max(id) FROM ({edges.mentions()}) WHERE id NOT NULL GROUP BY 1"
        batches = list(edges.table.batches(sql))
        keys, ids = (pa.chunked_array([batch[i] for batch in batches], pa.string()) for i in range(2))
        as_given, as_key = self._find_old(
            pa.concat_arrays([ids.combine_chunks(), keys.combine_chunks()])
        ).reshape(2, -1)
        rows, name = np.where(as_given == UNKNOWN, as_key, as_given), self.database.new_name()
        self.database.connection.register(name, pa.table({"key": keys, "idx": rows}).filter(rows != UNKNOWN))
        return name

    def _find_old(self, ids: pa.Array) -> np.ndarray:
        assert self.old_ids is not None
        # Pairs that we wrote as CSV have an apostrophe before any id that starts like a formula.
        given, unescaped = find_ids(self.old_ids, pa.concat_arrays([ids, unescape(ids)])).reshape(2, -1)
        return np.asarray(np.where(given == UNKNOWN, unescaped, given))


def _not_only_of(edge_tables: list[Table], node_table: Table, ignored: list[str]) -> list[str]:
    """`--ignore` and the options for kinds may name a column of any table."""
    parts = (part for item in ignored for part in ([item] if item in node_table.columns else item.split(",")))
    return [
        part
        for part in parts
        if node_table.titled(part) is not None or all(table.titled(part) is None for table in edge_tables)
    ]
