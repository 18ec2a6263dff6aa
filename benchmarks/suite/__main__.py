"""Every labelled node graph, at 1, 5 and 20 labels a class and at 10% of the nodes, beside plain methods.

python -m benchmarks.suite runs/suite
python -m benchmarks.suite runs/suite --methods release
python -m benchmarks.suite runs/suite --methods ours --name raw --settings pretrain.steps=0 --against ours

ours          the fit and the answers of `predict`, under --settings
release       those of --release, which imports and pre-trains for itself
propagation   label propagation
logistic      logistic regression on principal components of the features
sgc           the same on those components smoothed over the graph
forest        a random forest on own components, neighbours' means and neighbours' labels

All get the same seeded draws of labels, and are scored on up to 3,000 other labelled nodes: by accuracy, or
by AUC for two classes. A plain method has a small grid of settings (plain.py). For each budget of labels, a
family of graphs is scored under the setting with the best mean over the other families. "Best plain" picks a
method for each graph on its test nodes, so it is optimistic.

FOLDER keeps the stores (graphs/), the encoders (encoders/), the views (view-caches/) and each cell of results
(results/NAME/), so the same command resumes. A cell of ours is scored again once the code or the settings
have changed; give a run a --name to keep it. After a change to the code that imports, pre-trains or runs a
plain method, delete the folder that it wrote.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.suite import contenders
from benchmarks.suite.graphs import DRAWS, FAMILIES, FAMILY_OF, Graph
from benchmarks.suite.plain import METHODS
from benchmarks.suite.results import report, score_cells
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import data_root
from pgcl_dist.process import environment


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--tables", type=Path, help="a folder of tables for each graph; by default $PGCL_DATA/tables")
    add("--graphs", nargs="+", choices=[*FAMILIES, *FAMILY_OF], metavar="NAME", help="graphs or families")
    add("--shots", nargs="+", choices=list(DRAWS), default=list(DRAWS), metavar="N", help="1, 5, 20 or 10%%")
    add(
        "--methods",
        nargs="*",
        choices=["ours", "release", *METHODS],
        metavar="NAME",
        help="none: import and print",
    )
    add("--settings", nargs="+", default=[], metavar="KEY=VALUE", help="or config files, for ours")
    add("--without", nargs="+", default=[], metavar="VIEW", help="kinds of view that ours leaves out")
    add("--sweep", type=Path, metavar="OUT", help="ours takes what the other families chose in this sweep")
    add("--name", default="ours", help="under which the results of ours are kept")
    add("--against", default="release", metavar="NAME", help="the earlier run that leads are taken over")
    add("--times", type=int, default=1, metavar="N", help="draw N times as often as 10, 4, 2 and 1")
    add("--release", default="7dbfde2", help="a git ref, or a folder that holds pgcl_dist")
    options = parser.parse_args(arguments)
    if options.name in ("release", *METHODS):
        parser.error(f"--name {options.name} would overwrite the results of that method")
    if options.against != "release" and not (options.folder / "results" / options.against).is_dir():
        parser.error(f"{options.folder / 'results'} has no run named {options.against}")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    folder = options.folder.absolute()
    tables = (options.tables or data_root(DataConfig()) / "tables").absolute()
    names = [name for chosen in options.graphs or FAMILIES for name in FAMILIES.get(chosen, [chosen])]
    names, methods = list(dict.fromkeys(names)), options.methods
    methods = ["ours", *METHODS] if methods is None else methods
    with ExitStack() as stack:
        stack.enter_context(environment({"PGCL_CACHE": str(contenders.cache_in(folder / "view-caches"))}))
        entered = contenders.plain_methods([name for name in methods if name in METHODS])
        if "ours" in methods:
            entered.append(contenders.ours(options.name, options.settings, options.sweep, options.without))
        if "release" in methods:
            entered.append(stack.enter_context(contenders.release(options.release, folder / "release")))
        for number, name in enumerate(names, 1):
            print(f"{name} ({number} of {len(names)})", file=sys.stderr, flush=True)
            graph = Graph(name, tables / name, folder)
            graph.address  # noqa: B018 (imports it, so that `--methods` alone prepares a sweep)
            for contender in entered:
                score_cells(contender, graph, options.shots, options.times)
    print(report(folder, options.name, options.against, names, options.shots))


if __name__ == "__main__":
    main()
