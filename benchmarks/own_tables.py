"""The four commands on real tables, with the known labels standing in for a person.

python -m benchmarks.own_tables [cora] [twitch] [wordnet]      reads $PGCL_DATA/tables
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table

import pgcl_dist
from benchmarks.link_recall import link_recall
from benchmarks.phases import Phases
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import data_root
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore

COMMANDS = ("import", "pretrain", "suggest", "predict")
BUDGETS = {"cora": 20, "twitch": 20, "wordnet": 450}
CORA_SEEDS = range(5)
IMPORTS = {
    "cora": "--edges {}/cora.cites --nodes {}/cora.content",
    "twitch": "--edges {}/ENGB_edges.csv --nodes {}/ENGB_target.csv --features {}/ENGB.json "
    "--id-column new_id --label-column mature",
    "wordnet": "--edges {}/edges.csv --nodes {}/nodes.csv --label-column lexfile --ignore pos",
}


def pgcl(folder: Path, clock: Phases, *words: str) -> dict[str, Any]:
    with clock(words[0]):
        command = [sys.executable, "-m", "pgcl_dist", *words, "--json"]
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def four_commands(name: str, folder: Path) -> list[str]:
    clock, tables = Phases(), data_root(DataConfig()) / "tables" / name
    pgcl(folder, clock, "import", *(word.format(tables) for word in IMPORTS[name].split()), "--out", name)
    pgcl(folder, clock, "pretrain", f"data.name={name}", "out=run", "tracking.enabled=false")
    pgcl(folder, clock, "suggest", "run", "--budget", str(BUDGETS[name]), "--out", "sheet.csv")

    store = GraphStore(folder / name)
    labels = load_labels(store)
    truth = pd.Series(np.array(labels.class_names)[labels.y], InstanceIds(store).take().to_pylist())
    sheet = pd.read_csv(folder / "sheet.csv", dtype=str, keep_default_na=False)
    sheet.assign(label=sheet["id"].map(truth)).to_csv(folder / "sheet.csv", index=False)

    result = pgcl(folder, clock, "predict", "run", "--labels", "sheet.csv", "--out", "predictions.csv")
    predicted = pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False, index_col="id")
    truth = truth.drop(sheet["id"])
    shares = (predicted["label"][truth.index] == truth).mean(), truth.value_counts(normalize=True).max()
    return [
        name,
        f"{store.num_nodes:,}",
        f"{len(sheet)} in {len(result['class_sizes'])} of {len(labels.class_names)} classes",
        *(f"{100 * share:.1f}" for share in shares),
        f"{result['estimate']['accuracy']:.1f}" if result["estimate"] else "none",
        *(f"{clock.seconds[command]:.0f}" for command in COMMANDS),
    ]


def cora_both_ways(folder: Path) -> str:
    """The two order their nodes differently, so one seed draws other tasks on each: hence several seeds."""
    scores = [
        [
            pgcl_dist.run(
                {"tracking.enabled": False, "task.seed": seed},
                data=data,
                seed=seed,
                out=folder / f"{way}-{seed}",
            ).metrics["accuracy"]
            for seed in CORA_SEEDS
        ]
        for way, data in enumerate([GraphStore(folder / "cora"), "Cora"])
    ]
    imported, named = (f"{np.mean(runs):.2f} {np.round(runs, 2)}" for runs in scores)
    return f"One-shot accuracy: {imported} on tables/cora, {named} on the named Cora."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(IMPORTS))
    seconds = (f"{command} s" for command in COMMANDS)
    table, notes = Table("tables", "nodes", "labels", "accuracy", "largest class", "estimate", *seconds), []
    for name in parser.parse_args().tables:
        with TemporaryDirectory() as scratch:
            table.add_row(*four_commands(name, Path(scratch)))
            if name == "cora":
                notes.append(cora_both_ways(Path(scratch)))
            if name == "wordnet":
                notes.append(link_recall(Path(scratch, "run"), Path(scratch, name)))
    Console(width=150).print(table, *notes)


if __name__ == "__main__":
    main()
