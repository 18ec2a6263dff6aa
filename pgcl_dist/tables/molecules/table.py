"""A table or an SDF file of molecules, and which of its columns hold the SMILES, the id and the label."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
from rdkit import Chem, rdBase

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.ids import is_row_counter
from pgcl_dist.tables.molecules.chemistry import count_dropped, first_complaint, no_molecule, parse
from pgcl_dist.tables.node_columns import Roles
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import DerivedTable, stack_alike
from pgcl_dist.tables.reading.sources import (
    Source,
    each_source,
    existing_file,
    first_file,
    is_path,
    numbered_names,
    open_table,
)
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.text_files import open_text
from pgcl_dist.tables.reading.typed import TypedTable
from pgcl_dist.tables.schema import NodeSchema

SMILES_NAMES = ("smiles", "canonicalsmiles", "isomericsmiles", "smile", "smi")  # the first is preferred
SPACED_SUFFIXES = (".smi", ".smiles", ".smi.gz", ".smiles.gz")
SDF_SUFFIXES = (".sdf", ".sd", ".sdf.gz", ".sd.gz")
TITLE, SMILES = "title", "smiles"
CELLS_AT_ONCE = 1 << 16


def numbered(table: Table) -> Table:
    """With one more column, which counts the rows of data from 1."""
    database, width, stored = table.database, len(table.columns), table.database.new_name()
    cells = ", ".join(f"{table.text(column)} AS c{column}" for column in range(width))
    with table.reading():
        database.run(
            f"CREATE TABLE {stored} AS SELECT ordinal, ordinal AS origin, {cells}, "
            f"(row_number() OVER ())::VARCHAR AS c{width} FROM {table.numbered_rows}"
        )
    wider = DerivedTable(database, table.name, [*table.columns, ""], stored, table)
    wider.separator = table.separator
    return wider


def open_molecules(
    database: ScratchDatabase, source: Source, options: ImportOptions, counts: Counter[str]
) -> Table:
    smiles = options.smiles_column
    hints = options.hints(
        options.nodes_header, options.id_column, options.label_column, smiles, *SMILES_NAMES
    )

    def open_one(source: Source, what: str) -> Table:
        name = first_file(source).name.lower() if is_path(source) else ""
        if name.endswith(SDF_SUFFIXES):
            return sdf_table(database, existing_file(source), options, counts)
        if name.endswith(SPACED_SUFFIXES) and (table := _named_lines(database, source, options)):
            return table
        own = replace(hints, min_columns=1 + name.endswith(SPACED_SUFFIXES))
        table = open_table(database, source, what, own)
        # No two SMILES look alike, so the first row of a bare list may have passed for a header.
        is_guess = table.separator and table.has_header and hints.header is None and smiles is None
        if (
            is_guess
            and _named_smiles(table) is None
            and any(parse(table.columns[c]) for c in _parsing(table))
        ):
            return open_table(database, source, what, replace(own, header=False))
        return table

    sources = numbered_names("the table of molecules", each_source(source))
    table = stack_alike([open_one(*each) for each in sources])
    table.check_has_rows()
    return table


def _named_lines(database: ScratchDatabase, source: Source, options: ImportOptions) -> Table | None:
    """A .smi file in which all that follows the first space is the name. None if it has a header or tabs."""
    with open_text(first_file(source), options.encoding) as file:
        first = next((line.strip() for line in file if line.strip()), "")
    smiles, _, name = first.partition(" ")
    is_told = options.separator or options.nodes_header or options.label_column
    if (
        is_told
        or first_file(source) != Path(source).expanduser()
        or "\t" in first
        or not (name and parse(smiles))
    ):
        return None

    def chunks() -> Iterator[list[pa.Array]]:
        with open_text(first_file(source), options.encoding) as file:
            lines = ((number, line.split(None, 1)) for number, line in enumerate(file, 1) if line.strip())
            rows = ((number, first, "".join(rest).strip() or None) for number, (first, *rest) in lines)
            while batch := list(islice(rows, CELLS_AT_ONCE)):
                yield list(map(pa.array, zip(*batch, strict=True)))

    return DerivedTable.of_chunks(database, str(source), [SMILES, "name"], chunks())


def find_roles(table: Table, options: ImportOptions, schema: NodeSchema | None, is_fitted: bool) -> Roles:
    """No column is a feature. A table without an id column keeps none, and its rows are numbered."""
    roles = Roles(table, options, schema, is_fitted)
    if not roles.columns("molecule"):
        column = _smiles_column(table)
        if roles.of.setdefault(column, "molecule") != "molecule":
            raise PGCLError(
                f"{table.name}: {table.listing([column])} holds the molecules, and has no other use."
            )
    if roles.may_infer_keys:
        roles.take_usual("label", names.LABEL)
        roles.take_usual("id", names.ID)
    naming = [c for c in roles.free if names.ENDS_IN_ID.search(table.columns[c])]
    naming += [c for c in roles.free if names.plain(table.columns[c]) in names.DESCRIPTION]
    if roles.may_infer_keys and not roles.columns("id"):
        # The table's own numbers come before ours, which would mean other molecules in a label table.
        counters = [column for column in roles.free if is_row_counter(table, column)]
        first = [column for column in roles.free if column not in counters][:1]
        first = [c for c in first if not any(table.columns) or _may_number_rows(table, c)]
        candidates = (
            column for column in (*naming, *first, *counters) if len(set(roles.distinct(column))) == 1
        )
        roles.of |= dict.fromkeys(islice(candidates, 1), "id")
    roles.find_shown(naming)
    return roles


def _may_number_rows(table: Table, column: int) -> bool:
    """Whether a column leads the table, and holds no measurements."""
    is_leading = all(is_row_counter(table, other) for other in table.used_columns if other < column)
    return is_leading and not any(re.fullmatch(r"-?\d*[.,]\d+", row[column]) for row in table.sample)


def _smiles_column(table: Table) -> int:
    if (named := _named_smiles(table)) is not None:
        return named
    if len(parsing := _parsing(table)) != 1:
        problem = f"any of {table.listing(parsing)} could hold" if parsing else "no column seems to hold"
        raise PGCLError(
            f"{table.name}: {problem} the SMILES. Name one with --smiles-column; "
            f"its columns are {table.listing()}."
        )
    return parsing[0]


def _named_smiles(table: Table) -> int | None:
    titles = list(map(names.plain, table.columns))
    return next((titles.index(name) for name in SMILES_NAMES if name in titles), None)


def _parsing(table: Table) -> list[int]:
    """The columns in which most early cells are molecules."""
    rows = table.sample
    return [c for c in table.used_columns if 2 * sum(parse(row[c]) is not None for row in rows) > len(rows)]


def sdf_table(
    database: ScratchDatabase, path: Path, options: ImportOptions, counts: Counter[str]
) -> TypedTable:
    """Its rows are numbered as the records are. Those that are dropped stay as blank ones."""
    columns, cells, table = {TITLE: 0, SMILES: 1}, database.new_name(), database.new_name()
    database.run(f"CREATE TABLE {cells} (record BIGINT, place INTEGER, cell VARCHAR)")
    found = (
        {"record": record, "place": columns.setdefault(name, len(columns)), "cell": cell}
        for record, row in enumerate(_rows(path, options, counts))
        for name, cell in row.items()
    )
    while batch := list(islice(found, CELLS_AT_ONCE)):
        database.connection.from_arrow(pa.Table.from_pylist(batch)).insert_into(cells)
    by_column = ", ".join(f"max(cell) FILTER (place = {place})" for place in columns.values())
    database.run(f"CREATE TABLE {table} AS SELECT {by_column} FROM {cells} GROUP BY record ORDER BY record")
    return TypedTable(database, str(path), table, pa.schema([(name, pa.string()) for name in columns]))


def _rows(path: Path, options: ImportOptions, counts: Counter[str]) -> Iterator[dict[str, str]]:
    supplier = Chem.SDMolSupplier()
    for number, record in enumerate(_records(path, options.encoding), 1):
        supplier.SetData(record)
        with rdBase.CaptureErrorLog() as log:
            molecule = next(supplier, None)
        if molecule is None or not molecule.GetNumAtoms():
            if not options.drop_unknown:
                reason = first_complaint(log.messages) if molecule is None else "it has no atoms"
                raise no_molecule(f"{path}, record {number}", shown(record.partition("\n")[0]), reason)
            count_dropped(counts, f"{path}, record {number}")
            yield {TITLE: ""}
            continue
        given = {name: molecule.GetProp(name) for name in molecule.GetPropNames()}
        own = {f"own {name}" if names.plain(name) in (TITLE, SMILES) else name: given[name] for name in given}
        yield {TITLE: molecule.GetProp("_Name"), SMILES: Chem.MolToSmiles(molecule), **own}


def _records(path: Path, encoding: str) -> Iterator[str]:
    """Split here, so that a broken record cannot swallow the next, and any encoding will do."""
    lines: list[str] = []
    with open_text(path, encoding) as file:
        for line in file:
            lines.append(line)
            if line.startswith("$$$$"):
                yield "".join(lines)
                lines = []
    if (last := "".join(lines)).strip():
        yield f"{last}\n\n$$$$\n"
