"""An SDF file as a table: a record's title, its SMILES, and a column for each of its properties."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from rdkit import Chem, rdBase

from pgcl_dist.tables.molecules.parsing import first_complaint, no_molecule
from pgcl_dist.tables.molecules.report import count_dropped
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.names import plain
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.text_files import open_text
from pgcl_dist.tables.reading.typed import TypedTable

SDF_SUFFIXES = (".sdf", ".sd", ".sdf.gz", ".sd.gz")
TITLE, SMILES = "title", "smiles"
CELLS_AT_ONCE = 1 << 16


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
        own = {f"own {name}" if plain(name) in (TITLE, SMILES) else name: given[name] for name in given}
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
