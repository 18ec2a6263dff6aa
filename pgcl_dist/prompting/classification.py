"""Node and graph classification: tune a prompt for every task at once, then score them together."""

import numpy as np

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.prompting.adaptive_head import fit_adaptive_head
from pgcl_dist.prompting.evaluation import Evaluation
from pgcl_dist.prompting.metrics import classification_scores, confusion_matrices, largest_class_confusion
from pgcl_dist.prompting.paper_head import fit_paper_head
from pgcl_dist.prompting.prototypes import Head, Shots
from pgcl_dist.prompting.settings import DIVERGED, NO_PROMPT
from pgcl_dist.prompting.tasks import Tasks
from pgcl_dist.prompting.views import Bank, Views


def fit_head(bank: Bank, shots: Shots) -> Head:
    head = (fit_adaptive_head if bank.settings.is_adaptive else fit_paper_head)(bank, shots)
    if not head.weight.isfinite().all():
        raise PGCLError(DIVERGED)
    return head


def evaluate_classification(
    views: Views, tasks: Tasks, prompt: PromptConfig, references: bool = True
) -> Evaluation:
    """`references=False` leaves out the no-prompt and largest-class scores, which a search does not need."""
    bank = views.bank(prompt)
    head, confusion = _fit_and_score(bank, tasks)
    others = {}
    if references:
        others["no_prompt"] = classification_scores(_fit_and_score(views.bank(NO_PROMPT), tasks)[1])
        others["largest_class"] = classification_scores(largest_class_confusion(tasks))
    shots = tasks.train.shape[2]
    return Evaluation(
        description=f"{views.store.name}: {len(tasks)} {shots}-shot {bank.settings.task} tasks",
        settings=bank.settings,
        per_task=classification_scores(confusion),
        references=others,
        tuned_parameters=head.tuned_parameters,
        loss_curve=head.losses.mean(0).tolist(),
        view_weights=dict(zip(bank.settings.views, head.view_weights.mean(0).tolist(), strict=True)),
        confusion=confusion.sum(0),
        class_names=tasks.class_names,
        notes=tasks.notes,
    )


def _fit_and_score(bank: Bank, tasks: Tasks) -> tuple[Head, np.ndarray]:
    head = fit_head(bank, Shots.of_tasks(tasks))
    return head, confusion_matrices(tasks, lambda ids: head.predict(bank.rows(ids)))
