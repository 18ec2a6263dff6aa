"""The end that both peers share: logistic regression on node vectors. Peers import nothing of pgcl_dist."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

STRENGTHS, FOLDS = [0.1, 1, 10, 100], 5
PATIENCE = 3  # hops without a gain


def classify(vectors_by_hop: Iterable[np.ndarray], labels: Path, out: Path) -> None:
    """Write a label for every node. Cross-validation on the given labels chooses the hops and C.

    It compares log loss, since accuracy on so few labels is mostly ties and noise.
    """
    with labels.open(newline="") as file:
        given = {int(row["id"]): row["label"] for row in csv.DictReader(file)}
    scores: list[float] = []
    for vectors in vectors_by_hop:
        mean = vectors.mean(0, dtype=np.float64).astype(np.float32)
        search = GridSearchCV(LogisticRegression(), {"C": STRENGTHS}, scoring="neg_log_loss", cv=FOLDS)
        search.fit(normalize(vectors[list(given)] - mean), list(given.values()))
        scores.append(search.best_score_)
        if search.best_score_ == max(scores):
            best = search, vectors, mean
        elif len(scores) - np.argmax(scores) > PATIENCE:
            break
    search, vectors, mean = best
    with out.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label"])
        writer.writerows(enumerate(search.predict(normalize(vectors - mean, copy=False)).tolist()))
    print(f"{np.argmax(scores) + 1} hops, C = {search.best_params_['C']}")
