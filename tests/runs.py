"""Helpers for tests that run whole commands."""

import os
import socket
import time
from pathlib import Path

import numpy as np
import torch
from mlflow import MlflowClient

from pgcl_dist.encoder.frozen import load_encoder

REPOSITORY = Path(__file__).parents[1]
SMALL = ("model.hidden_channels=16", "pretrain.batch_size=33", "sampler.num_neighbors=[3, 3]", "device=cpu")


def weights(encoder):
    return torch.cat([weight.flatten() for weight in load_encoder(encoder).encoder.parameters()])


def relative_error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def logged_steps(run_id, uri=None):
    history = MlflowClient(uri or os.environ["MLFLOW_TRACKING_URI"]).get_metric_history(run_id, "loss")
    return sorted(point.step for point in history)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
