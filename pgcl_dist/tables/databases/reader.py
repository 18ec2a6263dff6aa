"""A database as the node tables, edge tables and schema that the importer reads."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.node_types import MAX_TYPES
from pgcl_dist.graph.relations import MAX_RELATIONS, Relation
from pgcl_dist.tables.arguments import GraphTables
from pgcl_dist.tables.databases.catalog import Catalog, Declared
from pgcl_dist.tables.databases.inference import infer_tables
from pgcl_dist.tables.databases.key_names import is_id
from pgcl_dist.tables.databases.references import Pointer, Tables
from pgcl_dist.tables.databases.row_times import INHERITED, Inheritance, TimeColumns
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.databases.selection import chosen_tables, ignored_columns
from pgcl_dist.tables.databases.sources import open_catalog
from pgcl_dist.tables.features.vector_cells import holds_vectors
from pgcl_dist.tables.graph_reader import NO_EDGES, GraphReader, ImportContext, Imported
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.report import Report
from pgcl_dist.tables.schema import EdgeSchema, NodeSchema, Schema, TableSchema, type_name

if TYPE_CHECKING:
    from pgcl_dist.ops.rows import RowMapper

OF_FILES = ["id_column", "source_column", "target_column", "relation_column", "graph_column", "edges_format"]
OF_FILES += ["list_separator", "edges_header", "nodes_header"]
Entry = TypeVar("Entry", NodeSchema, EdgeSchema)


@dataclass
class DatabaseReader:
    """The schema's `tables` decide the types, the relations, and their ids. The importer does the rest."""

    database: ScratchDatabase
    options: ImportOptions
    context: ImportContext
    make_mapper: Callable[[], "RowMapper"] | None = None
    given: Schema = field(init=False)
    ignored: dict[str, set[str]] = field(init=False)
    times: TimeColumns = field(init=False)
    tables: Tables = field(init=False)
    notes: list[str] = field(init=False, default_factory=list)
    nodes: dict[str, tuple[Rows, NodeSchema]] = field(init=False, default_factory=dict)
    edges: dict[str, tuple[Rows, EdgeSchema]] = field(init=False, default_factory=dict)

    def read(self, source: str | os.PathLike[str]) -> Imported:
        self.given, self.is_fitted = self.context.schema or Schema(), self.context.preparation is not None
        self._check_options()
        with open_catalog(source, self.database, self.options) as catalog:
            declared = {table.name: table for table in self._wanted(catalog)}
            rows = self._copy(catalog, declared)
        self.ignored = ignored_columns(rows, self.options)
        self.times = TimeColumns(rows, self.ignored, self.options)
        listed = self.given.tables or infer_tables(rows, declared, self.times, self.options, self.notes)
        self.tables = Tables(listed, rows, self.context.old_ids)
        self._check_tables()
        if self.context.old_ids is None:  # or else the importer does, which also looks in the store
            self._check_values()
        self._lay_out()
        imported = self._import()
        self._describe(imported.report)
        return imported

    def _check_options(self) -> None:
        if option := self.options.first_given(*OF_FILES):
            raise PGCLError(
                f"{option} does not apply to --database. To correct its keys, edit the schema that --dry-run "
                "prints, and pass that as --schema."
            )
        if self.is_fitted and not self.given.tables:
            raise PGCLError("With --database, --like and --append need a graph that was imported from one.")
        if self.given.tables and (option := self.options.first_given("tables", "skip_tables")):
            raise PGCLError(f"The schema lists the tables, so leave out {option}.")

    def _wanted(self, catalog: Catalog) -> list[Declared]:
        declared, listed = catalog.declared(), [table.name for table in self.given.tables]
        if not listed:
            return chosen_tables(catalog, declared, self.options)
        known = [table.name for table in declared]
        if (lacking := [name for name in listed if name not in known]) and self.context.old_ids is None:
            raise PGCLError(
                f"There is no table {shown(lacking[0])} in {catalog.name}, and the schema lists it."
                f"{did_you_mean(lacking[0], known)}"
            )
        if others := [table.name for table in declared if table.name not in listed and not table.is_view]:
            self.notes.append(
                f"The schema does not list these tables, so they were left out: {', '.join(others)}."
            )
        return [table for table in declared if table.name in listed]

    def _copy(self, catalog: Catalog, declared: dict[str, Declared]) -> dict[str, Rows]:
        rows = {}
        for name, each in declared.items():
            if (table := catalog.read(each)) is not None and table.sample:
                rows[name] = Rows.of(table).stored()
            elif self.given.tables and self.context.old_ids is None:
                raise PGCLError(
                    f"The table {shown(name)} of {catalog.name} has no rows, and the schema lists it."
                )
        if not rows:
            raise PGCLError(f"None of the wanted tables of {catalog.name} has any rows.")
        if empty := [name for name in declared if name not in rows]:
            self.notes.append(f"These tables have no rows, and were left out: {', '.join(empty)}.")
        return rows

    def _check_tables(self) -> None:
        listed = self.tables.listed
        linked = {name for table in listed for each in table.references for name in (table.name, each.table)}
        for name in sorted(linked):
            self.tables.named(name)
        for table in listed:
            if table.name not in linked:
                raise PGCLError(
                    f"No key joins {table.name} to another table. Add one, or take it off the schema."
                )
            if table.is_relation and len(table.references) != 2:
                raise PGCLError(
                    f"{table.name} cannot be a relation: it has "
                    f"{counted(len(table.references), 'reference')}, not two."
                )
        types = [type_name(table.name) for table in listed if not table.is_relation]
        num_relations = sum(1 if table.is_relation else len(table.references) for table in listed)
        if len(types) > MAX_TYPES or num_relations > MAX_RELATIONS:
            raise PGCLError(
                f"The tables make {len(types)} types and {num_relations} relations; the limits are "
                f"{MAX_TYPES} and {MAX_RELATIONS}. Choose fewer with --tables."
            )

    def _check_values(self) -> None:
        listed = self.tables.listed
        for table in (table for table in listed if table.key and not table.is_relation):
            rows = self.tables.rows[table.name]
            if repeat := rows.first_repeat(rows.find(table.key)):
                raise PGCLError(
                    f"{repeat}, so that cannot be the key of {table.name}. Keep one row for each."
                )
        for pointer in (pointer for table in listed for pointer in self.tables.pointers(table)):
            pointer.check(self.options.drop_unknown)

    def _lay_out(self) -> None:
        listed, rows = self.tables.listed, self.tables.rows
        entries = {table.name: self._given_entry(table) for table in listed}
        own = {name: entry.time for name, entry in entries.items() if entry and entry.time != INHERITED}
        own |= {t.name: self.times.own(t, self.tables, entries[t.name]) for t in listed if t.name in rows}
        inheritance = Inheritance(self.tables, own, entries, self.options)
        for table in (table for table in listed if table.name in rows):
            entry, time, left_out = entries[table.name], own[table.name], self._not_features(table)
            settled = {
                "time": time,
                "time_format": entry.time_format if entry and entry.time == time else None,
            }
            if time is None and entry is None and any(own.values()):
                self.times.check_none_is_needed(table)
            if table.is_relation:
                self._add_relation(table, settled, left_out)
            else:
                self._add_type(table, settled, left_out, inheritance)
            if givers := inheritance.givers.get(table.name):
                targets = " and ".join(dict.fromkeys(each.reference.table for each in givers))
                self.notes.append(f"The rows of {table.name} take their times from {targets}.")

    def _given_entry(self, table: TableSchema) -> NodeSchema | EdgeSchema | None:
        if table.is_relation:
            title = self._relation_title(table)
            return next((each for each in self.given.edges if each.relation == title), None)
        return next((each for each in self.given.nodes if each.type == type_name(table.name)), None)

    def _not_features(self, table: TableSchema) -> set[str]:
        """Keys are no features, but for the part of one that is a value, such as a line's number."""
        rows, titles = self.tables.rows[table.name], [t for each in table.references for t in each.columns]
        titles += [title for title in table.key if is_id(title) or len(table.key) == 1]
        return {rows.title(column) for title in titles if (column := rows.titled(title)) is not None}

    def _relation_title(self, table: TableSchema) -> str:
        source, target = (each.table for each in table.references)
        return ":".join(map(type_name, (source, table.name, target)))

    def _add_relation(self, table: TableSchema, settled: dict, left_out: set[str]) -> None:
        first = self.tables.rows[table.name]
        rows, ends = self._with_ends(table, first)
        rows, (source, target) = _with_only(rows if rows is first else rows.stored(True), first, ends)
        entry = EdgeSchema(relation=self._relation_title(table))
        settled |= {"source": rows.title(source), "target": rows.title(target)}
        self.edges[entry.relation] = rows, self._entry(table, entry, settled, left_out, ("source", "target"))

    def _add_type(self, table: TableSchema, settled: dict, left_out: set[str], times: Inheritance) -> None:
        first, name = self.tables.rows[table.name], type_name(table.name)
        rows, key = self.tables.with_ids(table)
        rows, ends = self._with_ends(table, rows)
        extra = [key]
        if table.name in times.givers:
            rows = times.with_times(table.name, rows)
            extra, left_out = [key, len(rows.columns) - 1], {*left_out, INHERITED}
            settled = {"time": INHERITED, "time_format": times.unit}
        rows = rows if rows is first else rows.stored(is_joined=True)
        own, (place, *_) = _with_only(rows, first, extra)
        settled |= {"id": own.title(place)}
        vectors = [first.title(column) for column in first.used_columns if holds_vectors(first, column)]
        entry = NodeSchema(type=name, columns={title: "vector" for title in vectors if title not in left_out})
        self.nodes[name] = own, self._entry(table, entry, settled, left_out, ("id",))
        for pointer, end in zip(self.tables.pointers(table), ends, strict=True):
            self._add_key(table, pointer, rows, key, end)

    def _add_key(self, table: TableSchema, pointer: Pointer, rows: Rows, key: int, end: int) -> None:
        """An edge from each row to the one that it points at. It has a name if the types leave a doubt."""
        target = pointer.target.name
        is_named = target == table.name or sum(each.table == target for each in table.references) > 1
        title = ":".join(map(type_name, (table.name, *[pointer.title] * is_named, target)))
        titles = [rows.columns[key] or rows.title(key), rows.columns[end] or rows.title(end)]
        pairs = rows.keeping(
            [key, end], f"c{end} NOT NULL", titles if len(set(titles)) > 1 else ["source", "target"]
        )
        entry = EdgeSchema(relation=title, source=pairs.title(0), target=pairs.title(1), count_repeats=False)
        self.edges[title] = pairs, entry.model_copy(update={"directed": target == table.name or None})

    def _with_ends(self, table: TableSchema, rows: Rows) -> tuple[Rows, list[int]]:
        ends = []
        for pointer in self.tables.pointers(table):
            rows, end = pointer.ids(rows)
            ends.append(end)
        return rows, ends

    def _entry(
        self, table: TableSchema, new: Entry, settled: dict, left_out: set[str], keys: tuple[str, ...]
    ) -> Entry:
        """What the user's schema says of the table's columns stands. Without an entry, they are inferred."""
        rows: Rows = self.tables.rows[table.name]
        given = self._given_entry(table)
        entry = given if isinstance(given, type(new)) else new
        unlisted = left_out | set(_unlisted(rows, entry) if given else ())
        titles = [*map(rows.title, rows.used_columns), INHERITED]
        ignored = [title for title in titles if title in self.ignored[table.name]]
        columns = {title: "ignored" for title in titles if title in unlisted} | entry.columns
        columns |= dict.fromkeys(ignored, "ignored")
        taken = {
            *(settled[key] for key in keys),
            getattr(entry, "label", None),
            getattr(entry, "weight", None),
        }
        return entry.model_copy(
            update=settled | {"columns": {t: k for t, k in columns.items() if t not in taken}}
        )

    def _import(self) -> Imported:
        context, options = self.context, replace(self.options, list_separator="none", ignore=())
        if not self.is_fitted:
            schema = self.given.model_copy(
                update={
                    "tables": self.tables.listed,
                    "nodes": [entry for _, entry in self.nodes.values()],
                    "edges": [entry for _, entry in self.edges.values()],
                    "events": True,
                }
            )
            context = replace(context, schema=schema)
            options = replace(options, infers_unlisted=True, time_column=self.times.unqualified())
        edges = {each.relation: NO_EDGES for each in self.given.edges if self.is_fitted}
        edges |= {title: rows for title, (rows, _) in self.edges.items()}
        nodes = {name: rows for name, (rows, _) in self.nodes.items()}
        tables = GraphTables({Relation.named(title): edges[title] for title in sorted(edges)}, nodes, {})
        return GraphReader(self.database, options, context, self.make_mapper).read_tables(tables)

    def _describe(self, report: Report) -> None:
        """Each column is listed once, under its table."""
        roles: dict[tuple[str, str], str] = {}
        of_types = {rows.name for rows, _ in self.nodes.values()}
        for table in (table for table in self.tables.listed if table.name in self.tables.rows):
            rows = self.tables.rows[table.name]
            roles |= {(rows.name, title): "key" for title in table.key}
            for each in table.references:
                roles |= {(rows.name, title): f"points at {each.table}" for title in each.columns}
        report.columns = [
            row | {"role": roles.get((row["file"], row["column"]), row["role"])}
            if row["role"].startswith("left out")
            else row
            for row in report.columns
            if not (row["file"] in of_types and row["role"].startswith(("source: ", "target: ")))
            and row["column"] != INHERITED
        ]
        report.notes[:0] = self.notes


def _with_only(rows: Rows, first: Rows, columns: list[int]) -> tuple[Rows, list[int]]:
    """The `first` columns of `rows` and these `columns`, with the new places of the latter."""
    kept = list(dict.fromkeys([*range(len(first.columns)), *columns]))
    return rows.keeping(kept), list(map(kept.index, columns))


def _unlisted(rows: Rows, entry: NodeSchema | EdgeSchema) -> list[str]:
    listed = {rows.titled(title) for title in entry.columns}
    vectors = tuple(f"{title}[" for title in entry.columns)
    titles = [rows.title(column) for column in rows.used_columns if column not in listed]
    return [title for title in titles if not title.startswith(vectors)]
