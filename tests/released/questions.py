"""What is asked of the released project, from inside its folder and through the public API alone."""

import json
from functools import partial
from pathlib import Path

import pandas as pd

import pgcl_dist

PROJECT, ANSWERS = Path(__file__).with_name("project"), Path(__file__).with_name("answers")
UNTRACKED = "tracking.enabled=false"
SMALL = (
    "model.hidden_channels=8",
    "pretrain.batch_size=33",
    "pretrain.steps=10",
    "sampler.num_neighbors=[3, 3]",
    "task.num_tasks=10",
    "device=cpu",
)
# Each finished run's store and other settings. No store's ids are in order.
RUNS = {
    "node": ("people",),  # text, numbers and categories
    "featureless": ("roads",),
    "graph": ("molecules",),
    "link": ("shops", "task.kind=link"),  # numbers and categories
}
# Each saved prompt's run and other settings.
PROMPTS = {
    "node": ("node",),
    "featureless": ("featureless",),
    "graph": ("graph",),
    "paper": ("node", "prompt.kind=vectors"),
}
HALF_RUN = ("data.name=stores/people", *SMALL, "seed=1", "pretrain.checkpoint_every=5")
HALF_SWEEP = (
    "data.name=stores/shops",
    *SMALL,
    "sweep.num_samples=12",
    "sweep.num_tasks=18",
    "sweep.concurrency=1",
)


def encoder_of(run):
    return f"runs/{run}/encoder", "device=cpu"


def embeddings(run):
    return pgcl_dist.embed(*encoder_of(run)).to_pandas()


def predictions(prompt):
    encoder = encoder_of(PROMPTS[prompt][0])
    return pgcl_dist.predict(*encoder, prompt=f"prompts/{prompt}", probabilities=True).to_pandas()


def predictions_on_new_tables():
    tables = "tables/new_edges.csv", "tables/new_people.csv"
    store = pgcl_dist.import_tables(*tables, like="runs/node/encoder").store
    return pgcl_dist.predict(
        "runs/node/encoder", store, prompt="prompts/node", probabilities=True, device="cpu"
    ).to_pandas()


def link_scores():
    return pgcl_dist.links(*encoder_of("link"), pairs="tables/pairs.csv").to_pandas()


TABLES = {
    **{f"embeddings_{run}": partial(embeddings, run) for run in RUNS},
    **{f"predictions_{prompt}": partial(predictions, prompt) for prompt in PROMPTS},
    "predictions_on_new_tables": predictions_on_new_tables,
    "link_scores": link_scores,
}


def scores(run):
    return pgcl_dist.evaluate(*encoder_of(run), UNTRACKED).metrics


def recorded_table(name):
    return pd.read_csv(ANSWERS / f"{name}.csv", dtype={"id": str}, keep_default_na=False)


def recorded(name):
    return json.loads((ANSWERS / f"{name}.json").read_text())
