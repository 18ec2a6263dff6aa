"""Edge tables with a column that names each row's relation, as subject-relation-object triples have."""

import re
import unicodedata

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import MAX_RELATIONS
from pgcl_dist.tables.classes import spelling_key
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.conventions import drop_totals_row, holds_directions
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.table import OptionError, Table, shown

_WORD = re.compile(r"[^\W\d_]")


def find_relation_column(table: Table, options: ImportOptions) -> int | None:
    """The one that the options or the schema name, Neo4j's `:TYPE`, or one that is named and placed so."""
    if options.relation_column is not None:
        return table.named(options.relation_column, "--relation-column")
    for column in map(table.titled, options.usual_relation_columns):
        if column is not None:
            return column
    columns = [column for column in table.used_columns if table.columns[column] or not any(table.columns)]
    others = options.source_column, options.target_column, options.weight_column, options.graph_column
    taken = {str(name) for name in others} | {n for item in as_list(options.ignore) for n in item.split(",")}
    if len(columns) < 3:
        return None
    if not any(table.columns):
        if all(row[columns[-1]] == "." for row in table.sample):  # as N-Triples end
            columns.pop()
        is_free = not taken & {"2", "-2"} and options.weight_column is options.graph_column is None
        return columns[1] if len(columns) == 3 and is_free and _are_triples(table, columns) else None
    free = [c for c in columns if str(c + 1) not in taken and c not in map(table.titled, taken)]
    for column in free:
        is_stated = column == table.relation_column or table.columns[column].endswith(":TYPE")
        if is_stated or _is_between_ends(table, columns, column):
            return column
    named = [column for column in free if _names_kinds(table, columns, column)]
    if len(named) > 1:
        raise OptionError(
            f"{table.where(0)}: the columns are ambiguous; any of {table.listing(named)} could be the "
            "relation.",
            "Name it with --relation-column, or leave them out with --ignore.",
            "Rename or delete the others.",
        )
    return named[0] if named else None


def _names_kinds(table: Table, columns: list[int], column: int) -> bool:
    """A column such as `type` with a word in most rows, beside two others that can be the ends."""
    titles = [names.plain(table.columns[c]) for c in columns]
    if names.plain(table.columns[column]) not in names.RELATION | names.KIND:
        return False
    cells = [row[column] for row in table.sample if row[column]]
    before = set(titles[: columns.index(column)]) - names.WEIGHT - names.STRENGTH
    has_ends = len(before) > 1 or not (names.SOURCE.isdisjoint(titles) or names.TARGET.isdisjoint(titles))
    has_words = 2 * len(cells) > len(table.sample) and all(map(_WORD.search, cells))
    return has_ends and has_words and not holds_directions(table, column)


def _is_between_ends(table: Table, columns: list[int], column: int) -> bool:
    titles, place = [names.plain(table.columns[c]) for c in columns], columns.index(column)
    if titles[place] not in names.RELATION or not 0 < place < len(columns) - 1:
        return False
    before, after = titles[place - 1], titles[place + 1]
    is_named = (before in names.SOURCE and after in names.TARGET) or {before, after} == names.TRIPLE_ENDS
    return is_named or (len(columns) == 3 and after not in names.WEIGHT | names.STRENGTH)


def _are_triples(table: Table, columns: list[int]) -> bool:
    """The outer columns share ids, and the middle one has few words, all of its own."""
    if not all(_WORD.search(row[columns[1]]) for row in table.sample):
        return False
    first, middle, last = (f"(SELECT {table.text(column)} FROM {table.rows})" for column in columns)
    with table.reading():
        return table.database.value(
            f"WITH s(id) AS (SELECT DISTINCT * FROM {first}), r(id) AS (SELECT DISTINCT * FROM {middle}), "
            f"o(id) AS (SELECT DISTINCT * FROM {last}) "
            "SELECT EXISTS (FROM s JOIN o USING (id)) "
            "AND (SELECT count(id) FROM r) <= (SELECT count(id) FROM o) "
            "AND (SELECT count(*) FROM s JOIN r USING (id)) < (SELECT count(*) FROM s JOIN o USING (id))"
        )


def relation_names(table: Table) -> dict[str | None, str]:
    """For each value of the relation column, a name that a relation may have. It stops at one too many."""
    assert table.relation_column is not None
    drop_totals_row(table, [table.relation_column], is_node=all)  # totals have no relation
    sql = f"SELECT DISTINCT {table.text(table.relation_column)} FROM {table.rows} LIMIT {MAX_RELATIONS + 1}"
    with table.reading():
        found = [value for (value,) in table.database.run(sql)]
    if len(found) > MAX_RELATIONS:
        return {value: value or "" for value in found}
    first: dict[str, str] = {}
    # `knows` and `KNOWS` are one relation, as they would be one class.
    for value in sorted(filter(None, found), key=lambda value: (-len(value), value), reverse=True):
        other = first.setdefault(spelling_key(_as_name(value)), value)
        if spelling_key(other) != spelling_key(value):
            raise PGCLError(
                f"{table.name}: the relations {shown(value)} and {shown(other)} would both be named "
                f"{shown(_as_name(value))}, since no name has ':', '/' or '='. Rename one."
            )
    return {value: _as_name(first[spelling_key(_as_name(value))]) if value else "" for value in found}


def _as_name(value: str) -> str:
    """`rdf:type` and `/film/genre` have signs that no name may have."""
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", value)))
    return re.sub(r"[:/=]+", "_", printable.strip("<>:/= "))


def _holds_statements(table: Table, column: int) -> bool:
    """Whether the rows are triples, which run from subject to object, and not just edges of some kinds."""
    if not any(table.columns):
        return column == 1
    titles = set(map(names.plain, table.columns))
    is_named = titles >= names.TRIPLE_ENDS or {"head", "tail"} <= titles
    is_neo4j = table.columns[column].endswith(":TYPE")
    return is_named or is_neo4j or _is_between_ends(table, table.used_columns, column)


def split_by_relation(table: Table, named: dict[str | None, str]) -> dict[str, Table]:
    assert table.relation_column is not None
    if table.is_directed is None and _holds_statements(table, table.relation_column):
        table.is_directed = True
    spellings = {name: [value or "" for value in named if named[value] == name] for name in named.values()}
    if len(spellings) == 1:
        return dict.fromkeys(spellings, table)
    whole = DerivedTable.of_cells(table, list(map(table.text, range(len(table.columns)))))
    return {name: whole.with_values(table.relation_column, own) for name, own in spellings.items()}
