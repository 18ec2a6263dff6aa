"""The figures of an evaluation. They are built without pyplot, so they need no screen."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.preprocessing import normalize

from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.graph.labels import UNLABELLED, Labels
from pgcl_dist.ops.pca import plane
from pgcl_dist.ops.rows import sample_ids

MAX_POINTS = 3000
MAX_NAMED_CLASSES = 20


def embedding_plot(embeddings: Embeddings, labels: Labels | None) -> Figure:
    """A sample of each view on its first two principal components, coloured by class."""
    sample = sample_ids(len(embeddings.semantic), MAX_POINTS)
    y = labels.y[sample] if labels else np.full(len(sample), UNLABELLED)
    names = labels.class_names if labels else []
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = np.where((y == UNLABELLED)[:, None], (0.55, 0.55, 0.55, 1), palette(y % palette.N))

    figure = Figure((11, 5), layout="constrained")
    for axes, view in zip(figure.subplots(1, 2), ("semantic", "contextual"), strict=True):
        axes.scatter(*plane(normalize(getattr(embeddings, view)[sample])).T, c=colours, s=9, linewidths=0)
        axes.set(title=f"{view.capitalize()} view", xlabel="PC 1", ylabel="PC 2", xticks=[], yticks=[])
    if 0 < len(names) <= MAX_NAMED_CLASSES:
        marks = [axes.scatter([], [], color=palette(index)) for index in range(len(names))]
        figure.legend(marks, [_literal(name) for name in names], loc="outside right upper", title="Class")
    return figure


def confusion_plot(confusion: np.ndarray, class_names: list[str]) -> Figure:
    """`confusion` holds `[true, predicted]` counts; each row is shown in percent."""
    shares = 100 * confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    figure = Figure((7.5, 6.5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class")
    axes.set(title="Confusion over all tasks", xlabel="Predicted class", ylabel="True class")
    if len(class_names) <= MAX_NAMED_CLASSES:
        names, ticks = [_literal(name) for name in class_names], range(len(class_names))
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, names)
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 55 else "black"
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour, size=8)
    return figure


def _literal(name: str) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return (name if len(name) <= 24 else f"{name[:23]}…").replace("$", r"\$")
