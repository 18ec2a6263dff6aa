from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

import pgcl_dist
from pgcl_dist.answers import link_search
from pgcl_dist.answers.link_search import best_links
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.storage import arrays


@dataclass
class DotProducts:
    z: np.ndarray

    def sources(self, ids):
        return self.z[ids]

    targets = sources


def graph_with_hub(num_nodes, generator):
    """Node 0 is linked to all others, and node 1 to all but two."""
    pairs = generator.integers(2, num_nodes, size=(2, 3 * num_nodes))
    hubs = [(0, node) for node in range(num_nodes)] + [(1, node) for node in range(2, num_nodes - 2)]
    edges = torch.tensor(np.hstack([pairs, np.transpose(hubs)]))
    return store_from_pyg(Data(x=torch.ones(num_nodes, 1), edge_index=edges))


def found_pairs(prompt, store, top, **options):
    chunks = best_links(prompt, store, np.arange(store.num_nodes), top, **options)
    return [tuple(pair) for pairs, _ in chunks for pair in pairs.T.tolist()]


def plain_ranking(prompt, store, top):
    scores = prompt.z @ prompt.z.T
    scores[tuple(store.edges())] = scores[tuple(store.edges()[::-1])] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    best = np.argsort(-scores, 1)[:, :top].tolist()
    return [(u, v) for u, targets in enumerate(best) for v in targets if scores[u, v] > -np.inf]


@given(st.integers(0, 1000), st.integers(5, 40), st.integers(1, 50))
def test_blocks_give_the_ranking_of_the_full_matrix(seed, num_nodes, top):
    generator = np.random.default_rng(seed)
    store = graph_with_hub(num_nodes, generator)
    prompt = DotProducts(generator.standard_normal((num_nodes, 6), np.float32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "CHUNK_VALUES", 100)
        patch.setattr(link_search.ExactSearch, "source_cost", 8)
        assert found_pairs(prompt, store, top, exact=True) == plain_ranking(prompt, store, top)


def test_the_index_finds_most_of_them_and_never_an_existing_link(monkeypatch):
    monkeypatch.setattr(link_search, "CELL_SIZE", 16)
    generator = np.random.default_rng(0)
    store = graph_with_hub(1500, generator)
    z = generator.normal(size=(50, 16))[np.arange(1500) % 50] + 0.5 * generator.normal(size=(1500, 16))
    prompt = DotProducts(z.astype(np.float32))
    found, best = found_pairs(prompt, store, 5, exact=False), plain_ranking(prompt, store, 5)
    assert [source for source, _ in found] == [source for source, _ in best]
    assert len(set(found)) == len(found) and len(set(found) & set(best)) > 0.9 * len(best)
    linked = set(map(tuple, store.edges().T.tolist()))
    assert not any(u == v or (min(u, v), max(u, v)) in linked for u, v in found)


def test_more_probes_miss_fewer(monkeypatch):
    monkeypatch.setattr(link_search, "CELL_SIZE", 16)
    generator = np.random.default_rng(0)
    store, prompt = (
        graph_with_hub(800, generator),
        DotProducts(generator.standard_normal((800, 16), np.float32)),
    )
    best = set(plain_ranking(prompt, store, 5))
    missed = [len(best - set(found_pairs(prompt, store, 5, exact=False, probes=n))) for n in (2, 16, 4096)]
    assert missed[0] > missed[1] > missed[2] == 0


def test_probes_ask_for_the_index(site, shell):
    command = f"links {site.encoder} --out best.csv --probes"
    assert shell.run(f"{command} 4 --json")["approximate"]
    assert "--exact" in shell.refused(f"{command} 4 --exact")
    assert "--probes" in shell.refused(f"{command} 0")


@pytest.mark.parametrize("is_large", [False, True])
def test_best_links_stay_in_their_community_and_score_as_pairs_do(site, shell, monkeypatch, is_large):
    if is_large:
        for name, value in {"EXACT_PAIRS": 0, "EXACT_SOURCES": 0, "CELL_SIZE": 4}.items():
            monkeypatch.setattr(link_search, name, value)
    assert shell.run(f"links {site.encoder} --top 3 --out best.csv --json")["approximate"] == is_large
    shell.run(f"links {site.encoder} --pairs best.csv --out scored.parquet")
    scored = pd.read_parquet("scored.parquet")
    assert list(scored) == ["source", "target", "score"]
    assert list(scored["source"]) == list(site.truth.index.repeat(3))
    np.testing.assert_allclose(scored["score"], shell.read("best.csv")["score"], atol=5e-3)
    assert np.mean(scored["source"].map(site.truth) == scored["target"].map(site.truth)) > 0.8
    assert not pgcl_dist.links(site.encoder, exact=True).is_approximate


def test_a_subset_gets_the_same_links(site):
    whole = pgcl_dist.links(site.encoder, top=2).to_pandas().set_index("source")
    part = pgcl_dist.links(site.encoder, top=2, ids=["n50", "007"]).to_pandas()
    assert list(part["target"]) == list(whole["target"][["n50", "007"]])


def test_unknown_pairs_and_sets_of_graphs_are_refused(site, set_encoder, shell):
    Path("pairs.csv").write_text("source,target\nn10,n11\nn12,ghost\n")
    command = f"links {site.encoder} --pairs pairs.csv --out out.csv"
    assert "pairs.csv, row 3" in shell.refused(command) and "'ghost'" in shell.err
    assert shell.run(f"{command} --drop-unknown --json")["num_rows"] == 1
    assert "set of graphs" in shell.refused(f"links {set_encoder} --out other.csv")
