"""What is asked of each release's project, from inside its folder and through the public API alone."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

import pgcl_dist

UNTRACKED = "tracking.enabled=false"
NARROW = "prompt.components=12"  # keeps a saved prompt small
SMALL = (
    "model.hidden_channels=8",
    "pretrain.batch_size=33",
    "pretrain.steps=10",
    "sampler.num_neighbors=[3, 3]",
    "task.num_tasks=10",
    "device=cpu",
)
HALF_RUN = ("data.name=stores/people", *SMALL, "seed=1", "pretrain.checkpoint_every=5")
HALF_SWEEP = (
    "data.name=stores/shops",
    *SMALL,
    "sweep.num_samples=12",
    "sweep.num_tasks=18",
    "sweep.concurrency=1",
)
# The finished runs of every release: each one's store and other settings. No store's ids are in order.
RUNS = {
    "node": ("people",),  # text, numbers and categories
    "featureless": ("roads",),
    "graph": ("molecules",),  # from 0.2.0, read by RDKit
    "link": ("shops", "task.kind=link"),  # numbers and categories; from 0.2.0, direction and weights
}
# The saved prompts of every release: each one's run, and the other settings that it was fitted with.
PROMPTS = {
    "node": ("node",),
    "featureless": ("featureless",),
    "graph": ("graph",),
    "paper": ("node", "prompt.kind=vectors"),
}


@dataclass(frozen=True)
class Release:
    """A folder with the `project/` that a release wrote, and the `answers/` that it gave."""

    name: str
    runs: dict[str, tuple[str, ...]]
    prompts: dict[str, tuple[str, ...]]
    other_tables: dict[str, Callable]

    @property
    def project(self):
        return Path(__file__).with_name(self.name) / "project"

    @property
    def answers(self):
        return self.project.with_name("answers")

    @property
    def tables(self):
        """For the name of each recorded table, the call that gives it."""
        return {
            **{f"embeddings_{run}": partial(embeddings, run) for run in self.runs},
            **{
                f"predictions_{name}": partial(answers, run, name) for name, (run, *_) in self.prompts.items()
            },
            **self.other_tables,
        }

    def __str__(self):
        return self.name

    def copy_project(self, folder):
        """The projects of earlier releases go inside it, each under its release's name."""
        shutil.copytree(self.project, folder)
        for earlier in RELEASES[: RELEASES.index(self)]:
            shutil.copytree(earlier.project, folder / earlier.name)
        return folder

    def recorded_table(self, name):
        text = dict.fromkeys(["id", "label", "labels", "source", "target"], str)
        return pd.read_csv(self.answers / f"{name}.csv", dtype=text, keep_default_na=False)

    def recorded(self, name):
        return json.loads((self.answers / f"{name}.json").read_text())


def encoder_of(run):
    """A run is one of the project's own, or one of an earlier release's project, as in `v0_1/node`."""
    return str(Path(run).parent / "runs" / Path(run).name / "encoder"), "device=cpu"


def embeddings(run):
    return pgcl_dist.embed(*encoder_of(run)).to_pandas()


def answers(run, prompt, *graph, **options):
    options |= {"prompt": f"prompts/{prompt}", "probabilities": prompt != "number"}
    encoder, device = encoder_of(run)
    return pgcl_dist.predict(encoder, *graph, device, UNTRACKED, **options).to_pandas()


def answers_like(run, edges, nodes):
    return answers(run, run, pgcl_dist.import_tables(edges, nodes, like=f"runs/{run}/encoder").store)


def answers_for_new_nodes(run, edges, nodes):
    return answers(run, run, new_edges=edges, new_nodes=nodes)


def answers_after_appending(run, store, edges, nodes):
    grown = pgcl_dist.import_tables(edges, nodes, append=f"stores/{store}", out=f"stores/more_{store}")
    return answers(run, run, grown.store)


def answers_for_other_molecules():
    return answers("graph", "graph", pgcl_dist.import_tables(molecules="tables/other_molecules.csv").store)


def link_scores(run, pairs, **options):
    return pgcl_dist.links(*encoder_of(run), pairs=f"tables/{pairs}.csv", **options).to_pandas()


def scores(run):
    return pgcl_dist.evaluate(*encoder_of(run), UNTRACKED).metrics


def film_tables(prefix):
    relations = {"user:rates:movie": "ratings", "user:follows:user": "follows"}
    edges = {relation: f"tables/{prefix}_{name}.csv" for relation, name in relations.items()}
    return edges, {"movie": f"tables/{prefix}_movies.csv"}


OTHER_PEOPLE = "tables/new_edges.csv", "tables/new_people.csv"
LATE_PEOPLE = "tables/late_edges.csv", "tables/late_people.csv"
LATE_ROADS = "tables/late_edges.csv", "tables/late_roads.csv"

V0_1 = Release(
    "v0_1",
    RUNS,
    PROMPTS,
    {
        "predictions_on_new_tables": partial(answers_like, "node", *OTHER_PEOPLE),
        "link_scores": partial(link_scores, "link", "pairs"),
    },
)
V0_2 = Release(
    "v0_2",
    {
        **RUNS,
        "typed": ("films",),  # types, direction, weights of both signs, and every kind of column
        "rows": ("people", "sampler.order=rows"),
        "sampled": ("people", "model.embedding=sampled"),
    },
    {
        **PROMPTS,
        "graph": ("graph", NARROW),  # with a forest
        "multi_label": ("node", NARROW),
        "number": ("node", NARROW),
        "forest": ("node", NARROW),
        "typed": ("typed",),
        "directed": ("link", "task.kind=node"),
        "rows": ("rows", NARROW),
        "sampled": ("sampled", NARROW),
        "edition_1": ("node", "prompt.edition=1"),
        "edition_2": ("node", "prompt.edition=2"),
        "earlier_encoder": ("v0_1/node",),
        "earlier_featureless": ("v0_1/featureless",),
    },
    {
        **V0_1.other_tables,
        "predictions_on_new_films": partial(answers_like, "typed", *film_tables("new")),
        "predictions_on_new_molecules": answers_for_other_molecules,
        "predictions_for_late_people": partial(answers_for_new_nodes, "node", *LATE_PEOPLE),
        "predictions_for_late_roads": partial(answers_for_new_nodes, "featureless", *LATE_ROADS),
        "predictions_for_late_films": partial(answers_for_new_nodes, "typed", *film_tables("late")),
        "predictions_with_late_people": partial(answers_after_appending, "node", "people", *LATE_PEOPLE),
        "predictions_with_late_roads": partial(answers_after_appending, "featureless", "roads", *LATE_ROADS),
        "predictions_with_late_films": partial(
            answers_after_appending, "typed", "films", *film_tables("late")
        ),
        "link_scores_typed": partial(link_scores, "typed", "film_pairs", type="user:movie"),
    },
)
RELEASES = (V0_1, V0_2)
