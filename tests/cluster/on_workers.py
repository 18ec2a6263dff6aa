"""What the tests run inside Ray's workers, which must be able to import it."""

import torch
import torch.distributed as dist

from pgcl_dist.graph.features import FeatureScaler
from pgcl_dist.model.encoder import new_encoder
from pgcl_dist.training.loop import train
from pgcl_dist.training.step import Stepper


def gradients_and_parameters(cases, device):
    """For each case: the first step's gradients, the last parameters, and the size of this rank's share."""
    results = {}
    for name, (store, config) in cases.items():
        scaler = FeatureScaler.fit(store, config.model.feature_scaling)
        encoder = new_encoder(config.model, scaler, config.seed)
        stepper = Stepper(encoder, store, config, device)
        stepper.backward(stepper.forward(next(iter(stepper.inputs(range(1))))))
        gradients = torch.cat([weight.grad.flatten() for weight in encoder.parameters()])
        trained = train(store, config, device=device).encoder
        parameters = torch.cat([weight.detach().flatten() for weight in trained.parameters()])
        results[name] = gradients.numpy(), parameters.numpy(), len(stepper.request(0)[0])
    if not dist.is_initialized():
        return [results]
    of_all_ranks = [None] * dist.get_world_size()
    dist.all_gather_object(of_all_ranks, results)
    return of_all_ranks
