from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

import pgcl_dist
from pgcl_dist.answers import link_index, link_search
from pgcl_dist.answers.link_ranking import CachedLinkPrompt, cached_link_prompt
from pgcl_dist.answers.link_search import ExactSearch, IndexSearch, open_index
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner.links import AdaptiveLinkScorer
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.storage import arrays
from pgcl_dist.storage.checksums import digest
from pgcl_dist.workflows.linking import open_for_links

LOOP = RowMapper()


@dataclass
class DotProducts:
    z: np.ndarray

    def sources(self, ids):
        return self.z[ids]

    targets = sources

    @property
    def bank(self):
        return SimpleNamespace(widths=self.z.shape[1:])


def graph_with_hub(num_nodes, generator):
    """Node 0 is linked to all others, and node 1 to all but two."""
    pairs = generator.integers(2, num_nodes, size=(2, 3 * num_nodes))
    hubs = [(0, node) for node in range(num_nodes)] + [(1, node) for node in range(2, num_nodes - 2)]
    edges = torch.tensor(np.hstack([pairs, np.transpose(hubs)]))
    return store_from_pyg(Data(x=torch.ones(num_nodes, 1), edge_index=edges))


def index_of(prompt, store, top, probes=None):
    return open_index(
        CachedLinkPrompt(prompt, digest(prompt.z.tolist(), store.fingerprint)),
        LinkEnds(store),
        top,
        probes,
        LOOP,
    )


def found_pairs(search, sources, top, mapper=LOOP):
    return [tuple(pair) for pairs, _ in search.best_links(sources, top, mapper) for pair in pairs.T.tolist()]


def clustered(num_nodes, noise, generator):
    """Fifty directions, with lengths as uneven as a tuned prompt's."""
    z = generator.normal(size=(50, 16))[np.arange(num_nodes) % 50]
    z += noise * generator.normal(size=z.shape)
    return DotProducts((z * generator.lognormal(0, 0.1, (num_nodes, 1))).astype(np.float32))


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(link_index, "MIN_CELL_SIZE", 4)
    monkeypatch.setattr(link_index, "PROBE_SIZE", 4)
    monkeypatch.setattr(link_index, "FIRST_PROBES", 8)


def plain_ranking(prompt, store, top):
    scores = prompt.z @ prompt.z.T
    scores[tuple(store.edges())] = scores[tuple(store.edges()[::-1])] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    best = np.argsort(-scores, 1, "stable")[:, :top].tolist()
    return [(u, v) for u, targets in enumerate(best) for v in targets if scores[u, v] > -np.inf]


@given(st.integers(0, 1000), st.integers(5, 40), st.integers(1, 50))
def test_blocks_give_the_ranking_of_the_full_matrix(seed, num_nodes, top):
    generator = np.random.default_rng(seed)
    store = graph_with_hub(num_nodes, generator)
    prompt = DotProducts(generator.integers(-3, 4, (num_nodes, 6)).astype(np.float32))  # with many ties
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "CHUNK_VALUES", 100)
        patch.setattr(link_search, "SOURCE_COST", 8)
        found = found_pairs(ExactSearch(prompt, LinkEnds(store)), np.arange(num_nodes), top)
    assert found == plain_ranking(prompt, store, top)


@pytest.mark.parametrize("noise", [0.2, 0.5, 1.0])
def test_the_index_finds_95_percent_and_never_an_existing_link(small_cells, noise):
    generator = np.random.default_rng(0)
    store, prompt = graph_with_hub(1500, generator), clustered(1500, noise, generator)
    search = index_of(prompt, store, 5)
    assert isinstance(search, IndexSearch)
    found, best = found_pairs(search, np.arange(1500), 5), plain_ranking(prompt, store, 5)
    assert [source for source, _ in found] == [source for source, _ in best]
    recall = len(set(found) & set(best)) / len(best)
    assert len(set(found)) == len(found) and 0.95 <= recall < 0.99
    assert search.recall == pytest.approx(recall, abs=0.015)
    linked = set(map(tuple, store.edges().T.tolist()))
    assert not any(u == v or (min(u, v), max(u, v)) in linked for u, v in found)


