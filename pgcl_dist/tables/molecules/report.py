"""What an import of molecules took each column for. This file needs no RDKit."""

from collections import Counter
from dataclasses import dataclass

from pgcl_dist.console import say
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.report import Report

UNPARSED = "unparsed_molecules"
MOLECULE_COUNTS = {UNPARSED: "rows that are no molecule dropped"}
NAMED_DROPS = 5


def count_dropped(counts: Counter[str], what: str) -> None:
    counts[UNPARSED] += 1
    if counts[UNPARSED] <= NAMED_DROPS:
        say(f"Dropped {what}, which is no molecule.")


@dataclass(frozen=True)
class MoleculeColumns:
    smiles: int
    id: int | None
    label: int | None
    details: list[int]
    """The SMILES comes first."""


class MoleculeReport(Report):
    def add_molecules(self, table: Table, columns: MoleculeColumns) -> None:
        roles = dict.fromkeys(table.used_columns, "left out")
        roles |= dict.fromkeys(columns.details, "not a feature: identifies the molecule")
        keys = {columns.id: "id", columns.label: "label", columns.smiles: "molecule"}
        roles |= {column: role for column, role in keys.items() if column is not None}
        self._add_table(table, roles)
        if columns.id is None:
            self.notes.append(
                "No column was taken for the id, so the molecules are numbered from 1. "
                "If one is, name it with --id-column."
            )
        if columns.label is None and "left out" in roles.values():
            self.notes.append("No column was taken for a label. If one is, name it with --label-column.")
