"""Made-up graphs in which types, direction, weights or roles tell the classes apart."""

import numpy as np
import pandas as pd


def edge_table(*columns, names=("source", "target", "weight")):
    return pd.DataFrame(dict(zip(names, columns, strict=False)))


def partners(generator, groups, count, classes, fidelity=0.9):
    """For each of `groups`, one of `count` nodes, mostly of that group: node `i` is in `i % classes`."""
    own = np.where(
        generator.random(len(groups)) < fidelity, groups, generator.integers(classes, size=len(groups))
    )
    return generator.integers(count // classes, size=len(groups)) * classes + own


def communities(count=300, classes=3, seed=0):
    """Each edge once, with its smaller end first; and a node table with labels."""
    generator = np.random.default_rng(seed)
    source = generator.integers(count, size=6 * count)
    pairs = np.unique(
        np.sort([source, partners(generator, source % classes, count, classes, 0.8)], 0), axis=1
    )
    return edge_table(*pairs[:, pairs[0] != pairs[1]]), labelled(count, classes)


def labelled(count, classes):
    return pd.DataFrame({"id": range(count), "label": [f"c{node % classes}" for node in range(count)]})


def cycle(count=300, seed=0):
    """Every class is linked to both others alike. Only direction says which is next."""
    generator = np.random.default_rng(seed)
    source = generator.integers(count, size=8 * count)
    return edge_table(source, partners(generator, (source + 1) % 3, count, 3, 1)), labelled(count, 3)


def films(seed=0):
    """Users rate the films of their own genre, and actors play in those of theirs. All ids count from 0."""
    generator = np.random.default_rng(seed)
    users, cast = generator.integers(60, size=1500), np.repeat(np.arange(150), 3)
    ratings = pd.DataFrame({"user": users, "movie": partners(generator, users % 3, 150, 3)}).drop_duplicates()
    edges = {
        "user:rates:movie": ratings.assign(weight=generator.integers(1, 6, len(ratings))),
        "movie:actor": pd.DataFrame({"movie": cast, "actor": partners(generator, cast % 3, 30, 3)}),
    }
    movies = labelled(150, 3).assign(
        name=[f"Film {i}" for i in range(150)], minutes=generator.normal(100, 9, 150)
    )
    return edges, {"movie": movies}


def shots(nodes, count=5):
    return nodes.groupby("label").head(count)[["id", "label"]]


def accuracy(result, nodes):
    found = result.to_pandas().set_index("id")["label"]
    return (found == nodes.set_index(nodes["id"].astype(str))["label"][found.index]).mean()
