from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from pgcl_dist.config import load_config
from pgcl_dist.heads.prototypes import refine
from pgcl_dist.tasks.registry import task_of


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
