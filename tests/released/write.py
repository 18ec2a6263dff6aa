"""How release 0.1.0 wrote project/ and answers/. They stand for users' files, so they are never rewritten.

From an empty /data/project, with that release on `$PYTHONPATH`: `python .../tests/released/write.py`.
"""

import json
import shutil
import signal
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import mlflow
import numpy as np
import pandas as pd
from questions import ANSWERS, HALF_RUN, HALF_SWEEP, PROJECT, PROMPTS, RUNS, SMALL, TABLES, encoder_of, scores

import pgcl_dist

random = np.random.RandomState(0)
NUM_NODES = 120
CLASSES = np.arange(NUM_NODES) % 3
CLASS_NAMES = np.array(["red", "green", "blue"])
WORDS = np.array(
    [start + end for start in ("ba", "de", "ki", "lo", "mu", "pa", "so") for end in "cfgnprstvz"]
)
MEANS = 0.5 * random.randn(3, 3 + len(WORDS))


def made_up_tables(ids):
    ends = random.randint(NUM_NODES, size=(6 * NUM_NODES, 2))
    ends = ends[(CLASSES[ends[:, 0]] == CLASSES[ends[:, 1]]) | (random.rand(len(ends)) < 0.2)]
    values = MEANS[CLASSES] + random.randn(NUM_NODES, MEANS.shape[1])
    nodes = {
        "id": ids,
        "age": np.round(40 + 8 * values[:, 0]),
        "spend": np.round(np.exp(3 + 2 * values[:, 1]), 2),
        "city": np.array(["Lima", "Oslo", "Pune", "Riga"])[np.digitize(values[:, 2], [-0.7, 0, 0.7])],
        "text": [" ".join(WORDS[row]) for row in values[:, 3:] > np.linspace(0.7, 2.2, len(WORDS))],
        "label": CLASS_NAMES[CLASSES],
    }
    return pd.DataFrame(ids[ends], columns=["source", "target"]), pd.DataFrame(nodes)


def made_up_molecules():
    edges, nodes = [], []
    for number in random.permutation(48):
        size, graph = random.randint(4, 10), {"graph": f"m{number}"}
        edges += [graph | {"source": a, "target": b} for a, b in random.randint(size, size=(2 * size, 2))]
        for atom in range(size):
            charge, mass = np.round(random.randn(2) + 0.6 * (number % 2), 3)
            element = random.choice(["C", "N", "O"])
            features = {"charge": charge, "mass": mass, "element": element}
            nodes.append(graph | {"id": atom, **features, "label": CLASS_NAMES[number % 2]})
    return pd.DataFrame(edges), pd.DataFrame(nodes)


def write_stores_and_tables():
    """Returns a few labels for each store."""
    ids = np.array(["007", "7", "NA", "Zoë", *(f"n{number}" for number in range(4, NUM_NODES))])
    edges, nodes = made_up_tables(random.permutation(ids))
    bonds, atoms = made_up_molecules()
    pgcl_dist.import_tables(edges, nodes, out="stores/people")
    pgcl_dist.import_tables(edges, nodes.drop(columns="text"), out="stores/shops")
    pgcl_dist.import_tables(edges, nodes[["id", "label"]], out="stores/roads")
    pgcl_dist.import_tables(bonds, atoms, out="stores/molecules")

    Path("tables").mkdir()
    new_edges, new_people = made_up_tables(np.array([f"n{number}" for number in range(NUM_NODES)]))
    new_edges.to_csv("tables/new_edges.csv", index=False)
    new_people.drop(columns="label").to_csv("tables/new_people.csv", index=False)
    pairs = pd.DataFrame(random.permutation(ids[4:])[:60].reshape(-1, 2), columns=["source", "target"])
    pairs.to_csv("tables/pairs.csv", index=False)

    of_nodes = dict(nodes[["id", "label"]][:12].to_numpy())
    of_graphs = dict(atoms[["graph", "label"]].drop_duplicates()[:12].to_numpy())
    return {"people": of_nodes, "roads": of_nodes, "molecules": of_graphs}


def write_model():
    address = pgcl_dist.predict(*encoder_of("node"), prompt="prompts/node", log_model="people").model
    mlflow.artifacts.download_artifacts(address, dst_path="model")
    shutil.rmtree("model/code")  # so that the pgcl_dist under test has to load it


@contextmanager
def interrupted_after(function, calls):
    """Presses Ctrl-C once `function` has run that often."""
    original = resolve_name(function)

    def counted(*arguments):
        result = original(*arguments)
        if spy.call_count == calls:
            signal.raise_signal(signal.SIGINT)
        return result

    with patch(function, autospec=True, side_effect=counted) as spy, suppress(KeyboardInterrupt):
        yield


def record(name, content):
    (ANSWERS / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def record_answers():
    ANSWERS.mkdir()
    for name, question in TABLES.items():
        question().to_csv(ANSWERS / f"{name}.csv", index=False, float_format="%.6g")
    record("scores", {run: scores(run) for run in RUNS})

    run = pgcl_dist.pretrain(*HALF_RUN)
    shutil.copyfile(Path(run.encoder, "weights.safetensors"), ANSWERS / "resumed_run.safetensors")
    summary = {"resumed_from_step": run.pretrain.resumed_from_step, "loss": run.pretrain.loss}
    record("resumed_run", {"folder": Path(run.encoder).parent.name, **summary})

    sweep = pgcl_dist.sweep(*HALF_SWEEP).datasets[0]
    trials = [
        {"state": trial.state, "values": trial.values, "accuracy": trial.scores("accuracy")}
        for trial in sorted(sweep.trials, key=lambda trial: trial.number)
    ]
    summary = {name: getattr(sweep, name) for name in ("resumed_trials", "winner", "settings", "metrics")}
    record("resumed_sweep", {"folder": Path(sweep.config).parent.name, **summary, "trials": trials})


def main():
    assert not PROJECT.exists() and not ANSWERS.exists()
    labels = write_stores_and_tables()
    for run, (store, *settings) in RUNS.items():
        pgcl_dist.run(f"data.name=stores/{store}", *SMALL, *settings, out=f"runs/{run}")
    for prompt, (run, *settings) in PROMPTS.items():
        pgcl_dist.predict(
            *encoder_of(run), *settings, labels=labels[RUNS[run][0]], save_prompt=f"prompts/{prompt}"
        )
    write_model()
    with interrupted_after("pgcl_dist.training.step.Stepper.__call__", 5):
        pgcl_dist.pretrain(*HALF_RUN)
    with interrupted_after("pgcl_dist.search.journal.Journal.add", 6):
        pgcl_dist.sweep(*HALF_SWEEP)
    for folder in ("stores", "tables", "runs", "prompts", "model"):
        shutil.copytree(folder, PROJECT / folder)
    record_answers()


if __name__ == "__main__":
    main()
