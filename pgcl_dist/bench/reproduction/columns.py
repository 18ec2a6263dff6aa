"""From config files and folders to the columns of the tables."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pgcl_dist.bench.reproduction.benchmark import benchmark_of
from pgcl_dist.bench.reproduction.plan import ConfiguredBenchmark
from pgcl_dist.config import Config, DataConfig, load_config, with_defaults
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.store import GraphStore

PAPER_FOLDER = "paper"


def read_columns(
    paths: Sequence[Path], overrides: Config, num_splits: int, open_store: Callable[[DataConfig], GraphStore]
) -> list[ConfiguredBenchmark]:
    """One column for each dataset and kind of task. With no paths, the one that `overrides` describes."""
    given = dict(pair for path in paths for pair in _configs(path))
    stores: dict[DataConfig, GraphStore] = {}

    def open_task(config: Config) -> Task[Any]:
        config = load_config(config, overrides)
        if config.data not in stores:
            stores[config.data] = open_store(config.data)
        store = stores[config.data]
        return task_of(with_defaults(config, store.num_instances, store.is_graph_set), store)

    if not paths:
        return [ConfiguredBenchmark(benchmark_of(open_task(Config()), num_splits))]
    columns: dict[tuple[Path, str], ConfiguredBenchmark] = {}
    origins: dict[tuple[Path, str, str], Path] = {}
    # Recipes come first, since the first config of a column fixes its tasks.
    for path in sorted(given, key=_is_paper):
        task, row = open_task(given[path]), "paper" if _is_paper(path) else "recipe"
        kind = task.config.task.kind
        place = task.store.path, kind
        if (first := origins.setdefault((*place, row), path)) != path:
            raise PGCLError(f"{first} and {path} are both for {kind} tasks on {task.given.name}. Give one.")
        if place not in columns:
            columns[place] = ConfiguredBenchmark(benchmark_of(task, num_splits))
        columns[place].configs[row] = given[path]
    return list(columns.values())


def _is_paper(path: Path) -> bool:
    return PAPER_FOLDER in (path.parent.name, path.parent.parent.name)


def _is_sweep(config: Config) -> bool:
    """A recipe has a `sweep` section too, which records the search that found it."""
    return "sweep" in config.model_fields_set and config.sweep.labels_read is None


def _configs(path: Path) -> Iterator[tuple[Path, Config]]:
    if not path.is_dir():
        yield path.resolve(), _read(path)
        return
    files = sorted(
        file for file in path.rglob("*") if file.suffix.lower() in (".yaml", ".yml") and file.name[0] != "."
    )
    found = [(file.resolve(), config) for file in files if not _is_sweep(config := _read(file))]
    if not found:
        raise PGCLError(f"{path} holds no YAML config of a dataset.")
    yield from found


def _read(path: Path) -> Config:
    try:
        return load_config(path)
    except PGCLError as error:
        raise PGCLError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
