"""Ranked lists, several labels and numbers, each beside scikit-learn on the same labels.

python -m benchmarks.targets FOLDER [ranks] [hunt] [old] [genres] [scores] [--draws 20]

FOLDER has the tables of tolokers, twitch, movielens and imdb_hetero. A baseline's setting is the best of a
few on the scored rows themselves, which favours it.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, mean_absolute_error, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MultiLabelBinarizer,
    OneHotEncoder,
    StandardScaler,
    normalize,
)

import pgcl_dist
from benchmarks.labelling import classes_of, mean_and_error, pipeline_for, reported_rows
from pgcl_dist.answers.ranking import Ranking
from pgcl_dist.answers.suggestion import suggest_likely_positives
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows

TOP = 100
Figures = Iterator[tuple[str, float]]


def ranked_by(pipeline: Pipeline, labels: LabelRows, rows: np.ndarray, top: int | None = None) -> Ranking:
    prompt, estimate = pipeline.fit_ranking(labels)
    return pipeline.rank(prompt, rows, labels, top, estimate)


def opened(out: Path, edges: object, nodes: object, **options: object) -> tuple[Pipeline, np.ndarray]:
    """The pipeline, and the id of each of its rows."""
    if not (out / "graph").exists():
        pgcl_dist.import_tables(edges, nodes, out=out / "graph", **options)
    pipeline = pipeline_for(out / "graph", out / "run")
    return pipeline, np.array(pipeline.ids.take().to_pylist())


def tolokers(tables: Path, out: Path) -> tuple[Pipeline, np.ndarray, np.ndarray]:
    """With each row's class, 0 for banned, and its own columns, its neighbours' means and its degree."""
    tables = tables / "tolokers"
    pipeline, ids = opened(out / "tolokers", tables / "edges.csv", tables / "nodes.csv")
    nodes, labels = (
        pd.read_csv(tables / name, index_col="id").loc[ids.astype(int)]
        for name in ("nodes.csv", "labels.csv")
    )
    graph, own = pipeline.graph, pd.get_dummies(nodes).to_numpy(float)
    adjacency = sp.csr_array((np.ones(len(graph.indices)), graph.indices, graph.indptr))
    degrees = adjacency.sum(1)[:, None]
    return (
        pipeline,
        (labels["label"] != "banned").to_numpy(int),
        np.hstack([own, adjacency @ own / degrees.clip(1), degrees]),
    )


def drawn(rows: np.ndarray, truth: np.ndarray, counts: tuple[int, int], draw: int) -> np.ndarray:
    generator = np.random.default_rng([draw, *counts])
    return np.concatenate(
        [generator.choice(rows[truth[rows] == i], n, replace=False) for i, n in enumerate(counts)]
    )


def ranks(tables: Path, out: Path, draws: int) -> Figures:
    pipeline, truth, x = tolokers(tables, out)
    rows = reported_rows(pipeline)
    yield "base rate", 100 * np.mean(truth[rows] == 0)
    trees = {
        "forest": RandomForestClassifier(200, min_samples_leaf=2, random_state=0),
        "forest with leaves of 5": RandomForestClassifier(200, min_samples_leaf=5, random_state=0),
        "boosting": HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, min_samples_leaf=10),
    }
    for draw in range(draws):
        for counts in ((20, 80), (200, 800)):
            given, name = drawn(rows, truth, counts, draw), "{} + {}".format(*counts)
            ranking = ranked_by(pipeline, classes_of(given, truth), rows)
            is_banned = truth[ranking.rows] == 0
            yield f"{name}: rank", 100 * average_precision_score(is_banned, -np.arange(len(is_banned)))
            yield f"{name}: its own estimate", ranking.estimate.average_precision
            for kind, model in trees.items():
                scores = model.fit(x[given], truth[given]).predict_proba(x[ranking.rows])[:, 0]
                yield f"{name}: {kind}", 100 * average_precision_score(is_banned, scores)


def hunt(tables: Path, out: Path, draws: int) -> Figures:
    """From 20 positives, two rounds of 40 more labels."""
    pipeline, truth, _ = tolokers(tables, out)
    rows = reported_rows(pipeline)
    for draw in range(draws):
        suggested = start = drawn(rows, truth, (20, 0), draw)
        labels = classes_of(start, truth)
        yield (
            "20 positives alone: in the top 100",
            np.sum(truth[ranked_by(pipeline, labels, rows, TOP).rows] == 0),
        )
        for _ in range(2):
            suggested = np.append(suggested, suggest_likely_positives(pipeline.bank, 40, rows, labels, draw))
            labels = classes_of(suggested, truth, picked=suggested[20:])
        random = np.random.default_rng(draw).choice(np.setdiff1d(rows, start), 80, replace=False)
        for name, given in {
            "suggest --class": labels,
            "random": classes_of(np.append(start, random), truth),
        }.items():
            yield f"{name}: found among the 80", np.sum(given.y == 0) - 20
            yield (
                f"{name}: in the next top 100",
                np.sum(truth[ranked_by(pipeline, given, rows, TOP).rows] == 0),
            )


def old(tables: Path, out: Path, draws: int) -> Figures:
    """Twitch accounts of over 2,500 days, from 20 of them."""
    edges, nodes, features = (
        tables / "twitch" / f"ENGB{name}" for name in ("_edges.csv", "_target.csv", ".json")
    )
    users = pd.read_csv(nodes, index_col="new_id")
    pipeline, ids = opened(out / "twitch", edges, pd.DataFrame({"id": users.index}), features=features)
    truth, listed = (users["days"][ids.astype(int)] <= 2500).to_numpy(int), json.loads(features.read_text())
    own = MultiLabelBinarizer(sparse_output=True).fit_transform([listed[name] for name in ids])
    x, rows = (
        sp.hstack([own, np.log1p(np.diff(pipeline.graph.indptr))[:, None]], "csr"),
        reported_rows(pipeline),
    )
    for draw in range(draws):
        for counts in ((20, 0), (20, 80)):
            given, name = drawn(rows, truth, counts, draw), "{} + {}".format(*counts)
            ranked, fitted = (
                ranked_by(pipeline, classes_of(given, truth), rows).rows,
                given if counts[1] else rows,
            )
            yield f"{name}: rank", 100 * average_precision_score(truth[ranked] == 0, -np.arange(len(ranked)))
            for strength in (0.01, 0.1, 1):
                model = LogisticRegression(C=strength, class_weight="balanced", solver="liblinear")
                scores = model.fit(x[fitted], np.isin(fitted, given[:20])).decision_function(x[ranked])
                yield (
                    f"{name}: logistic regression, C {strength}",
                    100 * average_precision_score(truth[ranked] == 0, scores),
                )


def genres(tables: Path, out: Path, draws: int) -> Figures:
    edges, nodes = (tables / "movielens" / name for name in ("edges_user_movie.csv", "nodes_movie.csv"))
    pipeline, ids = opened(out / "movielens", {"user:movie": edges}, {"movie": nodes})
    listed = pd.read_csv(tables / "movielens" / "labels_multi.csv", dtype=str)
    has = pd.crosstab(listed["id"], listed["label"]).reindex(ids, fill_value=0)
    ratings, rows, truth = (
        pd.read_csv(edges, dtype={"movie": str}),
        reported_rows(pipeline),
        has.to_numpy(np.float32),
    )
    ends = pipeline.ids.find(ratings["movie"].tolist()), ratings["user"]
    rated = normalize(sp.csr_array((np.ones(len(ratings)), ends), (len(ids), ends[1].max() + 1)))
    titles = pd.read_csv(nodes, dtype=str, index_col="id")["title"].reindex(ids, fill_value="")
    words = TfidfVectorizer(min_df=2).fit_transform(titles)
    svd = {rank: normalize(TruncatedSVD(rank, random_state=0).fit_transform(rated)) for rank in (32, 128)}
    for draw in range(draws):
        given = np.sort(np.random.default_rng(draw).choice(rows, 300, replace=False))
        is_seen, test = truth[given].any(0), np.setdiff1d(rows, given)
        y, names = truth[:, is_seen], list(has.columns[is_seen])
        prompt = pipeline.fit(LabelRows(given, y[given], names, given[:0], 0, "multi-label"))
        yield "predict", 100 * average_precision_score(y[test], prompt.scorer(pipeline.bank)(test))
        for rank, strength in ((32, 1), (32, 5), (128, 1), (128, 5)):
            x = sp.hstack([svd[rank], words], "csr")
            fits = (
                LogisticRegression(C=strength, solver="liblinear").fit(x[given], each[given]) for each in y.T
            )
            scores = np.stack([fit.decision_function(x[test]) for fit in fits], 1)
            yield (
                f"logistic regression, rank {rank}, C {strength}",
                100 * average_precision_score(y[test], scores),
            )


def scores(tables: Path, out: Path, draws: int) -> Figures:
    tables = tables / "imdb_hetero"
    edges = {f"movie:{kind}": tables / f"edges_movie_{kind}.csv" for kind in ("actor", "director")}
    pipeline, ids = opened(out / "imdb", edges, {"movie": tables / "nodes_movie.csv"}, ignore="imdb_score")
    films = pd.read_csv(tables / "nodes_movie.csv", index_col="id").fillna({"plot_keywords": ""})
    logs = make_pipeline(FunctionTransformer(np.log1p), SimpleImputer(add_indicator=True), StandardScaler())
    prepare = make_column_transformer(
        (logs, ["duration", "title_year", "budget", "gross"]),
        (OneHotEncoder(), ["content_rating", "country", "language"]),
        (TfidfVectorizer(min_df=2), "plot_keywords"),
    )
    place, rows = films.index.get_indexer(ids), reported_rows(pipeline)
    x, y = sp.csr_array(prepare.fit_transform(films))[place], films["imdb_score"].to_numpy()[place]
    for draw in range(draws):
        given = np.sort(np.random.default_rng(draw).choice(rows, 200, replace=False))
        test, labels = (
            np.setdiff1d(rows, given),
            LabelRows(given, y[given, None], ["value"], given[:0], 0, "number"),
        )
        table = pipeline.predict(pipeline.fit(labels), test).table(slice(None)).to_pandas()
        yield "percent in the interval", 100 * np.mean((table["low"] <= y[test]) & (y[test] <= table["high"]))
        found = {
            f"ridge {alpha}": Ridge(alpha).fit(x[given], y[given]).predict(x[test])
            for alpha in (1, 3, 10, 30)
        }
        for name, values in {"predict": table["value"], **found}.items():
            yield f"{name}: mean absolute error", mean_absolute_error(y[test], values)
            yield f"{name}: root mean squared error", root_mean_squared_error(y[test], values)


PARTS: dict[str, Callable[[Path, Path, int], Figures]] = {
    each.__name__: each for each in (ranks, hunt, old, genres, scores)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("runs/targets"))
    arguments = parser.parse_args()
    for part in arguments.parts:
        figures, digits = defaultdict(list), 3 if part == "scores" else 1
        for name, value in PARTS[part](arguments.folder, arguments.out, arguments.draws):
            figures[name].append(value)
        for name, values in figures.items():
            print(
                f"{part}, {name}: {mean_and_error(values, digits) if values[1:] else f'{values[0]:.1f}'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
