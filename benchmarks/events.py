"""Answers from events and databases under default settings, beside a group-by and a random forest.

python -m benchmarks.events FOLDER [JOB]... [--draws 5] [--split test] [--out runs/events]

FOLDER holds db_f1, db_oulad, t_bitcoin_otc and t_college_msg. The jobs are f1, f1-all, f1-frozen, bitcoin,
oulad, messages and shop.
For choosing anything, `--split val` scores on labels that the test leaves out.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, mean_absolute_error, roc_auc_score

import pgcl_dist
from benchmarks import events_plain as plain
from pgcl_dist.console import console

UNTRACKED, FROZEN_AT, DAY = "tracking.enabled=false", "2010-01-01", 60
VAL_SHARE = 1 / 3  # of the labels of bitcoin and oulad
Rows = Iterator[tuple[str, float, float]]
"""What was measured, our score and the plain one. The draws of one row are averaged."""


def auc(y: Any, scores: Any) -> float:
    return 100 * roc_auc_score(y, scores)


def encoder_of(options: argparse.Namespace, name: str, *settings: str, **tables: Any) -> Any:
    if not (store := options.out / name).exists():
        pgcl_dist.import_tables(out=store, **tables)
    return pgcl_dist.pretrain(UNTRACKED, *settings, data=store, out=options.out / f"{name}-run")


def of_database(options: argparse.Namespace, name: str, *settings: str) -> Any:
    labels = [path.stem for path in (options.folder / name).glob("task_*.csv")]
    return encoder_of(options, name, *settings, database=options.folder / name, skip_tables=labels)


def chances(options: argparse.Namespace, encoder: Any, labels: Any, ids: Any, **more: Any) -> pd.Series:
    """Of the label 1, or the values of a number."""
    is_number = more.get("target") == "number"
    found = pgcl_dist.predict(
        encoder, *options.set, labels=labels, ids=ids, probabilities=not is_number, **more
    )
    return found.to_pandas()["value" if is_number else "p_1"]


def f1(options: argparse.Namespace, count: int | None = None, as_of: str | None = None) -> Rows:
    folder, encoder = options.folder / "db_f1", of_database(options, "db_f1")
    as_of = as_of and (as_of if options.split == "test" else "2005-01-01")
    for task in ("dnf", "top3", "position"):
        table = pd.read_csv(folder / f"task_driver_{task}.csv")
        x, asked = plain.drivers(folder, table, as_of), table[table["split"] == options.split]
        earlier = table[table["time"] < min(asked["time"].min(), as_of or "9")].drop(columns="split")
        score, target = (mean_absolute_error, "number") if task == "position" else (auc, "class")
        for draw in range(options.draws if count else 1):
            labels = earlier.sample(count or len(earlier), random_state=draw)
            ours = chances(options, encoder, labels, asked[["driverId", "time"]], target=target, as_of=as_of)
            other = plain.forest(x.loc[labels.index], labels["label"], x.loc[asked.index])
            yield task, score(asked["label"], ours), score(asked["label"], other)


def on_draws(
    options: argparse.Namespace, y: pd.Series, x: pd.DataFrame, count: int, answer: Callable
) -> Rows:
    """`count` random labels of `y`, whose index has the ids, and the AUC on all others of the split."""
    y = y[(np.random.default_rng(0).random(len(y)) < VAL_SHARE) == (options.split == "val")]
    for draw in range(options.draws):
        labels = y.sample(count, random_state=draw)
        rest = y.drop(labels.index)
        other = plain.forest(x.loc[labels.index], labels, x.loc[rest.index])
        yield f"{count} labels", auc(rest, answer(labels, list(rest.index))), auc(rest, other)


def bitcoin(options: argparse.Namespace) -> Rows:
    folder = options.folder / "t_bitcoin_otc"
    encoder = encoder_of(options, folder.name, edges=folder / "edges.csv")
    y = (pd.read_csv(folder / "labels.csv", index_col="id")["label"] != "benign").astype(int)
    x = plain.traders(pd.read_csv(folder / "edges.csv"))
    return on_draws(options, y, x, 20, partial(chances, options, encoder))


def oulad(options: argparse.Namespace) -> Rows:
    """Who will fail or withdraw, among the enrolments that were registered by then."""
    folder, encoder = options.folder / "db_oulad", of_database(options, "db_oulad", f"data.as_of={DAY}")
    x = plain.students(folder, DAY).query("date_registration < @DAY")
    results = pd.read_csv(folder / "task_final_result.csv", index_col=plain.ENROLMENT)["label"]
    y = results[x.index].isin(["Fail", "Withdrawn"]).astype(int)
    x.index = y.index = pd.Index(["/".join(map(str, key)) for key in x.index], name="id")
    return on_draws(options, y, x, 200, partial(chances, options, encoder, type="student", as_of=DAY))


def messages(options: argparse.Namespace) -> Rows:
    """The last 15% of the messages, each against its sender with a random target."""
    path = options.folder / "t_college_msg" / "edges.csv"
    encoder, table = encoder_of(options, "t_college_msg", edges=path), pd.read_csv(path)
    last = table[(start := int(0.85 * len(table))) :]
    others = last.assign(target=np.random.default_rng(0).choice(table["target"].unique(), len(last)))
    ours = pgcl_dist.links(encoder, pairs=pd.concat([last, others], ignore_index=True)).to_pandas()["score"]
    other = np.concatenate([plain.recency(table, own["target"].to_numpy(), start) for own in (last, others)])
    is_link = np.repeat([1, 0], len(last))
    ours, other = (100 * average_precision_score(is_link, own) for own in (ours, other))
    yield "average precision", ours, other


def shop(options: argparse.Namespace) -> Rows:
    """Who will leave the generated shop of `pgcl example --job orders`."""
    if not (folder := options.out / "orders").exists():
        pgcl_dist.example(folder, "orders")
    encoder = encoder_of(options, "shop", database=folder / "shop.db")
    labels, truth = (
        pd.read_csv(folder / name).eval("label = label == 'left'") for name in ("churn.csv", "answers.csv")
    )
    found = pgcl_dist.predict(
        encoder,
        *options.set,
        labels=labels.astype({"label": int}),
        ids=folder / "active.csv",
        probabilities=True,
    ).to_pandas()
    x, asked = (
        plain.customers(folder / "shop.db", own) for own in (labels, truth.assign(time=found["time"]))
    )
    yield (
        f"{len(labels)} labels",
        auc(truth["label"], found["p_1"]),
        auc(truth["label"], plain.forest(x, labels["label"], asked)),
    )


JOBS: dict[str, Callable[[argparse.Namespace], Rows]] = {
    "f1": partial(f1, count=100),
    "f1-all": f1,
    "f1-frozen": partial(f1, as_of=FROZEN_AT),
    "bitcoin": bitcoin,
    "oulad": oulad,
    "messages": messages,
    "shop": shop,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for `predict`")
    parser.add_argument("--out", type=Path, default=Path("runs/events"))
    options, console.quiet = parser.parse_args(), True
    for job in options.jobs:
        table = pd.DataFrame(JOBS[job](options), columns=[job, "ours", "plain"])
        print(table.groupby(job, sort=False).agg(["mean", "sem"]).round(2), flush=True)


if __name__ == "__main__":
    main()
