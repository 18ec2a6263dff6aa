"""Which of a database's tables are imported. One of labels must not be: it would give the answers away."""

import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.databases.catalog import Catalog, Declared
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.ids import is_row_counter
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.schema import TableSchema

LABEL_TABLE_WORDS = frozenset({"label", "task", "target", "truth", "train", "test"})
SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "test"})
MAX_LABEL_TIMES = 60  # labels are mostly taken on a few dates, for many ids at once


def items(given: Columns, known: Sequence[str]) -> list[str]:
    """Those of an option that may be repeated, or have commas."""
    return [part for item in as_list(given) for part in ([item] if item in known else item.split(","))]


def chosen_tables(catalog: Catalog, declared: list[Declared], options: ImportOptions) -> list[Declared]:
    """By `--tables` and `--skip-tables`."""
    known = [table.name for table in declared]
    if not known:
        raise PGCLError(f"There are no tables in {catalog.name}.")

    def matching(given: Columns, option: str) -> set[str]:
        found = set()
        for item in items(given, known):
            if not (own := [item] if item in known else [name for name in known if fnmatchcase(name, item)]):
                raise PGCLError(
                    f"There is no table {shown(item)} in {catalog.name}, for {option}."
                    f"{did_you_mean(item, known)} Its tables are {', '.join(known)}."
                )
            found.update(own)
        return found

    wanted = matching(options.tables, "--tables") or {table.name for table in declared if not table.is_view}
    wanted -= matching(options.skip_tables, "--skip-tables")
    return [table for table in declared if table.name in wanted]


def ignored_columns(rows: Mapping[str, Rows], options: ImportOptions) -> dict[str, set[str]]:
    """The titles that `--ignore` names in each table, as `column` or as `table.column`."""
    ignored: dict[str, set[str]] = {name: set() for name in rows}
    known = [
        full for name, own in rows.items() for title in own.columns for full in (title, f"{name}.{title}")
    ]
    for item in items(options.ignore, known):
        found = [
            (name, own.title(column))
            for name, own in rows.items()
            if (column := own.titled(item.removeprefix(f"{name}."))) is not None
        ]
        if not found:
            raise PGCLError(f"No table has the column {shown(item)} for --ignore.{did_you_mean(item, known)}")
        for name, title in found:
            ignored[name].add(title)
    return ignored


def label_tables(
    tables: list[TableSchema], rows: Mapping[str, Rows], times: Mapping[str, str], vouched: Sequence[str]
) -> list[str]:
    """Those that surely hold labels. One that may is refused, unless the user has `vouched` for it."""
    judged = [table for table in tables if table.references and table.name not in vouched]
    shapes = {table.name: _Shape(table, rows[table.name], times.get(table.name)) for table in judged}
    data = [table for table in tables if table.name not in shapes or not shapes[table.name].is_like_labels]
    pointed_at = {each.table for table in data for each in table.references}
    shapes = {name: shape for name, shape in shapes.items() if name not in pointed_at}
    sure = [name for name, shape in shapes.items() if shape.is_of_labels]
    doubts = {name: doubt for name, shape in shapes.items() if name not in sure and (doubt := shape.doubt)}
    for name, doubt in doubts.items():
        everything = ",".join(table.name for table in tables if table.name not in sure)
        others = f" So may {', '.join(list(doubts)[1:])}." if len(doubts) > 1 else ""
        raise PGCLError(
            f"The table {shown(name)} may hold labels, which would give the answers away: {doubt}.{others} "
            f"Leave labels out with --skip-tables {shlex.quote(','.join(doubts))}. If this is data, name the "
            f"tables that you want: --tables {shlex.quote(everything)}"
        )
    return sure


class _Shape:
    """Of a table that points at others."""

    def __init__(self, table: TableSchema, rows: Rows, time: str | None) -> None:
        self.table, self.rows = table, rows
        keys = [rows.titled(title) for each in table.references for title in each.columns]
        self.keys = list(dict.fromkeys(column for column in keys if column is not None))
        self.time = rows.find([time] if time else [])
        own_key = [column for column in rows.find(table.key) if column not in self.keys]
        self.has_own_key = bool(own_key)
        taken = {*self.keys, *self.time, *own_key}
        others = [c for c in rows.used_columns if c not in taken and not is_row_counter(rows, c)]
        self.splits = [c for c in others if SPLITS.issuperset(row[c].lower() for row in rows.sample)]
        self.values = [column for column in others if column not in self.splits]
        usual = names.of_labels(rows.columns)
        self.labels = [column for column in self.values if names.plain(rows.columns[column]) in usual]

    @property
    def is_like_labels(self) -> bool:
        return bool(self.labels or self.splits) and len(self.values) <= 2 and not self.has_own_key

    @property
    def is_named(self) -> bool:
        targets = " ".join(each.table for each in self.table.references)
        return not LABEL_TABLE_WORDS.isdisjoint(_singular_words(self.table.name) - _singular_words(targets))

    @property
    def is_of_labels(self) -> bool:
        """It takes two signs. A `class` may be that of a ticket, and `dev` and `test` may be servers."""
        rows = self.rows
        has_label = any("label" in names.words(rows.columns[column]) for column in self.labels)
        has_split = any(row[c].lower().startswith("train") for row in rows.sample for c in self.splits)
        return self.is_like_labels and self.is_named + has_label + has_split >= 2

    @property
    def doubt(self) -> str | None:
        """Why it may hold labels."""
        rows, targets = self.rows, [each.table for each in self.table.references]
        if self.is_named and not self.has_own_key:
            return "its name suggests labels"
        if self.is_like_labels:
            return f"it has {rows.listing(self.labels + self.splits)}, and little else"
        if len(targets) > 1:
            return None
        says = f"has only {rows.listing(self.values)}" if self.values else "has no other column"
        if self.labels and len(self.values) == 1:
            return f"it points at {targets[0]}, and {says}"
        are_flags = bool(self.values) and all(rows.count_distinct(column) <= 2 for column in self.values)
        is_at_once = not self.time or rows.count_distinct(*self.time) <= min(MAX_LABEL_TIMES, rows.count / 20)
        is_bare = is_at_once and len(self.values) <= 1 and not self.has_own_key
        if not (are_flags or is_bare) or rows.first_repeat(self.keys + self.time):
            return None
        once = "once at most" + " for each time" * bool(self.time)
        return f"it lists each row of {targets[0]} {once}, and {says}"


def _singular_words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in names.words(name)}
