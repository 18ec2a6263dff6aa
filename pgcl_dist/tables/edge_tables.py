"""The edge tables of one relation: their ends, weights, times, other columns and direction."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.events import Columns
from pgcl_dist.graph.relations import Relation
from pgcl_dist.tables.edges import RENAME_ENDS, Edges, find_ends
from pgcl_dist.tables.features.survey import decimal_of, settle_notations, survey_columns
from pgcl_dist.tables.named_columns import VECTOR_ITEM, options_for
from pgcl_dist.tables.node_columns import CATEGORY, NUMBER, TAGS, TEXT, Roles
from pgcl_dist.tables.options import KIND_OPTIONS, ImportOptions, as_list
from pgcl_dist.tables.raw_columns import OVERWRITTEN, RawColumns, with_weights
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.conventions import drop_totals_row, holds_directions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source, each_source, is_path, numbered_names, open_table
from pgcl_dist.tables.reading.table import OptionError, Table, shown
from pgcl_dist.tables.schema import LEFT_OUT, EdgeSchema, NodeSchema, column_as_before
from pgcl_dist.tables.shapes.id_lists import IdLists
from pgcl_dist.tables.time_columns import (
    TimeColumn,
    TimeError,
    check_may_lack_time,
    find_time,
    named_by_title,
)

KnowsIds = Callable[[list[str]], bool]
"""Whether any of these is the id of a node."""


@dataclass
class EdgeTables:
    """The options say which column is what, then the schema, then the file. The rest goes by the names.

    A `schema` is one that the user gave or, if `is_fitted`, that of an earlier import. A later table may
    call its ends otherwise, but must have weights if that import had.
    """

    database: ScratchDatabase
    options: ImportOptions
    relation: Relation
    source: Source
    schema: EdgeSchema | None = None
    is_fitted: bool = False
    has_node_table: bool = False
    may_be_set: bool = True
    tables: list[Edges] = field(init=False)
    raw: list[RawColumns] = field(init=False)
    """For each of `tables`."""
    time_problems: list[TimeError] = field(init=False, default_factory=list)
    _kinds: dict[str, str] = field(init=False, default_factory=dict)
    _decimal: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        what = " ".join(filter(None, ("the", self.relation.title, "edge table")))
        self.sources = numbered_names(what, each_source(self.source, text_is_path=True))
        self.tables = [_without_totals(self._open(*each)) for each in self.sources]
        self.raw = [RawColumns() for _ in self.tables]
        if self.schema is not None and not self.is_fitted:
            self._check_listed(self.schema)

    def reopen(self, holds_id: KnowsIds) -> bool:
        """Known ids tell a header from an edge. Returns whether that changed any table."""
        before = [edges.table.sample for edges in self.tables]
        for position, each in enumerate(self.sources):
            if self.tables[position].table.separator:
                reopened = self._open(*each, holds_id)
                if reopened.table.sample != before[position]:
                    self.tables[position] = _without_totals(reopened)
        return before != [edges.table.sample for edges in self.tables]

    def split_lists(self, knows_source: KnowsIds, knows_target: KnowsIds) -> bool:
        """Gives each id of a cell that lists several its own row. Returns whether that changed any table."""
        before, is_one_type = list(self.tables), self.relation.source == self.relation.target
        separator = " " if self.options.list_separator == "space" else self.options.list_separator
        for position, edges in enumerate(before):
            edges = IdLists(edges, edges.target, edges.source, is_one_type, knows_target).split(separator)
            edges = IdLists(edges, edges.source, edges.target, is_one_type, knows_source).split(separator)
            self.tables[position] = edges
        return before != self.tables

    def check_have_rows(self) -> None:
        for (source, _), edges in zip(self.sources, self.tables, strict=True):
            if is_path(source):
                edges.table.check_has_rows()

    def settle_weights(self, is_set: bool) -> None:
        """Finds how the weights are written. A column that is only named like weights is left out."""
        options, schema = self.options, self.schema or EdgeSchema()
        if is_set and (options.weight_column is not None or options.directed):
            raise PGCLError(
                "A set of graphs keeps neither direction nor weights. "
                "Leave out --directed and --weight-column."
            )
        marks = set[str | None]()
        for position, edges in enumerate(self.tables):
            if edges.weight is None:
                if self.is_fitted and schema.weight and edges.table.sample and not options.no_weights:
                    raise self._lacking_weights(edges.table, schema.weight)
                continue
            surveys = survey_columns(edges.table, [edges.weight])
            survey, is_named = surveys[edges.weight], schema.weight or self._option("weight", edges.table)
            if is_set or not (is_named or (survey.is_mostly_numbers and survey.best_notation != values.DATE)):
                self.tables[position] = replace(edges, weight=None)
                continue
            remedy = ", or pass --no-weights" * options.is_import
            notations = settle_notations(
                edges.table, surveys, options, schema.decimal, self.is_fitted, remedy
            )
            self.tables[position] = replace(edges, notation=notations[edges.weight])
            marks.add(decimal_of(surveys, notations) or options.decimal or schema.decimal)
        self._decimal = marks.pop() if len(marks := marks - {None}) == 1 else None

    def settle_columns(self, is_addition: bool) -> None:
        """Finds each table's time, and the kinds of its other columns. The first to have one decides."""
        schema, options = self.schema, self.options
        self._kinds = dict(schema.columns) if schema else {}
        for position, edges in enumerate(self.tables):
            table, time = edges.table, None
            taken: dict[int | None, str] = {table.relation_column: "relation"}
            taken.update(edges.roles().items())
            try:
                time = find_time(table, options, schema, self.is_fitted, None, taken)
            except TimeError as problem:
                self.time_problems.append(problem)
                taken[problem.column] = "left out: times that could not be read"
            taken |= {} if time is None else {time.column: "time"}
            self.raw[position] = self._raw_columns(table, time, taken)
        title = self._time.table.title(self._time.column) if self._time else schema and schema.time
        lacking = [edges.table for edges, raw in zip(self.tables, self.raw, strict=True) if raw.time is None]
        if title and options.is_import and not self.time_problems:
            check_may_lack_time(lacking, title, options, self.is_fitted and not (is_addition or self._time))

    def _raw_columns(self, table: Table, time: TimeColumn | None, taken: dict[int | None, str]) -> RawColumns:
        options, is_first = self.options, self.schema is None
        named = {name: named_by_title(table, getattr(options, name)) for name in (*KIND_OPTIONS, "ignore")}
        titles = {
            column: title
            for title in self._kinds
            if (column := table.titled(title)) is not None and column not in [*taken, *named["ignore"]]
        }
        schema = NodeSchema.model_validate(
            {"columns": {title: self._kinds[title] for title in titles.values()}}
            | {"decimal": self.schema and self.schema.decimal}
        )
        own: dict[str, Any] = {name: [str(c + 1) for c in named[name] if c not in taken] for name in named}
        shared = "decimal", "date_order", "option_prefix", "infers_unlisted"
        own |= {name: getattr(options, name) for name in shared}
        infers = is_first or options.infers_unlisted
        roles = Roles(table, ImportOptions(**own), schema, self.is_fitted, is_schema_partial=is_first)
        roles.of |= {column: role for column, role in taken.items() if column is not None}
        roles.of |= {column: "left out" for column in roles.free if _is_no_column_of_events(table, column)}
        roles.find_kinds(None)
        roles.of |= dict.fromkeys(roles.columns(TEXT, TAGS), "left out: free text or lists")
        for column in (column for column in roles.of if column not in taken and column not in titles):
            if roles.of[column] in (NUMBER, CATEGORY) or not VECTOR_ITEM.fullmatch(table.columns[column]):
                self._kinds.setdefault(table.title(column), roles.kind(column))
        self._kinds |= {title: roles.kind(column) for column, title in titles.items() if infers}
        self._decimal = self._decimal or (roles.decimal if roles.columns(NUMBER) else None)
        return RawColumns(roles, time, titles)

    def guard_the_past(self) -> None:
        """Once the graph is known to have times."""
        for raw in self.raw if self.schema is None else ():
            raw.check_time_is_chosen(is_of_edges=True)
        left_out = [title for raw in self.raw for title in raw.leave_out_overwritten()]
        self._kinds |= dict.fromkeys(left_out, "ignored")
        for raw in self.raw:  # a later table took its kinds from the first
            if raw.roles is not None:
                raw.roles.of |= {c: OVERWRITTEN for c, title in raw.titles.items() if title in left_out}

    @property
    def _time(self) -> TimeColumn | None:
        return next((raw.time for raw in self.raw if raw.time), None)

    @property
    def weight_title(self) -> str | None:
        """As the store's events have it."""
        return self.to_schema().weight if self.has_weights else None

    def layout(self) -> Columns:
        """No rows, with every column of its events. A table may lack some."""
        numbers = [title for title, kind in self._kinds.items() if kind.split()[0] in (NUMBER, "date")]
        categories: dict[str, list[str]] = {t: [] for t, kind in self._kinds.items() if kind == CATEGORY}
        dates = {title for raw in self.raw for title in raw.dates}
        blocks = np.zeros((0, len(numbers)), np.float32), np.zeros((0, len(categories)), np.int32)
        columns = Columns(*blocks, numbers, categories, [title for title in numbers if title in dates])
        return columns if (title := self.weight_title) is None else with_weights(columns, title, np.zeros(0))

    @property
    def named_types(self) -> tuple[str, str]:
        """Those of the two ends. They are empty if nobody has said what the ends are."""
        types = self.relation.source, self.relation.target
        return ("", "") if set(types) == {names.USUAL_TYPE} else types

    @property
    def has_weights(self) -> bool:
        return any(edges.weight is not None for edges in self.tables)

    @property
    def as_known(self) -> Relation:
        """With what the options, the schema or the files say of its direction and weights, if anything."""
        options, schema = self.options, self.schema or EdgeSchema()
        stated = {edges.table.is_directed for edges in self.tables}
        is_directed = options.directed if options.directed or options.undirected else schema.directed
        if is_directed is None and len(stated) == 1:
            is_directed = stated.pop()
        counts_repeats = False if options.no_weights or schema.count_repeats is False else None
        return replace(self.relation, is_directed=is_directed, is_weighted=self.has_weights or counts_repeats)

    def to_schema(self) -> EdgeSchema:
        """The columns, as the first table that has each calls it. `EdgeSchema.as_written` adds the rest."""
        columns: dict[str, str] = {}
        for edges in self.tables[::-1]:
            own = edges.columns | {"relation_column": edges.table.relation_column}
            columns |= {role: edges.table.title(column) for role, column in own.items() if column is not None}
        count_repeats = None if self.has_weights or self.schema is None else self.schema.count_repeats
        settled = {
            "decimal": self._decimal,
            "count_repeats": False if self.options.no_weights else count_repeats,
        }
        if (time := self._time) is not None:
            columns |= {"time": time.table.title(time.column), "time_format": time.format}
        content = {"relation": self.relation.title, "columns": self._kinds}
        return EdgeSchema.model_validate(content | columns | settled)

    def _open(self, source: Source, what: str, holds_id: KnowsIds | None = None) -> Edges:
        options, types = self.options, self.named_types
        hints = options.edge_hints(self.relation)
        table = open_table(self.database, source, what, replace(hints, holds_id=holds_id or hints.holds_id))
        ignored = [table.titled(name) for item in as_list(options.ignore) for name in item.split(",")]
        ignored += [column for column, role in table.stated.items() if role == "ignore"]
        graph, weight = self._graph(table, ignored), self._weight(table, ignored)
        listed = [self._listed(role, table) for role in ("source", "target")]
        if self.is_fitted and None in listed:  # one name alone may mean something else now
            listed = [None, None]
        named = [
            self._option(role, table) or own for role, own in zip(("source", "target"), listed, strict=True)
        ]
        taken = [graph, weight, table.relation_column]
        ends = find_ends(table, named[0], named[1], taken + self._usual_times(table, taken), types)
        for end in ends if named == [None, None] else ():
            if names.plain(table.columns[end]) in names.WEIGHT - set(types):
                raise OptionError(
                    f"{table.name} has only {table.listing()}, and needs both ends of "
                    f"{self.relation.title or 'each edge'}.",
                    f"If {table.listing([end])} is one, "
                    "name the two with --source-column and --target-column.",
                    RENAME_ENDS,
                )
        rest = [c for c in table.used_columns if c not in (*ends, graph, table.relation_column)]
        if (
            weight is None
            and self.schema
            and self.schema.weight
            and len(rest) == 1
            and not any(table.columns)
        ):
            weight = rest[0]  # with no names to go by
        return Edges(table, *ends, graph, None if options.no_weights or weight in ends else weight)

    def _usual_times(self, table: Table, taken: list[int | None]) -> list[int | None]:
        """The columns that are no end because they are named like times, if two others are left."""
        usual = set(names.TIME) - set(map(names.plain, self.named_types))
        times = {column for column in table.used_columns if names.plain(table.columns[column]) in usual}
        times |= set(named_by_title(table, self.options.time_column))
        return list(times) if len(set(table.used_columns) - times - set(taken)) > 1 else []

    def _option(self, role: str, table: Table) -> str | None:
        """The column that the options name for this role."""
        options = options_for(table, self.options) if self.relation.title else self.options
        return getattr(options, f"{role}_column")

    def _listed(self, role: str, table: Table) -> str | None:
        """The column that the schema names for this role, if the table has it."""
        if (title := getattr(self.schema, role, None)) is None:
            return None
        column = column_as_before(table, title) if self.is_fitted else table.titled(title)
        return None if column is None or column == table.relation_column else table.title(column)

    def _graph(self, table: Table, ignored: list[int | None]) -> int | None:
        given, listed = self._option("graph", table), self._listed("graph", table)
        if given is not None and not self.has_node_table:
            return table.named(given, "--graph-column")
        if listed is not None or (self.schema and not self.is_fitted):
            return None if listed is None else table.titled(listed)
        if len(table.used_columns) < 3 or not (self.may_be_set or given):
            return None
        # With a node table, the option names its column; the edges may have one of the same name.
        if given is not None and table.has_header and (column := table.titled(str(given))) is not None:
            return column
        return table.find_by_names(names.GRAPH, "graph", "Name it with --graph-column.", ignored)

    def _weight(self, table: Table, ignored: list[int | None]) -> int | None:
        if (given := self._option("weight", table) or self._listed("weight", table)) is not None:
            return table.named(given, "--weight-column")
        schema = self.schema
        had_none = schema and not schema.weight and (schema.count_repeats is False or not self.is_fitted)
        if had_none or len(table.used_columns) < 3:
            return None
        stated = [
            column for column, role in table.stated.items() if role == "weight" and column not in ignored
        ]
        return (
            stated[0]
            if stated
            else table.find_by_names(names.WEIGHT, "weight", "Name it with --weight-column.", ignored)
        )

    def _check_listed(self, schema: EdgeSchema) -> None:
        tables = [edges.table for edges in self.tables]
        listed = [(role, getattr(schema, role)) for role in ("source", "target", "weight", "graph")]
        listed += [("relation_column", schema.relation_column)]
        listed += [(kind, title) for title, kind in schema.columns.items() if kind not in LEFT_OUT]
        for role, title in listed:
            option = getattr(self.options, f"{role.removesuffix('_column')}_column", None)
            is_waived = option is not None or (role == "weight" and self.options.no_weights)
            if title and not is_waived and all(table.titled(title) is None for table in tables):
                raise PGCLError(
                    f"{tables[0].name} has no column {shown(title)}, which the schema reads as {role}."
                    f"{did_you_mean(title, tables[0].columns)} Add it, or change the schema."
                )

    def _lacking_weights(self, table: Table, title: str) -> PGCLError:
        options = ", name theirs with --weight-column, or pass --no-weights" * self.options.is_import
        return PGCLError(
            f"{table.name} has no column {shown(title)}, which holds the weights of the graph's edges."
            f"{did_you_mean(title, table.columns)} Give these edges that column{options}."
        )


def _is_no_column_of_events(table: Table, column: int) -> bool:
    """A weight that is not used, a vector, or what the file says of itself."""
    title = table.columns[column]
    is_about_file = column in table.stated or holds_directions(table, column)
    return bool(is_about_file or names.plain(title) in names.WEIGHT or VECTOR_ITEM.fullmatch(title))


def _without_totals(edges: Edges) -> Edges:
    """A row with both ends is an edge, unless all other ids are numbers, which it has added up."""

    def is_edge(ids: list[str]) -> bool:
        return all(ids) and not all(node.isdecimal() or node in ids for node in edges.sample_ids())

    drop_totals_row(edges.table, [edges.source, edges.target], is_edge)
    return edges
