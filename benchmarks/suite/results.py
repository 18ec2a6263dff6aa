"""The suite's results: a file for each method, graph and budget of labels, and the tables made of them."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite.contenders import Contender
from benchmarks.suite.graphs import DRAWS, FAMILY_OF, Graph
from benchmarks.suite.plain import METHODS
from pgcl_dist.storage.files import atomic_file

BEST_PLAIN = "best plain"


def score_cells(contender: Contender, graph: Graph, budgets: Sequence[str], times: int) -> None:
    """Score the cells that are not yet there, on `times` as many draws as usual."""
    method = None
    for budget in budgets:
        path = graph.folder / "results" / contender.name / f"{graph.name}-{budget}.json"
        count, kept = times * DRAWS[budget], json.loads(path.read_text()) if path.exists() else {}
        if kept.get("key") == contender.key and kept["draws"] >= count:
            continue
        method, scores, start = method or contender.prepare(graph), defaultdict(list), time.process_time()
        for number in range(count):
            given = graph.draw(budget, number)
            for setting, answers in method(given):
                scores[setting].append(graph.mark(given, answers))
        cell = {"graph": graph.name, "budget": budget, "key": contender.key, "draws": count, "scores": scores}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as draft:
            draft.write_text(json.dumps(cell | {"cpu_seconds": time.process_time() - start}))


def read_scores(folder: Path, name: str) -> pd.Series:
    """A method's score by budget, graph and draw; under the setting that the other families chose."""
    cells = [json.loads(path.read_text()) for path in (folder / "results" / name).glob("*.json")]
    rows = [
        (cell["budget"], cell["graph"], draw, setting, score)
        for cell in cells
        for setting, scores in cell["scores"].items()
        for draw, score in enumerate(scores)
    ]
    scores = pd.DataFrame(rows, columns=["budget", "graph", "draw", "setting", "score"])
    return choose_on_other_families(scores).set_index(["budget", "graph", "draw"])["score"].rename(name)


def choose_on_other_families(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each budget and family, the setting with the best mean over the other families' graphs."""
    kept, families = [scores[:0]], scores["graph"].map(FAMILY_OF)
    for (budget, family), own in scores.groupby(["budget", families]):
        others = scores[(scores["budget"] == budget) & (families != family)]
        means = others.groupby(["setting", "graph"])["score"].mean().groupby("setting").mean()
        kept.append(own[own["setting"] == (means.idxmax() if len(means) else own["setting"].min())])
    return pd.concat(kept)


def report(folder: Path, name: str, against: str, graphs: Sequence[str], budgets: Sequence[str]) -> str:
    """Each budget's table of graphs, and then the means and the run `name`'s paired leads."""
    names = list(dict.fromkeys([name, against, "release", *METHODS]))
    found = [scores for each in names if len(scores := read_scores(folder, each))]
    if not found:
        return "There are no results yet."
    draws = pd.concat(found, axis=1).query("graph in @graphs and budget in @budgets")
    # Runs may differ in their number of draws, so a lead is taken draw by draw.
    means = draws.groupby(["budget", "graph"]).mean()
    if plain := [method for method in METHODS if method in means]:
        means[BEST_PLAIN] = means[plain].max(axis=1)
    leads = pd.DataFrame(index=means.index)
    if name in means and against in means and against != name:
        leads[f"over {against}"] = (draws[name] - draws[against]).groupby(["budget", "graph"]).mean()
    if name in means and plain:
        leads[f"over {BEST_PLAIN}"] = means[name] - means[BEST_PLAIN]
    parts, summary = [], {}
    for budget in (budget for budget in budgets if budget in means.index):
        table = means.join(leads).loc[budget].reindex(graphs)
        parts.append(f"Labels: {_title(budget)}\n{table.to_string(float_format='%.1f', na_rep='-')}")
        summary[_title(budget)] = {
            title: _mean_and_error(column) if title in leads else f"{column.mean():.1f}"
            for title, column in table.dropna(axis=1).items()
        }
    caption = "Means, where every graph has a score. A lead has its standard error and its worst graph."
    return "\n\n".join([*parts, f"{caption}\n{pd.DataFrame(summary).to_string(na_rep='-')}"])


def _title(budget: str) -> str:
    return budget if budget.endswith("%") else f"{budget} a class"


def _mean_and_error(leads: pd.Series) -> str:
    return f"{leads.mean():+.2f} ± {leads.sem():.2f} ({np.min(leads):+.1f})"
