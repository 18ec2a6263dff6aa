"""The least time that each stage of the default job could take, given its arithmetic and its bytes."""

import torch

from benchmarks.floor import machine_rates
from benchmarks.job_contenders import VIEWS
from benchmarks.measure import CPU
from benchmarks.step import floor_seconds
from pgcl_dist.config import Config
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore

Work = tuple[float, float]  # FLOPs and bytes
FLOAT, HALF, CSV_ROW = 4, 2, 16  # bytes
ONE_HOP_VIEWS = 3  # the neighbours' mean, `two_hop` and `ties`


def stage_floors(store: GraphStore, config: Config, steps: int) -> dict[str, float]:
    """Seconds on all cores, at rates measured now. Each operation reads its input and writes its output once.

    A sparse product only meets that if the neighbours' rows stay in the CPU's cache.
    The head's work does not grow with the graph, so it has no floor.
    """
    rates, settings = machine_rates(CPU, torch.float32), prompt_settings(config, store.num_nodes)
    nodes, entries, classes = store.num_nodes, len(store.indices), len(load_labels(store).class_names)
    features, hidden, narrow = store.num_features, config.model.hidden_channels, settings.components

    def dense(columns_in: int, columns_out: int) -> Work:
        return 2 * nodes * columns_in * columns_out, FLOAT * nodes * (columns_in + columns_out)

    def sparse(columns: int) -> Work:
        adjacency = store.indices.nbytes + store.indptr.nbytes
        return 2 * (entries + nodes) * columns, adjacency + 2 * HALF * nodes * columns

    def written(bytes_a_row: int) -> Work:
        return 0, nodes * bytes_a_row

    stages = {
        VIEWS: [
            dense(features, hidden),
            *(dense(columns, narrow) for columns in (features, hidden)),
            *[sparse(narrow)] * (2 * settings.diffusion + settings.far_rounds + ONE_HOP_VIEWS),
        ],
        "scoring and writing": [dense(len(settings.views) * narrow, classes), written(CSV_ROW)],
    }
    floors = {
        name: sum(max(flops / rates[0], size / rates[1]) for flops, size in operations)
        for name, operations in stages.items()
    }
    return floors | {"pre-training": steps * floor_seconds(store, config, torch.float32, rates)}
