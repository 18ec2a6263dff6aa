"""What the tests run inside Ray's workers, which must be able to import it."""

from unittest.mock import patch
from uuid import uuid4

import torch
import torch.distributed as dist

from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.training import train
from pgcl_dist.ops.scaling import FeatureScaler
from tests.gpus import failing_compiler


def gradients_and_parameters(cases, device):
    """For each case: the first step's gradients, the last parameters, and the size of this rank's share."""
    results, group = {}, dist.group.WORLD
    for name, (store, config) in cases.items():
        scaler = FeatureScaler.fit(store.x, config.model.feature_scaling)
        encoder = new_encoder(config.model, scaler, config.seed)
        stepper = Stepper(encoder, store, config, device, group)
        stepper.backward(stepper.forward(next(iter(stepper.inputs(range(1))))))
        gradients = torch.cat([weight.grad.flatten() for weight in encoder.parameters()])
        trained = train(store, config, device=device, group=group).encoder
        parameters = torch.cat([weight.detach().flatten() for weight in trained.parameters()])
        results[name] = gradients.numpy(), parameters.numpy(), len(stepper.draw(0)[0].centres)
    if not dist.is_initialized():
        return [results]
    of_all_ranks = [None] * dist.get_world_size()
    dist.all_gather_object(of_all_ranks, results)
    return of_all_ranks


def with_a_failing_compiler(cases, device):
    """Each rank's compiler fails at another point, and the last one's never."""
    where, step = [("backward", 2), ("forward", 0), ("never", 0)][dist.get_rank()]
    with patch.object(sampled, "uses_tiles", lambda *_: True), failing_compiler(where, step):
        return gradients_and_parameters(cases, device)


def both_ways(cases, compiled_cases, device):
    return gradients_and_parameters(cases, device), with_a_failing_compiler(compiled_cases, device)


def count_uploads(folder):
    """Leaves a file in `folder` for each graph that this process prepares for its device."""
    sampled.uses_tiles = lambda *_: (folder / str(uuid4())).touch()
