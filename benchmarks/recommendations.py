"""Precision at 10 of `links --type user:movie`, with a fifth of each user's ratings held out.

python -m benchmarks.recommendations FOLDER      with MovieLens as edges_user_movie.csv and nodes_movie.csv

Beside it stands truncated SVD, whose rank and use of the ratings are chosen on a fifth of the rest.
"""

import argparse
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

import pgcl_dist

TOP, RANKS = 10, (8, 12, 16, 24, 32, 50, 100)


def split(ratings: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    shuffled = ratings.sample(frac=1, random_state=seed)
    by_user = shuffled.groupby("user")["user"]
    is_held = by_user.cumcount() < by_user.transform("size") // 5
    return shuffled[~is_held], shuffled[is_held]


def precision(proposed: pd.DataFrame, held: pd.DataFrame) -> float:
    return len(proposed.merge(held)) / (TOP * held["user"].nunique())


def by_svd(ratings: pd.DataFrame, rank: int, uses_ratings: bool) -> pd.DataFrame:
    (rows, users), (columns, movies) = (pd.factorize(ratings[name]) for name in ("user", "movie"))
    matrix = sp.csr_array((ratings["weight"] if uses_ratings else np.ones(len(rows)), (rows, columns)))
    left, values, right = randomized_svd(matrix, rank, random_state=0)
    scores = left * values @ right
    scores[rows, columns] = -np.inf
    best = np.argsort(-scores, axis=1)[:, :TOP]
    return pd.DataFrame({"user": np.repeat(users, TOP), "movie": movies[best.ravel()]})


def by_links(ratings: pd.DataFrame, movies: Path, folder: Path) -> pd.DataFrame:
    store = pgcl_dist.import_tables({"user:movie": ratings}, {"movie": movies}, out=folder / "graph").store
    encoder = pgcl_dist.pretrain(store, "tracking.enabled=false", out=folder / "run").encoder
    found = pgcl_dist.links(encoder, type="user:movie", top=TOP).to_pandas()
    return pd.DataFrame({"user": found["source"], "movie": found["target"]}).astype(int)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    known, held = split(pd.read_csv(folder / "edges_user_movie.csv"), seed=0)
    inner, validation = split(known, seed=1)
    best = max(
        product(RANKS, (False, True)), key=lambda choice: precision(by_svd(inner, *choice), validation)
    )
    print(f"truncated SVD (rank, weighted) = {best}: {precision(by_svd(known, *best), held):.3f}")
    with TemporaryDirectory() as scratch:
        print(f"links: {precision(by_links(known, folder / 'nodes_movie.csv', Path(scratch)), held):.3f}")


if __name__ == "__main__":
    main()
