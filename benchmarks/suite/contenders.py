"""Who answers in the suite: this code, a release, and the plain methods."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import pgcl_dist
from benchmarks.job import unpacked
from benchmarks.job_contenders import REPOSITORY
from benchmarks.suite.graphs import NAMED, Graph
from benchmarks.suite.plain import Answers, PlainMethods
from pgcl_dist.api.applying import given_labels
from pgcl_dist.api.sources import open_graph
from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder, load_encoder
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.checksums import digest, digest_files

Method = Callable[[np.ndarray], Answers]


@dataclass(frozen=True)
class Contender:
    name: str
    """That of its results."""
    key: str
    """Stands for its code and settings. A cell that was scored under another is scored again."""
    prepare: Callable[[Graph], Method]
    """Does the work that needs no labels."""


def ours(name: str, settings: Sequence[str]) -> Contender:
    """The calls that `predict` makes, under `settings`: config files and `key=value` words."""
    asked = load_config(*settings)
    code = digest_files(*sorted(Path(pgcl_dist.__file__).parent.rglob("*.py")))

    def prepare(graph: Graph) -> Method:
        config, store = open_graph(load_config(asked, {"data.name": graph.address}))
        frozen, task = _encoder(graph, config), task_of(config, store)
        pipeline = Pipeline(frozen, task, task.store)

        def method(given: np.ndarray) -> Answers:
            prompt = pipeline.fit(given_labels(pipeline, [pd.DataFrame(_label_table(graph, given))]))
            scores = pipeline.predict(prompt, graph.scored).probabilities(slice(None))
            yield "", scores[:, np.argsort(prompt.class_names)]

        return method

    return Contender(name, digest(code, asked.model_dump(mode="json")), prepare)


def _encoder(graph: Graph, config: Config) -> FrozenEncoder:
    """A kept encoder of this graph and these pre-training settings, or else a new one."""
    wanted, folder = config.model_dump(include=FROZEN_SETTINGS), graph.folder / "encoders" / graph.name
    for frozen in map(load_encoder, sorted(folder.glob("*/encoder"))):
        is_same_graph = graph.task.is_training_graph_of(frozen)
        if is_same_graph and frozen.config.model_dump(include=FROZEN_SETTINGS) == wanted:
            return frozen
    out = str(folder / digest(wanted, graph.task.store.fingerprint)[:8])
    trained = pgcl_dist.pretrain(wanted, "tracking.enabled=false", data=graph.address, out=out)
    return load_encoder(Path(trained))


def _label_table(graph: Graph, given: np.ndarray) -> dict[str, list[str]]:
    """The classes get names that sort as their numbers do."""
    return {"id": _ids(graph, given), "label": [f"class {label:04d}" for label in graph.y[given]]}


def _ids(graph: Graph, rows: np.ndarray) -> list[str]:
    return InstanceIds(graph.task.store).take(rows).to_pylist()


@contextmanager
def release(version: str, folder: Path) -> Iterator[Contender]:
    """`version` is a git ref, or a folder that holds pgcl_dist. It works in `folder`, with its own cache."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        code = Path(scratch)
        if (source := unpacked(version, code)) != code:  # only its package: its benchmarks would hide these
            (code / "pgcl_dist").symlink_to(source / "pgcl_dist")
        places = {"PYTHONPATH": f"{code}{os.pathsep}{REPOSITORY}", "PGCL_CACHE": str(folder / "cache")}
        command, pipe = [sys.executable, "-m", "benchmarks.suite.release"], subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, cwd=folder, env=os.environ | places
        ) as process:

            def method(graph: Graph, given: np.ndarray) -> Answers:
                request = {
                    "name": graph.name,
                    "tables": None if graph.name in NAMED else str(graph.tables),
                    "labels": _label_table(graph, given),
                    "scored": _ids(graph, graph.scored),
                }
                print(json.dumps(request), file=process.stdin, flush=True)
                if not (reply := process.stdout.readline().strip()):
                    sys.exit(f"The release failed on {graph.name}.")
                yield "", np.load(reply)

            key = digest_files(*sorted((code / "pgcl_dist").rglob("*.py")))
            yield Contender("release", key, lambda graph: partial(method, graph))


def plain_methods(names: Sequence[str]) -> list[Contender]:
    """They share their work on a graph."""
    latest: dict[str, PlainMethods] = {}

    def prepare(name: str, graph: Graph) -> Method:
        if graph.name not in latest:
            latest.clear()
            latest[graph.name] = PlainMethods(graph)
        return getattr(latest[graph.name], name)

    return [Contender(name, "", partial(prepare, name)) for name in names]
