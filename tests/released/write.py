"""Writes a release's project/ and answers/. They stand for users' files, so they are never rewritten.

This is how 0.2.0 wrote v0_2/. For a new release, add a `Release` to questions.py, name it below, and add
whatever that release newly stores. Then, with the release on `$PYTHONPATH` and from an empty /data/project
(paths get stored), run `python .../tests/released/write.py`.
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
from questions import HALF_RUN, HALF_SWEEP, RELEASES, SMALL, V0_2, encoder_of, film_tables, scores

import pgcl_dist

RELEASE = V0_2
NUM_NODES, NUM_LATE = 90, 6
CLASS_NAMES = np.array(["red", "green", "blue"])
WORDS = np.array([start + end for start in ("ba", "de", "ki", "lo", "mu", "pa") for end in "cfgnprstvz"])
random = np.random.RandomState(0)
MEANS = 0.5 * random.randn(3, 4 + len(WORDS))


def made_up_edges(sources, targets, count):
    """Mostly within a class: node `i` is in class `i % 3`."""
    source, target = random.randint(len(sources), size=count), random.randint(len(targets), size=count)
    edges = pd.DataFrame({"source": sources[source], "target": targets[target]})
    return edges[(source % 3 == target % 3) | (random.rand(count) < 0.2)].drop_duplicates()


def made_up_nodes(ids):
    classes = np.arange(len(ids)) % 3
    values = MEANS[classes] + random.randn(len(ids), MEANS.shape[1])
    nodes = {
        "id": ids,
        "name": [f"Name{number}" for number in range(len(ids))],
        "age": np.where(random.rand(len(ids)) < 0.05, np.nan, np.round(40 + 8 * values[:, 0])),
        "spend": np.round(np.exp(3 + 2 * values[:, 1]), 2),
        "city": np.array(["Lima", "Oslo", "Pune", "Riga"])[np.digitize(values[:, 2], [-0.7, 0, 0.7])],
        "since": pd.to_datetime(18000 + np.round(400 * values[:, 3]), unit="D").strftime("%d/%m/%Y"),
        "text": [" ".join(WORDS[row]) for row in values[:, 4:] > np.linspace(1, 2.2, len(WORDS))],
        "label": CLASS_NAMES[classes],
    }
    return pd.DataFrame(nodes)


def made_up_molecules(count):
    groups = (["C", "CC", "C(C)", "c1ccccc1", "C(Cl)"], ["C", "CO", "C(=O)", "CN", "c1ccncc1"])
    numbers = random.permutation(count)
    smiles = ["".join(random.choice(groups[number % 2], random.randint(2, 5))) for number in numbers]
    return pd.DataFrame(
        {"id": [f"m{n}" for n in numbers], "smiles": smiles, "label": CLASS_NAMES[numbers % 2]}
    )


def named(prefix, count):
    return random.permutation([f"{prefix}{number}" for number in range(count)])


def save_table(name, table):
    table.drop(columns="label", errors="ignore").to_csv(f"tables/{name}.csv", index=False)


def write_films():
    """Returns the movies. Users have no table, and share some ids with the movies."""
    users, movies, late = named("", 30), named("", 60), named("late", NUM_LATE)
    for prefix, films, count in (("first", movies, 600), ("new", movies, 600), ("late", late, 60)):
        ratings = made_up_edges(users, films, count).set_axis(["user", "movie"], axis=1)
        save_table(f"{prefix}_ratings", ratings.assign(weight=random.choice([-1, 1, 2.5, 5], len(ratings))))
        save_table(f"{prefix}_follows", made_up_edges(users, users, count // 3))
        save_table(f"{prefix}_movies", made_up_nodes(films))
    nodes = made_up_nodes(movies)
    pgcl_dist.import_tables(film_tables("first")[0], {"movie": nodes}, directed=True, out="stores/films")
    for table in Path("tables").glob("first_*"):
        table.unlink()
    save_table("film_pairs", pd.DataFrame({"source": users[:20], "target": movies[20:40]}))
    return nodes


def write_stores_and_tables():
    """Returns the labels for each prompt that does not take those of `node`."""
    Path("tables").mkdir()
    ids = random.permutation(["007", "7", "NA", "Zoë", *(f"n{number}" for number in range(4, NUM_NODES))])
    edges, nodes = made_up_edges(ids, ids, 6 * NUM_NODES), made_up_nodes(ids)
    molecules = made_up_molecules(48)
    pgcl_dist.import_tables(edges, nodes, undirected=True, out="stores/people")
    pgcl_dist.import_tables(edges, nodes[["id", "label"]], undirected=True, out="stores/roads")
    payments = edges.assign(weight=random.randint(1, 50, len(edges)))
    pgcl_dist.import_tables(payments, nodes.drop(columns="text"), directed=True, out="stores/shops")
    pgcl_dist.import_tables(molecules=molecules, out="stores/molecules")
    movies = write_films()

    others, late = named("n", NUM_NODES), named("late", NUM_LATE)
    save_table("new_edges", made_up_edges(others, others, 6 * NUM_NODES))
    save_table("new_people", made_up_nodes(others))
    save_table("late_edges", made_up_edges(late, ids, 10 * NUM_LATE))
    save_table("late_people", made_up_nodes(late))
    save_table("late_roads", pd.DataFrame({"id": late}))
    save_table("other_molecules", made_up_molecules(12))
    save_table("pairs", pd.DataFrame({"source": ids[:30], "target": ids[31:61]}))

    earlier = pd.read_csv(RELEASES[0].answers / "predictions_node.csv", dtype=str, keep_default_na=False)
    tables = {
        "node": nodes[:12],
        "forest": nodes[:45],
        "multi_label": nodes.assign(label=nodes.label + np.where(nodes.age > 40, "|old", ""))[:18],
        "number": nodes[:24].assign(label=nodes.spend),
        "graph": molecules[:24],
        "typed": movies[:12],
        "earlier_encoder": earlier[:12],
        "earlier_featureless": earlier[:12],
    }
    return {name: table[["id", "label"]] for name, table in tables.items()}


def write_prompts(labels):
    for prompt, (run, *settings) in RELEASE.prompts.items():
        options = {
            "labels": labels.get(prompt, labels["node"]),
            "target": {"multi_label": "multi-label", "number": "number"}.get(prompt),
        }
        pgcl_dist.predict(*encoder_of(run), *settings, save_prompt=f"prompts/{prompt}", **options)


def write_model():
    address = pgcl_dist.predict(*encoder_of("node"), prompt="prompts/node", log_model="people").model
    mlflow.artifacts.download_artifacts(address, dst_path="model")
    shutil.rmtree("model/code")  # so that the pgcl_dist under test has to load it


@contextmanager
def interrupted_after(function, calls):
    """Presses Ctrl-C once `function` has run that often."""
    original = resolve_name(function)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

    def counted(*arguments):
        result = original(*arguments)
        if spy.call_count == calls:
            signal.raise_signal(signal.SIGINT)
        return result

    with patch(function, autospec=True, side_effect=counted) as spy, suppress(KeyboardInterrupt):
        yield


def record(name, content):
    (RELEASE.answers / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def record_answers():
    RELEASE.answers.mkdir()
    for name, question in RELEASE.tables.items():
        question().to_csv(RELEASE.answers / f"{name}.csv", index=False, float_format="%.6g")
    record("scores", {run: scores(run) for run in RELEASE.runs})

    run = pgcl_dist.pretrain(*HALF_RUN)
    shutil.copyfile(Path(run.encoder, "weights.safetensors"), RELEASE.answers / "resumed_run.safetensors")
    summary = {"resumed_from_step": run.pretrain.resumed_from_step, "loss": run.pretrain.loss}
    record("resumed_run", {"folder": Path(run.encoder).parent.name, **summary})

    sweep = pgcl_dist.sweep(*HALF_SWEEP).datasets[0]
    trials = [
        {"state": trial.state, "values": trial.values, "accuracy": trial.scores("accuracy")}
        for trial in sorted(sweep.trials, key=lambda trial: trial.number)
    ]
    summary = {name: getattr(sweep, name) for name in ("resumed_trials", "winner", "settings", "metrics")}
    record("resumed_sweep", {"folder": Path(sweep.config).parent.name, **summary, "trials": trials})
    # The finished sweep's winner, for the encoder that the half-finished sweep already has.
    shutil.copyfile(sweep.config, RELEASE.project / "best.yaml")


def main():
    assert not RELEASE.project.exists() and not RELEASE.answers.exists()
    for earlier in RELEASES[: RELEASES.index(RELEASE)]:
        shutil.copytree(earlier.project, earlier.name)
    labels = write_stores_and_tables()
    for run, (store, *settings) in RELEASE.runs.items():
        pgcl_dist.run(f"data.name=stores/{store}", *SMALL, *settings, out=f"runs/{run}")
    write_prompts(labels)
    write_model()
    with interrupted_after("pgcl_dist.encoder.training.Stepper.__call__", 5):
        pgcl_dist.pretrain(*HALF_RUN)
    with interrupted_after("pgcl_dist.sweeps.journal.Journal.add", 6):
        pgcl_dist.sweep(*HALF_SWEEP)
    for folder in ("stores", "tables", "runs", "prompts", "model"):
        shutil.copytree(folder, RELEASE.project / folder)
    record_answers()


if __name__ == "__main__":
    main()
