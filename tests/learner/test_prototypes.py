from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from pgcl_dist.config import load_config
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.learner.head import refine


@pytest.mark.parametrize(("num_classes", "least", "most"), [(50, 0.02, 1), (2000, 0, 0)])
def test_refinement_helps_few_classes_and_does_not_blur_many(dense_store, num_classes, least, most):
    settings = replace(task_of(load_config(), dense_store).settings(), refinement=5)
    generator = torch.Generator().manual_seed(0)
    means = F.normalize(torch.randn(num_classes, 64, generator=generator))

    def draw(classes):
        return F.normalize(means[classes] + 0.1 * torch.randn(len(classes), 64, generator=generator))

    shots, unlabelled = draw(torch.arange(num_classes)), draw(torch.arange(1000) % num_classes)
    refined = refine(shots[None], unlabelled, torch.ones(num_classes), settings)[0]
    gain = ((refined - shots) * means).sum(1).mean()
    assert least - 1e-6 <= gain <= most + 1e-6


@pytest.mark.parametrize(
    ("center", "spread", "moves"), [(True, 0.4, False), (False, 0.4, True), (True, 9.0, True)]
)
def test_prototypes_that_would_only_split_one_crowd_stay_with_their_shots(center, spread, moves):
    generator = torch.Generator().manual_seed(0)
    centres = 1 + spread * torch.randn(3, 40, generator=generator)
    rows = F.normalize(centres.repeat(100, 1) + spread * torch.randn(300, 40, generator=generator))
    settings = prompt_settings(load_config(prompt={"center": center}), len(rows))
    refined = refine(rows[None, :3], rows, torch.ones(3), settings)
    assert torch.allclose(refined[0], rows[:3], atol=1e-5) != moves
