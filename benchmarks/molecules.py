"""Molecules: the import against parsing alone, and AUC against a random forest on Morgan fingerprints.

python -m benchmarks.molecules FOLDER [--out runs/molecules] [--draws 20] [--only import|auc]

FOLDER has the folders `mol_bbbp` and `mol_hiv`. Labels are drawn, and scored, outside the search pool.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import pgcl_dist
from pgcl_dist.config import TaskConfig
from pgcl_dist.evaluation.episodes import final_episodes
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import read_labels
from pgcl_dist.workflows.opening import open_pipeline

SHOTS, TREES, QUIET = (10, 50), 500, "tracking.enabled=false"

Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From some rows and their classes to every molecule's score for the second class."""


def labelled_table(folder: Path, out: Path) -> Path:
    molecules, labels = (pd.read_csv(folder / name, dtype=str) for name in ("molecules.csv", "labels.csv"))
    molecules.merge(labels).to_csv(path := out / f"{folder.name}.csv", index=False)
    return path


def imported(table: Path) -> GraphStore:
    out = table.with_suffix("")
    return pgcl_dist.import_tables(molecules=table, out=out, drop_unknown=True, overwrite=True).store


def time_import(table: Path) -> None:
    """Both have their libraries loaded by an earlier import."""
    smiles, start = pd.read_csv(table)["smiles"].tolist(), time.process_time()
    with rdBase.BlockLogs():
        for each in smiles:
            Chem.MolFromSmiles(each)
    parsing, start = time.process_time() - start, time.process_time()
    store = imported(table)
    importing = time.process_time() - start
    print(
        f"{store.name}: {store.num_instances:,} of {len(smiles):,} molecules import in {importing:.1f} s of "
        f"CPU time, and parse in {parsing:.1f} s: {importing / parsing:.2f}x"
    )


def forest_scores(bits: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    return RandomForestClassifier(TREES, random_state=0).fit(bits[rows], y).predict_proba(bits)[:, 1]


def own_scores(pipeline: Pipeline, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """As `predict` gives them, with the views built once for all draws."""
    listed = pipeline.task.listed_rows
    ids = pipeline.ids.take(listed[rows]).to_pylist()
    prompt = pipeline.fit(read_labels(dict(zip(ids, y.tolist(), strict=True)), pipeline.ids))
    return pipeline.predict(prompt, listed).probabilities(slice(None))[:, 1]


def compare(store: GraphStore, library: Path, out: Path, draws: int) -> None:
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    with rdBase.BlockLogs():
        molecules = map(Chem.MolFromSmiles, InstanceIds(store).details()["smiles"].to_pylist())
        bits = np.array([morgan.GetFingerprintAsNumPy(molecule) for molecule in molecules])
    scorers: dict[str, Scorer] = {"forest on Morgan bits": partial(forest_scores, bits)}
    encoders = {
        "untrained": (store.path, "pretrain.steps=0"),
        f"pre-trained on {store.name}": (store.path,),
        f"pre-trained on {library.name}": (library,),
    }
    for number, (name, (data, *settings)) in enumerate(encoders.items()):
        pgcl_dist.pretrain(QUIET, *settings, data=data, out=(run := out / f"run-{number}"))
        scorers[name] = partial(own_scores, open_pipeline(run, [store], {})[1])
    labels = load_labels(store)
    for shots in SHOTS:
        tasks = final_episodes(labels, TaskConfig(shots=shots, val_shots=0, num_tasks=draws))
        baseline = None
        for name, score in scorers.items():
            aucs = np.zeros(draws)
            for draw, rows in enumerate(tasks.train.reshape(draws, -1)):
                tested = np.setdiff1d(tasks.scored, rows)
                aucs[draw] = 100 * roc_auc_score(labels.y[tested], score(rows, labels.y[rows])[tested])
            lead = aucs - (baseline := aucs if baseline is None else baseline)
            print(
                f"{shots} a class, {name}: AUC {aucs.mean():.1f} (sd {aucs.std(ddof=1):.1f}), "
                f"lead {lead.mean():+.1f} (standard error {lead.std(ddof=1) / draws**0.5:.1f})"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/molecules"))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--only", choices=("import", "auc"))
    arguments = parser.parse_args()
    (out := arguments.out.absolute()).mkdir(parents=True, exist_ok=True)
    small, large = (labelled_table(arguments.folder / name, out) for name in ("mol_bbbp", "mol_hiv"))
    store = imported(small)
    if arguments.only != "auc" or not large.with_suffix("").exists():
        time_import(large)
    if arguments.only != "import":
        compare(store, large.with_suffix(""), out, arguments.draws)


if __name__ == "__main__":
    main()
