"""From SMILES to RDKit's molecules, and what to say of those that it refuses."""

import re

from rdkit import Chem, rdBase

from pgcl_dist.errors import PGCLError

MAX_ATOMS = 5000  # bonds are read from a dense matrix

_SETTINGS = Chem.SmilesParserParams()
_SETTINGS.parseName = False  # type: ignore[assignment]  # or else `CC O` would be ethane, named O


def parse(smiles: str | None) -> Chem.Mol | None:
    # RDKit passes over other characters at either end, such as a Cyrillic C.
    molecule = Chem.MolFromSmiles(smiles, _SETTINGS) if smiles and smiles.isascii() else None
    return molecule if molecule is not None and 0 < molecule.GetNumAtoms() <= MAX_ATOMS else None


def why_unparsed(smiles: str | None) -> str:
    if not smiles:
        return "it is empty"
    if not smiles.isascii():
        return "it has characters outside ASCII"
    with rdBase.CaptureErrorLog() as log:
        molecule = Chem.MolFromSmiles(smiles, _SETTINGS)
    if molecule is None:
        return first_complaint(log.messages) if log.messages or " " not in smiles else "it holds a space"
    return f"it has {molecule.GetNumAtoms():,} atoms, and a molecule may have from 1 to {MAX_ATOMS:,}"


def first_complaint(log: str) -> str:
    """Without its time, and without the input that it repeats."""
    line = re.sub(r"^\[[\d:]+\] (SMILES Parse Error: |ERROR: )?", "", log.partition("\n")[0])
    return re.split(r" for input| while parsing", line)[0].strip()[:120] or "RDKit cannot read it"


def no_molecule(where: str, what: str, reason: str) -> PGCLError:
    return PGCLError(
        f"{where}: {what} is no molecule: {reason}. Mend it, or pass --drop-unknown to drop such rows."
    )
