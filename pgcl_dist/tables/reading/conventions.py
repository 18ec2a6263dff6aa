"""What other tools state in their tables: Neo4j, Gephi, KONECT, BioGRID, and a spreadsheet's totals."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.text_files import TextTable

TWO_SIDES = ("row", "column")
"""The types of a bipartite graph whose file gives them no names."""
_APOC = ["_id", "_labels", "_start", "_end", "_type"]
_KONECT = re.compile(r"% (?P<shape>sym|asym|bip)(?: +(?P<weights>\w+))?[\s,;]*")
_DIRECTIONS = {"directed", "undirected"}


def stated_columns(table: Table, has_ends: bool) -> dict[int, str]:
    """For `Table.stated`, from the header and the first rows. `has_ends` is for a table of pairs."""
    stated = {c: "ignore" for c, title in enumerate(table.columns) if title.endswith(":IGNORE")}
    if table.columns[:2] == ["Id", "Label"] and are_names([row[1] for row in table.sample if row[1]]):
        stated[1] = "identifying"  # in Gephi, the text beside a node
    if "timeset" in table.columns and "Id" in table.columns:
        stated[table.columns.index("timeset")] = "ignore"
    if (found := konect_header(table)) and found["weights"] not in (None, "unweighted"):
        stated |= {2: "weight"} if len(table.columns) > 2 else {}
    if has_ends and len(table.columns) > 2 and (ends := _twin_columns(table)):
        stated |= dict(zip(ends, ("source", "target"), strict=True))
    return stated


def are_names(labels: Collection[object]) -> bool:
    """To drawing programs, a label is the text beside a node. Classes would mostly repeat."""
    return 10 * len(set(labels)) > 9 * len(labels)


def _twin_columns(table: Table) -> tuple[int, int] | None:
    """Ends that are named alike, as `Interactor A` and `Interactor B` or `protein1` and `protein2` are.

    BioGRID has a pair for each naming of the genes, and the first that has no gaps is taken.
    """
    titles = list(map(names.plain, table.columns))
    if names.SOURCE.intersection(titles) and names.TARGET.intersection(titles):
        return None
    first = int(names.is_row_counter(table.columns[0]))
    for column, (one, other) in enumerate(pairwise(titles)):
        if len(one) < 2 or one[:-1] != other[:-1] or one[-1] + other[-1] not in ("ab", "12"):
            continue
        sources, targets = ({row[end] for row in table.sample} for end in (column, column + 1))
        has_gaps = not {"", "-"}.isdisjoint(sources | targets)
        is_only = not any(title[:-1] == one[:-1] for title in titles[column + 2 :])  # not V1, V2, V3
        if not has_gaps and (
            one.endswith(names.INTERACTORS) or (column == first and is_only and sources & targets)
        ):
            return column, column + 1
    return None


def konect_header(table: Table) -> re.Match[str] | None:
    return _KONECT.fullmatch(table.first_lines[0]) if isinstance(table, TextTable) else None


def stated_types(table: Table) -> tuple[str, str]:
    """The types of an edge table's two ends, where the file gives each its own ids."""
    if (found := konect_header(table)) and found["shape"] == "bip":
        return TWO_SIDES
    return id_space(table, "START_ID"), id_space(table, "END_ID")


def id_space(table: Table, field: str) -> str:
    """`Film`, for Neo4j's header `code:ID(Film)` and the field `ID`."""
    fields = (names.NEO4J_FIELD.fullmatch(title) for title in table.columns)
    return next((found["space"] or "" for found in fields if found and found["field"] == field), "")


def stated_direction(table: Table) -> bool | None:
    """By KONECT's first line, or Gephi's column `Type`. Edges of which some are directed are all taken so."""
    if found := konect_header(table):
        return {"sym": False, "asym": True}.get(found["shape"])
    column = table.titled("type")
    if column is None or not holds_directions(table, column):
        return None
    with table.reading():
        return table.database.value(
            f"SELECT bool_or(lower({table.text(column)}) = 'directed') FROM {table.rows}"
        )


def holds_directions(table: Table, column: int) -> bool:
    cells = {row[column].lower() for row in table.sample} - {""}
    return bool(cells) and cells <= _DIRECTIONS


def is_apoc_export(table: Table) -> bool:
    """Neo4j's `apoc.export.csv.all` writes nodes and then relationships, under one header."""
    return [title for title in table.columns if title in _APOC] == _APOC


def apoc_tables(table: Table) -> tuple[Table, Table]:
    """The edges and the nodes, with the headers of Neo4j's import files."""
    key, labels, start, _, kind = map(table.columns.index, _APOC)
    texts = list(map(table.text, range(len(table.columns))))
    taken = names.ID | names.SOURCE | names.TARGET - {"target"}
    titles = [f"own {title}" if names.plain(title) in taken else title for title in table.columns]
    label_set = f"nullif(array_to_string(list_sort(string_split(trim({texts[labels]}, ':'), ':')), ';'), '')"
    edge_titles = [":START_ID", ":END_ID", ":TYPE", *titles[kind + 1 :]]
    edges = DerivedTable.of_cells(table, texts[start:], edge_titles, f"{texts[start]} IS NOT NULL")
    edges.is_directed = True
    cells, node_titles = [texts[key], label_set, *texts[labels + 1 : start]], titles[labels + 1 : start]
    nodes = DerivedTable.of_cells(table, cells, [":ID", ":LABEL", *node_titles], f"{texts[start]} IS NULL")
    return edges, nodes


def drop_totals_row(table: Table, id_columns: Sequence[int], is_node: Callable[[list[str]], bool]) -> None:
    """Leaves out a row of totals. It is the last, with a word such as `Total` and otherwise only numbers.

    `is_node` is asked of the row's ids, as a node may well be called `sum`.
    """
    for part, columns in table.columns_by_part(id_columns):
        row = part.last_row() if len(part.sample) > 1 else []
        words = [column for column, cell in enumerate(row) if re.search(r"[^\W\d_eE]", cell)]
        if len(words) != 1 or names.plain(word := row[words[0]]) not in names.TOTALS:
            continue
        ids = [row[column] for column in columns]
        if words[0] not in columns and all(ids) and words[0] != 0:
            continue
        uses = " + ".join(f"count(*) FILTER ({part.text(c)} = $1)" for c in {*columns, words[0]})
        with part.reading():
            is_once = part.database.value(f"SELECT {uses} FROM {part.scan}", word) == 1
        if is_once and not is_node(ids):
            part.leave_out(words[0], word)
            part.notes += (f"{part.name}: the last row, {shown(word)}, holds totals, and was left out.",)
