"""What RDKit makes of a SMILES: atoms with fixed features, bonds, a fingerprint and descriptors.

Nothing here is fitted, so one encoder serves any molecules. Stored encoders and prompts rely on this.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError

NAMED_DROPS = 5
RADIUS = 2
"""The radius of a molecule's Morgan fingerprint."""
BITS = 2048
"""The number of columns in a molecule's fingerprint."""
FINGERPRINT_ORIGIN, DESCRIPTORS_ORIGIN = f"Morgan counts of radius {RADIUS} in {BITS} columns", "RDKit"
ELEMENTS = (6, 7, 8, 9, 15, 16, 17, 35, 53)  # rarer ones share a column, as each is scaled by its spread
MAX_DEGREE, MAX_HYDROGENS = 4, 3
ATOM_WIDTH = (len(ELEMENTS) + 1) + (MAX_DEGREE + 1) + (MAX_HYDROGENS + 1) + 4

ATOM_PROPERTIES: tuple[Callable[[Chem.Atom], int], ...] = (
    Chem.Atom.GetAtomicNum,
    Chem.Atom.GetTotalNumHs,
    Chem.Atom.GetFormalCharge,
    Chem.Atom.GetIsAromatic,
    Chem.Atom.IsInRing,
)
# None is negative. LogP and rotatable bonds are left out, since each takes as long as parsing or longer.
DESCRIPTORS = (
    Chem.Mol.GetNumHeavyAtoms,
    rdMolDescriptors.CalcExactMolWt,
    rdMolDescriptors.CalcTPSA,
    rdMolDescriptors.CalcNumLipinskiHBA,
    rdMolDescriptors.CalcNumLipinskiHBD,
    rdMolDescriptors.CalcFractionCSP3,
    rdMolDescriptors.CalcNumRings,
    rdMolDescriptors.CalcNumAromaticRings,
)

MAX_ATOMS = 5000
"""The most atoms that a molecule may have, since its bonds are read from a dense matrix."""

_SETTINGS = Chem.SmilesParserParams()
_SETTINGS.parseName = False  # type: ignore[assignment]  # or else `CC O` would be ethane, named O


@dataclass(frozen=True)
class Described:
    """Some molecules, end to end."""

    sizes: np.ndarray
    atoms: np.ndarray
    """`[atoms, ATOM_WIDTH]`, boolean."""
    bonds: np.ndarray
    """`[bonds, 2]`, each once."""
    fingerprints: np.ndarray
    descriptors: np.ndarray


def describe(parsed: Iterable[Chem.Mol]) -> Described:
    """Each step goes over the whole batch, which is quicker than all steps for a molecule at a time."""
    molecules = list(parsed)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    fingerprints = np.array(list(map(morgan.GetCountFingerprintAsNumPy, molecules))).reshape(-1, BITS)
    descriptors = np.array([list(map(measure, molecules)) for measure in DESCRIPTORS], np.float32).T
    sizes = np.fromiter(map(Chem.Mol.GetNumAtoms, molecules), np.int64)
    properties = _atom_properties(molecules)
    pairs = _bonded_pairs(molecules, sizes)
    return Described(
        sizes,
        _atom_features(np.bincount(pairs[0], minlength=sizes.sum()), *properties),
        pairs[:, pairs[0] < pairs[1]].T,
        fingerprints.clip(max=255).astype(np.uint8),
        descriptors,
    )


def _atom_properties(molecules: list[Chem.Mol]) -> list[np.ndarray]:
    """`GetAtoms` would loop in Python, and a whole batch's atoms are slow to keep."""
    found: list[list[int]] = [[] for _ in ATOM_PROPERTIES]
    for molecule in molecules:
        atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
        for values, read in zip(found, ATOM_PROPERTIES, strict=True):
            values.extend(map(read, atoms))
    return [np.fromiter(values, np.int16, len(values)) for values in found]


def _bonded_pairs(molecules: list[Chem.Mol], sizes: np.ndarray) -> np.ndarray:
    """`[2, 2 * bonds]`. It empties the list, since each molecule would keep its dense matrix."""
    pairs = [np.zeros((2, 0), np.int64)]
    for start in (sizes.cumsum() - sizes)[::-1]:
        pairs.append(np.add(Chem.GetAdjacencyMatrix(molecules.pop()).nonzero(), start))
    return np.hstack(pairs)


def _atom_features(degrees: np.ndarray, *properties: np.ndarray) -> np.ndarray:
    element, hydrogens, charge, is_aromatic, is_in_ring = properties
    columns = [
        element[:, None] == ELEMENTS,
        ~np.isin(element, ELEMENTS),
        degrees.clip(max=MAX_DEGREE)[:, None] == np.arange(MAX_DEGREE + 1),
        hydrogens.clip(max=MAX_HYDROGENS)[:, None] == np.arange(MAX_HYDROGENS + 1),
        charge < 0,
        charge > 0,
        is_aromatic > 0,
        is_in_ring > 0,
    ]
    return np.column_stack(columns)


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
        f"{where}: {what} is not a valid molecule: {reason}. Mend it, "
        "or pass --drop-unknown to drop such rows."
    )


def count_dropped(counts: Counter[str], what: str) -> None:
    counts["unparsed_molecules"] += 1
    if counts["unparsed_molecules"] <= NAMED_DROPS:
        say(f"Dropped {what}, which is not a valid molecule.")
