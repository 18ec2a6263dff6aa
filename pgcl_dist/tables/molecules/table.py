"""The table of molecules, and which of its columns hold the SMILES, the id and the label."""

from collections import Counter
from dataclasses import replace

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.features.roles import select
from pgcl_dist.tables.molecules.parsing import parse
from pgcl_dist.tables.molecules.report import MoleculeColumns
from pgcl_dist.tables.molecules.sdf import SDF_SUFFIXES, sdf_table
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
from pgcl_dist.tables.reading.table import Table

SMILES_NAMES = ("smiles", "canonicalsmiles", "isomericsmiles", "smile", "smi")  # the first is preferred
SPACED_SUFFIXES = (".smi", ".smiles", ".smi.gz", ".smiles.gz")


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
    database: ScratchDatabase,
    source: Source,
    options: ImportOptions,
    smiles: str | None,
    counts: Counter[str],
) -> Table:
    """`smiles` is the column that the user named."""
    hints = options.hints(
        options.nodes_header, options.id_column, options.label_column, smiles, *SMILES_NAMES
    )

    def open_one(source: Source, what: str) -> Table:
        name = first_file(source).name.lower() if is_path(source) else ""
        if name.endswith(SDF_SUFFIXES):
            return sdf_table(database, existing_file(source), options, counts)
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


def find_columns(
    table: Table, options: ImportOptions, smiles: str | None, before: dict[str, str]
) -> MoleculeColumns:
    """`before` has the titles that the roles had in the tables of `--like`."""
    ignored, found = select(table, options.ignore, "--ignore"), dict[str, int | None]()
    for role, name in {"smiles": smiles, "id": options.id_column, "label": options.label_column}.items():
        earlier = table.titled(before[role]) if role in before else None
        column = table.named(name, f"--{role}-column") if name is not None else earlier
        if column is not None and role == "label" and column in found.values():
            raise PGCLError(f"{table.name}: {table.listing([column])} cannot be the label too.")
        found[role] = None if name is None and column in ignored else column
    structure = _smiles_column(table) if found["smiles"] is None else found["smiles"]
    for role, usual in (("label", names.LABEL), ("id", names.ID)):
        if found[role] is None:
            taken = [structure, *found.values(), *ignored]
            found[role] = table.usual(usual, role, f"Name it with --{role}-column.", taken)
    free = [c for c in table.used_columns if c not in (structure, *found.values(), *ignored)]
    naming = [c for c in free if names.ENDS_IN_ID.search(table.columns[c])]
    naming += [c for c in free if names.plain(table.columns[c]) in names.DESCRIPTION]
    if found["id"] is None:
        candidates = naming if any(table.columns) else free[:1]
        found["id"] = next((column for column in candidates if _tells_apart(table, column)), None)
    shown = select(table, options.show, "--show") or naming
    if found["label"] in shown:
        raise PGCLError(f"{table.name}: --show cannot name the label column.")
    details = [c for c in dict.fromkeys([structure, *shown]) if c == structure or c != found["id"]]
    return MoleculeColumns(structure, found["id"], found["label"], details)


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


def _tells_apart(table: Table, column: int) -> bool:
    with table.reading():
        return table.database.value(
            f"SELECT count(DISTINCT {table.text(column)}) = count(*) FROM {table.rows}"
        )