def test_rows_without_structure_get_the_exact_search(small_cells):
    generator = np.random.default_rng(0)
    prompt = DotProducts(generator.standard_normal((800, 256), np.float32))
    assert isinstance(index_of(prompt, graph_with_hub(800, generator), 5), ExactSearch)


def test_identical_rows_share_one_short_list(small_cells):
    store = graph_with_hub(800, np.random.default_rng(0))
    prompt = DotProducts(np.ones((800, 4), np.float32))
    search = index_of(prompt, store, 5)
    assert search.shortlists.targets.shape == (1, 12)
    assert found_pairs(search, np.arange(800), 5) == plain_ranking(prompt, store, 5)


def test_more_probes_miss_fewer(small_cells):
    generator = np.random.default_rng(0)
    store, prompt = graph_with_hub(800, generator), clustered(800, 3, generator)
    best = set(plain_ranking(prompt, store, 5))
    searches = [index_of(prompt, store, 5, probes) for probes in (4, 32, 4096)]
    missed = [len(best - set(found_pairs(search, np.arange(800), 5))) / len(best) for search in searches]
    assert missed[0] > missed[1] > missed[2] == 0
    assert [1 - search.recall for search in searches] == pytest.approx(missed, abs=0.03)


class CopyingMapper(RowMapper):
    """As a cluster's, it calls a copy of the function. And it cuts the ranges anew."""

    def map(self, function, ranges):
        stop, copy = list(ranges)[-1].stop, cloudpickle.loads(cloudpickle.dumps(function))
        return (copy(slice(start, min(start + 37, stop))) for start in range(0, stop, 37))


def test_any_ranges_and_any_subset_get_the_same_links(small_cells):
    generator = np.random.default_rng(0)
    store, prompt = graph_with_hub(600, generator), clustered(600, 0.5, generator)
    search = index_of(prompt, store, 3, probes=4)
    whole = found_pairs(search, np.arange(600), 3)
    assert found_pairs(search, np.arange(600), 3, CopyingMapper()) == whole
    some = [599, 1, 8, 0, 8, 77]
    assert found_pairs(search, np.array(some), 3) == [pair for u in some for pair in whole if pair[0] == u]


@pytest.mark.parametrize("kind", ["adaptive", "linear", "none"])
def test_the_kept_prompt_scores_as_a_tuned_one(site, kind):
    pipeline = open_for_links(site.encoder, (f"prompt.kind={kind}", "prompt.epochs=5"), {}).pipeline()
    ids = np.arange(pipeline.graph.num_nodes)
    kept, tuned = cached_link_prompt(pipeline.bank).scorer, pipeline.fit_links()
    np.testing.assert_allclose(kept.sources(ids), tuned.sources(ids), atol=1e-6)


def test_a_second_call_tunes_and_builds_nothing(site, small_cells, monkeypatch, tmp_path):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    first = pgcl_dist.links(site.encoder, "prompt.epochs=5", top=2, probes=2)
    other = pgcl_dist.links(site.encoder, "prompt.epochs=6", top=2, probes=2)
    assert not other.to_pandas().equals(first.to_pandas())
    monkeypatch.delattr(AdaptiveLinkScorer, "_tune")
    monkeypatch.delattr(link_index, "_spherical_kmeans")
    monkeypatch.delattr(link_index.Cells, "shortlists")
    again = pgcl_dist.links(site.encoder, "prompt.epochs=5", top=2, probes=2)
    assert again.to_pandas().equals(first.to_pandas())
    assert again.to_dict()["estimated_recall"] == first.estimated_recall < 1


def test_probes_ask_for_the_index(site, shell):
    command = f"links {site.encoder} --out best.csv --probes"
    assert shell.run(f"{command} 4 --json")["approximate"]
    assert "--exact" in shell.refused(f"{command} 4 --exact")
    assert "--probes" in shell.refused(f"{command} 0")


@pytest.mark.parametrize("is_large", [False, True])
def test_best_links_stay_in_their_community_and_score_as_pairs_do(
    site, shell, monkeypatch, small_cells, is_large
):
    if is_large:
        for name in ("EXACT_PAIRS", "EXACT_SOURCES", "SOURCES_PER_CELL"):
            monkeypatch.setattr(link_search, name, 0)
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
