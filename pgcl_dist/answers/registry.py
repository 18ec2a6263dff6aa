"""For each target: the kind of its answers, and how they are estimated."""

from collections.abc import Callable
from dataclasses import replace

from pgcl_dist.answers.accuracy import estimate_accuracy
from pgcl_dist.answers.base import Answers
from pgcl_dist.answers.estimates import MIN_HELD_OUT, Verdict, estimate_label_sets, estimate_values
from pgcl_dist.answers.label_sets import LabelSets
from pgcl_dist.answers.predictions import Predictions
from pgcl_dist.answers.values import Values
from pgcl_dist.heads.fitted import FittedPrompt, Scorer
from pgcl_dist.heads.fitting import FITS
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.columns import EDGE_FREE, usual_columns

ANSWERS: dict[str, type[Answers]] = {"class": Predictions, "multi-label": LabelSets, "number": Values}
ESTIMATES: dict[str, Callable[[Scorer, LabelRows, Scorer | None], Verdict | None]] = {
    "class": estimate_accuracy,
    "multi-label": estimate_label_sets,
    "number": estimate_values,
}
OWN_FEATURES = ("input", "text")


def estimate_of(
    prompt: FittedPrompt, bank: Bank, labels: LabelRows, is_described: bool = False
) -> Verdict | None:
    """`prompt` was fitted on `bank` and `labels`. Described classes cannot do without the edges."""
    if len(labels.rows) < MIN_HELD_OUT:
        return None
    return ESTIMATES[labels.target](
        prompt.scorer(bank), labels, None if is_described else _on_features_alone(bank, labels)
    )


def _on_features_alone(bank: Bank, labels: LabelRows) -> Scorer | None:
    """The same head on what an instance says of itself, if it says anything."""
    views = tuple(name for name in bank.settings.views if name in OWN_FEATURES)
    if not views or bank.store.type_named(bank.settings.type).is_structural:
        return None
    own = bank.source.bank(replace(bank.settings, views=views))
    columns = [view for view in usual_columns(bank.store, bank.settings) if view in EDGE_FREE]
    return FITS[labels.target](own, labels.rows, labels.y, labels.class_names, columns).scorer(own)
