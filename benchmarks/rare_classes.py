"""Whether `suggest` finds classes of one node in ten thousand, on generated graphs.

python -m benchmarks.rare_classes [--graphs 4] [--signal 1]

Each graph has eight large classes and five rare ones. All are drawn alike: features are unit noise about the
class's mean, whose entries have the deviation `--signal`, and four edges in five stay within a class.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch_geometric.data import Data

from benchmarks.labelling import pipeline_for

NODES, FEATURES, EDGES_PER_NODE, HOMOPHILY = 100_000, 32, 5, 0.8
LARGE, RARE, RARE_SIZE, BUDGET = 8, 5, 10, 50


def generated(seed: int, signal: float) -> tuple[Data, np.ndarray]:
    generator = np.random.default_rng(seed)
    y = generator.integers(LARGE, size=NODES)
    y[generator.choice(NODES, RARE * RARE_SIZE, replace=False)] = LARGE + np.arange(RARE).repeat(RARE_SIZE)
    sizes, source = np.bincount(y), np.arange(NODES).repeat(EDGES_PER_NODE)
    mates = y.argsort()[(sizes.cumsum() - sizes)[y[source]] + generator.integers(sizes[y[source]])]
    target = np.where(
        generator.random(len(source)) < HOMOPHILY, mates, generator.integers(NODES, size=len(source))
    )
    x = signal * generator.standard_normal((len(sizes), FEATURES))[y] + generator.standard_normal(
        (NODES, FEATURES)
    )
    edges = np.stack([np.append(source, target), np.append(target, source)])
    return Data(x=torch.tensor(x, dtype=torch.float32), edge_index=torch.tensor(edges)), y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--graphs", type=int, default=4)
    parser.add_argument("--signal", type=float, default=1.0)
    parser.add_argument("--first-seed", type=int, default=1, help="The method was chosen on seed 0.")
    arguments = parser.parse_args()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.graphs):
        data, y = generated(seed, arguments.signal)
        with TemporaryDirectory() as folder:
            picked = y[pipeline_for(data, Path(folder)).suggest(BUDGET, np.arange(NODES), None)]
        found = len(set(picked[picked >= LARGE]))
        print(f"Graph {seed}: {BUDGET} suggestions hold {found} of {RARE} rare classes.", flush=True)
    print(f"As many random nodes would hold {RARE * (1 - (1 - RARE_SIZE / NODES) ** BUDGET):.3f} on average.")


if __name__ == "__main__":
    main()
