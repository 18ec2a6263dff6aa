"""One HTML page about some answers. It has no script and loads nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from sklearn.manifold import TSNE

from pgcl_dist.answers.explanation import with_tuned_weights
from pgcl_dist.answers.predictions import Answers, Predictions
from pgcl_dist.ops.pca import plane
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.files import atomic_file

MAP_POINTS, MAP_LABELS, MAP_SIZE, MAP_MARGIN = 1500, 200, 600, 12
MIN_FOR_TSNE = 16
LISTED_CLASSES, LISTED_ROWS, CONFUSED_CLASSES = 100, 25, 12
HISTOGRAM_BINS = 20
COLOURS = [
    *("#2f6fd0", "#ee7f1a", "#2a9d55", "#d6393b", "#8e5bd0", "#17a8bd", "#d95fb0", "#b5a300", "#8c564b"),
    *("#3d4f9a", "#8fbcf0", "#f7bd7d", "#92d49a", "#f29b98", "#c4aee8", "#0d7b70", "#9f2d6a", "#6b7812"),
]
OTHER_COLOUR = "#8a8f98"
FIRST_ROWS, EXAMPLES, MAX_TEXT = 100, 2, 140


def write_report(path: Path, answers: Answers) -> None:
    """Write the page for `answers` to `path`."""
    templates = Environment(
        loader=PackageLoader("pgcl_dist.answers", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "percent": "{:.0%}".format, "amount": "{:,.15g}".format}
    templates.filters["short"] = _short
    name, parts = (
        ("report.html", class_report(answers))
        if isinstance(answers, Predictions)
        else ("page.html", _tables(answers))
    )
    page = templates.get_template(name).render(
        heading=f"{answers.noun.capitalize()}s",
        graph=answers.bank.store.name,
        noun=f"{answers.prompt.settings.task}s",
        predictions=answers,
        **parts,
    )
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8")


@dataclass(frozen=True)
class _Row:
    """One instance in a table of the page."""

    id: str
    answer: list[Any]
    """The cells of its answer; for a class, the likeliest ones with their probabilities."""
    reasons: list[str]
    neighbors: str
    details: list[str | None]
    """Its identifying columns."""


def _rows(answers: Answers, positions: np.ndarray, cells: Iterable[Sequence[Any]]) -> list[_Row]:
    """The rows at `positions`, whose answers are `cells`."""
    if not len(positions):
        return []
    details = (column.to_pylist() for column in answers.ids.details(answers.rows[positions]).columns)
    reasons = (column.to_pylist() for column in answers.reasons(positions))
    return [
        _Row(name, list(answer), re.split(r"; | \| ", own) if own else [], neighbors, others)
        for answer, own, neighbors, name, *others in zip(cells, *reasons, *details, strict=True)
    ]


def _tables(answers: Answers) -> dict[str, Any]:
    """What `page.html` shows: any counts of labels, and the first rows that have no label."""
    first = np.flatnonzero(~answers.is_given)[:FIRST_ROWS]
    columns = answers.table(first).columns[1 : len(answers.columns)]
    cells = zip(*(column.to_pylist() for column in columns), strict=True)
    return {"overview": answers.overview()[: FIRST_ROWS + 1], "rows": _rows(answers, first, cells)}


def _short(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"


@dataclass(frozen=True)
class _Class:
    name: str
    colour: str
    size: int
    num_labels: int
    mean_confidence: float
    scores: list[str]


@dataclass(frozen=True)
class _Point:
    x: float
    y: float
    id: str
    name: str | None
    rank: int
    """Of its class, by size."""
    confidence: float
    is_given: bool
    is_abstained: bool


def class_report(predictions: Predictions) -> dict[str, Any]:
    """What `report.html` shows for classes: a map, sizes, confusion, and some rows with their reasons."""
    order = np.argsort(-predictions.class_sizes, kind="stable")
    rank_of, classes = order.argsort(), _classes(predictions, order)
    by_index, confidence = [classes[rank] for rank in rank_of], predictions.confidence[~predictions.is_given]
    return {
        "num_abstained": int(predictions.is_abstained.sum()),
        "classes": classes,
        "listed_classes": LISTED_CLASSES,
        "points": _points(predictions, rank_of),
        "map_size": MAP_SIZE,
        "histogram": np.histogram(confidence, HISTOGRAM_BINS, (0, 1))[0].tolist(),
        "confusion": _confusion(predictions, by_index),
        "examples": _guessed_rows(predictions, _surest(predictions, order), by_index, 1),
        "doubts": _guessed_rows(predictions, _least_certain(predictions), by_index, 2),
    }


def _confusion(predictions: Predictions, classes: list[_Class]) -> list[tuple[_Class, list[int]]]:
    """For the classes with most labels. If there are others, a last count stands for them."""
    if not (predictions.estimate and predictions.labels):
        return []
    truth, answers, counts = np.array(predictions.estimate.confusion).T
    shown = np.argsort(-predictions.label_counts, kind="stable")[:CONFUSED_CLASSES]
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    table = np.zeros((len(shown) + 1, min(len(classes), len(shown) + 1)), int)
    np.add.at(table, (place[truth], place[answers]), counts)
    return [(classes[index], row) for index, row in zip(shown, table.tolist(), strict=False)]


def _classes(predictions: Predictions, order: np.ndarray) -> list[_Class]:
    sizes, label_counts = predictions.class_sizes, predictions.label_counts
    kept = predictions.confidence * ~predictions.is_abstained
    means = np.bincount(predictions.classes, kept, len(sizes)) / np.maximum(sizes, 1)
    colours = COLOURS + [OTHER_COLOUR] * len(sizes)
    return [
        _Class(
            predictions.class_names[index],
            colour,
            sizes[index],
            label_counts[index],
            means[index],
            predictions.class_scores(index),
        )
        for index, colour in zip(order, colours, strict=False)
    ]


def _points(predictions: Predictions, rank_of: np.ndarray) -> list[_Point]:
    """The labelled instances come last, so that they are drawn on top."""
    others, given = np.flatnonzero(~predictions.is_given), np.flatnonzero(predictions.is_given)
    positions = np.concatenate(
        [others[sample_ids(len(others), MAP_POINTS)], given[sample_ids(len(given), MAP_LABELS)]]
    )
    rows = predictions.rows[positions]
    places = _layout(with_tuned_weights(predictions.bank, predictions.prompt).weighted_rows(rows))
    ids, *details = (column.to_pylist() for column in predictions.ids.details(rows).columns)
    facts = (
        rank_of[predictions.classes],
        predictions.confidence,
        predictions.is_given,
        predictions.is_abstained,
    )
    columns = (
        *places.T,
        ids,
        details[0] if details else [None] * len(ids),
        *(fact[positions] for fact in facts),
    )
    return [_Point(*values) for values in zip(*columns, strict=True)]


def _layout(z: np.ndarray) -> np.ndarray:
    """`[n, 2]` places on the map: t-SNE, which starts from the principal components."""
    places = plane(z)
    if len(z) >= MIN_FOR_TSNE and places.std() > 1e-6:
        start, perplexity = 1e-4 * places / places.std(), min(30, len(z) // 4)
        places = TSNE(perplexity=perplexity, init=start, max_iter=500, angle=0.7).fit_transform(z)
    middle, extent = (places.min(0) + places.max(0)) / 2, np.maximum(np.ptp(places, axis=0), 1e-6)
    return (MAP_SIZE / 2 + (places - middle) / extent * (MAP_SIZE - 2 * MAP_MARGIN)).astype(float).round(1)


def _surest(predictions: Predictions, order: np.ndarray) -> np.ndarray:
    """The positions of the most confident answers for each of the largest classes."""
    predicted = np.flatnonzero(~predictions.is_given & ~predictions.is_abstained)
    ranked = predicted[np.argsort(-predictions.confidence[predicted], kind="stable")]
    classes = predictions.classes[ranked]
    return np.concatenate([ranked[classes == index][:EXAMPLES] for index in order[:CONFUSED_CLASSES]])


def _least_certain(predictions: Predictions) -> np.ndarray:
    predicted = np.flatnonzero(~predictions.is_given)
    return predicted[predictions.confidence[predicted].argsort(kind="stable")[:LISTED_ROWS]]


def _guessed_rows(
    predictions: Predictions, positions: np.ndarray, classes: list[_Class], count: int
) -> list[_Row]:
    """The rows at `positions`, each with its `count` likeliest classes."""
    probabilities = predictions.probabilities(positions)
    guesses = ([(classes[i], p[i]) for i in np.argsort(-p, stable=True)[:count]] for p in probabilities)
    return _rows(predictions, positions, guesses)
