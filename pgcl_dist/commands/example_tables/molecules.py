"""Every ring with every pair of groups. The made-up assay likes a sulfur or an acid beside a halogen."""

from itertools import product

from pgcl_dist.tables.output import Chunk

RINGS = ["c1ccc({})cc1", "c1cccc({})c1", "c1ccc({})nc1", "C1CCC({})CC1", "N1CCC({})CC1"]
LIKED, HALOGENS = ["S(N)(=O)=O", "C(=O)O", "CS(C)(=O)=O"], ["F", "Cl", "FC(F)(F)"]
GROUPS = [*LIKED, "C", "O", "N", "OC", "C#N", "CCO", "C(N)=O"]
OTHER_GROUPS = [*HALOGENS, "C", "CO", "CC(C)", "OC", "CN(C)"]


def tables() -> dict[str, Chunk]:
    parts = list(product(OTHER_GROUPS, RINGS, GROUPS))
    ids = [f"M{1000 + number}" for number in range(len(parts))]
    labels = ["active" if first in HALOGENS and second in LIKED else "inactive" for first, _, second in parts]
    return {
        "library.csv": {"id": ids, "smiles": [first + ring.format(second) for first, ring, second in parts]},
        "answers.csv": {"id": ids, "label": labels},
    }
