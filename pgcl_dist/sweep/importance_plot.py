"""Which settings mattered, as a bar chart. It is built without pyplot, so it needs no screen."""

from collections.abc import Mapping

from matplotlib.figure import Figure


def importance_plot(importances: Mapping[str, float], num_trials: int) -> Figure:
    keys = sorted(importances, key=lambda key: importances[key])
    figure = Figure((7.5, 1.4 + 0.35 * len(keys)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(keys, [100 * importances[key] for key in keys]), fmt="%.0f", padding=3)
    axes.set(
        title=f"Which settings moved the score, over {num_trials} trials", xlabel="Importance (fANOVA), %"
    )
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
