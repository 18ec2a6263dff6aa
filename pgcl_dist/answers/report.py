"""One HTML page about some answers. It has no script and loads nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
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
FIRST_ROWS, MAX_TEXT = 100, 140


def write_report(path: Path, answers: Answers) -> None:
    """Write the page for `answers` to `path`."""
    templates = Environment(
        loader=PackageLoader("pgcl_dist.answers", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "percent": "{:.0%}".format, "short": _short}
    name, parts = (
        ("report.html", class_report(answers))
        if isinstance(answers, Predictions)
        else ("page.html", _tables(answers))
    )
    page = templates.get_template(name).render(
        heading=answers.noun.capitalize(),
        graph=answers.bank.store.name,
        noun=f"{answers.prompt.settings.task}s",
        predictions=answers,
        **parts,
    )
    with atomic_file(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _tables(answers: Answers) -> dict[str, Any]:
    first, overview = slice(FIRST_ROWS), answers.overview()
    details, own = (
        answers.ids.details(answers.rows[first]),
        answers.table(first).select(range(1, len(answers.columns))),
    )
    columns: list[pa.ChunkedArray] = [*details.columns, *own.columns]
    rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
    tables = {"Labels": (overview[0], overview[1 : FIRST_ROWS + 1])} if overview else {}
    return {"tables": tables | {f"The first {len(rows)}": ([*details.column_names, *own.column_names], rows)}}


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


@dataclass(frozen=True)
class _UncertainRow:
    cells: list[str]
    """The id and the identifying columns."""
    guesses: list[tuple[_Class, float]]


def class_report(predictions: Predictions) -> dict[str, Any]:
    """What `report.html` shows for classes: a map, sizes, confusion, and the least certain rows."""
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
        "columns": ["id", *predictions.ids.detail_names],
        "doubts": _uncertain_rows(predictions, by_index),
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


def _uncertain_rows(predictions: Predictions, classes: list[_Class]) -> list[_UncertainRow]:
    predicted = np.flatnonzero(~predictions.is_given)
    positions = predicted[predictions.confidence[predicted].argsort(kind="stable")[:LISTED_ROWS]]
    details = [column.to_pylist() for column in predictions.ids.details(predictions.rows[positions]).columns]
    return [
        _UncertainRow(
            [cell or "" for cell in cells], [(classes[i], p[i]) for i in np.argsort(-p, stable=True)[:2]]
        )
        for p, *cells in zip(predictions.probabilities(positions), *details, strict=True)
    ]
