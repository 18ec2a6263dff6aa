"""The baselines' cells. Their keys hold nothing of PGCL's own settings."""

from dataclasses import asdict

from pgcl_dist.bench.baselines import scoring
from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.reproduction.benchmark import Benchmark, tasks_key
from pgcl_dist.bench.reproduction.cells import Cell, as_lists
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tasks.metrics import classification_scores, largest_class_confusion


def baseline_key(name: str, benchmark: Benchmark) -> str:
    search = (
        None if benchmark.kind == "link" else tasks_key(benchmark.search[: scoring.num_search_tasks(name)])
    )
    plan = asdict(BASELINES[name].plans[benchmark.kind])
    return digest(name, scoring.REVISION, plan, benchmark.key, search)


def measure_largest_class(benchmark: Benchmark) -> Cell:
    return Cell(as_lists(classification_scores(largest_class_confusion(benchmark.final))))


def measure_baseline(name: str, benchmark: Benchmark) -> Cell:
    if benchmark.kind == "link":
        outcome = scoring.score_links(name, benchmark.splits)
    else:
        outcome = scoring.score_classification(name, benchmark.store, benchmark.search, benchmark.final)
    facts = outcome.tuned_parameters, outcome.is_transductive, outcome.chosen, outcome.candidates
    return Cell(as_lists(outcome.per_task), *facts)
