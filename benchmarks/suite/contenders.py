"""Who answers in the suite: this code, a release, and the plain methods."""

import json
import os
import shutil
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
from benchmarks.suite.graphs import NAMED, Graph
from benchmarks.suite.plain import Answers, PlainMethods
from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.folder import is_encoder
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder, load_encoder
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.folder import folder_name
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.storage.checksums import digest, digest_files
from pgcl_dist.sweeps.results import RECIPE
from pgcl_dist.workflows.arguments import open_graph
from pgcl_dist.workflows.opening import given_labels

REPOSITORY, PACKAGE = Path(__file__).parents[2], Path(pgcl_dist.__file__).parent
KEPT_CACHES = 3
Method = Callable[[np.ndarray], Answers]


@dataclass(frozen=True)
class Contender:
    name: str
    """That of its results."""
    key: str
    """Stands for its code and settings. A cell that was scored under another is scored again."""
    prepare: Callable[[Graph], Method]
    """Does the work that needs no labels."""


def ours(
    name: str, settings: Sequence[str], sweep: Path | None = None, without: Sequence[str] = ()
) -> Contender:
    """The calls that `predict` makes, under `settings`: config files and `key=value` words.

    With the folder of a `sweep` across families, each graph starts from what the other families chose.
    `without` names kinds of view to leave out of each graph's bank.
    """
    asked, recipes = load_config(*settings), sorted(sweep.glob(f"*/{RECIPE}")) if sweep else []

    def prepare(graph: Graph) -> Method:
        chosen = sweep and sweep / folder_name(graph.task.given) / RECIPE
        config, store = open_graph(load_config(chosen, asked, {"data.name": graph.address}))
        frozen, task = _encoder(graph, config), task_of(config, store)
        if without:
            kept = [view for view in task.settings().views if view.partition(":")[0] not in without]
            task = task_of(load_config(config, {"prompt.views": kept}), store)
        # With a scratch folder, the views of a small graph are cached too.
        pipeline = Pipeline(frozen, task, task.store, RowMapper(cache_dir("views")))

        def method(given: np.ndarray) -> Answers:
            prompt = pipeline.fit(given_labels(pipeline, [pd.DataFrame(_label_table(graph, given))]))
            scores = pipeline.predict(prompt, graph.scored).probabilities(slice(None))
            yield "", scores[:, np.argsort(prompt.class_names)]

        return method

    key = digest(_code_in(PACKAGE), asked.model_dump(mode="json"), digest_files(*recipes), *without)
    return Contender(name, key, prepare)


def cache_in(folder: Path) -> Path:
    """A cache for this code's views, so that an edited view is built again. The oldest caches are deleted."""
    cache = folder / _code_in(PACKAGE / "views", PACKAGE / "ops")[:8]
    cache.mkdir(parents=True, exist_ok=True)
    cache.touch()
    for old in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[KEPT_CACHES:]:
        shutil.rmtree(old)
    return cache


def _code_in(*folders: Path) -> str:
    return digest_files(*(path for folder in folders for path in sorted(folder.rglob("*.py"))))


def _encoder(graph: Graph, config: Config) -> FrozenEncoder:
    """A kept encoder of this graph and these pre-training settings, or else a new one."""
    wanted = config.model_dump(include=FROZEN_SETTINGS)
    out = graph.folder / "encoders" / graph.name / digest(wanted, graph.task.store.fingerprint)[:8]
    if not is_encoder(out / "encoder"):
        pgcl_dist.pretrain(wanted, "tracking.enabled=false", data=graph.address, out=str(out))
    return load_encoder(out / "encoder")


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
        code = Path(scratch)  # gets only the package, since the release's benchmarks would hide these
        if (package := Path(version, "pgcl_dist")).is_dir():
            (code / "pgcl_dist").symlink_to(package.resolve())
        else:
            archive = subprocess.check_output(["git", "archive", version, "pgcl_dist"], cwd=REPOSITORY)
            subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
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
                assert process.stdout is not None
                print(json.dumps(request), file=process.stdin, flush=True)
                if not (reply := process.stdout.readline().strip()):
                    sys.exit(f"The release failed on {graph.name}.")
                yield "", np.load(reply)

            yield Contender("release", _code_in(code / "pgcl_dist"), lambda graph: partial(method, graph))


def plain_methods(names: Sequence[str]) -> list[Contender]:
    """They share their work on a graph."""
    latest: dict[str, PlainMethods] = {}

    def prepare(name: str, graph: Graph) -> Method:
        if graph.name not in latest:
            latest.clear()
            latest[graph.name] = PlainMethods(graph)
        return getattr(latest[graph.name], name)

    return [Contender(name, "", partial(prepare, name)) for name in names]
