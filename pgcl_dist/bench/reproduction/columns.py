"""From config files and folders to the columns of the tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.plan import Column
from pgcl_dist.config import Config, DataConfig, load_config, with_defaults
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore

PAPER_FOLDER = "paper"


def read_columns(
    paths: Sequence[Path], overrides: Config, num_splits: int, open_store: Callable[[DataConfig], GraphStore]
) -> list[Column]:
    """One column for each dataset and kind of task. With no paths, the one that `overrides` describes."""
    given = dict(pair for path in paths for pair in _configs(path))
    stores: dict[DataConfig, GraphStore] = {}

    def benchmark_of(config: Config) -> Benchmark:
        config = load_config(config, overrides)
        if config.data not in stores:
            stores[config.data] = open_store(config.data)
        store = stores[config.data]
        config = with_defaults(config, store.num_instances, store.is_graph_set)
        return Benchmark(store, config.task, config.sampler.order, num_splits)

    if not paths:
        return [Column(benchmark_of(Config()))]
    columns: dict[tuple[Path, str], Column] = {}
    origins: dict[tuple[Path, str, str], Path] = {}
    # Recipes come first, since the first config of a column fixes its tasks.
    for path in sorted(given, key=_is_paper):
        benchmark, row = benchmark_of(given[path]), "paper" if _is_paper(path) else "recipe"
        place = benchmark.store.path, benchmark.kind
        if (first := origins.setdefault((*place, row), path)) != path:
            raise PGCLError(
                f"{first} and {path} are both for {benchmark.kind} tasks on {benchmark.name}. Give one."
            )
        column = columns.get(place, Column(benchmark))
        columns[place] = (
            replace(column, paper=given[path]) if row == "paper" else replace(column, recipe=given[path])
        )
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
