"""The views that read edges alone find what features cannot, and features of noise do not hide it."""

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.ops import rows as mapper
from tests.runs import SMALL
from tests.typed_graphs import accuracy, communities, edge_table, labelled, partners, shots

QUICK = (*SMALL, "pretrain.steps=0", "tracking.enabled=false")


@pytest.fixture
def encoder_of(tmp_path_factory):
    def train(edges, nodes, **options):
        store = pgcl_dist.import_tables(edges, nodes, **options).store
        return pgcl_dist.pretrain(store, *QUICK, out=tmp_path_factory.mktemp("run")).encoder

    return train


def with_noise(nodes):
    return nodes.assign(
        **dict(zip("abc", np.random.default_rng(1).standard_normal((3, len(nodes))), strict=True))
    )


def score(encoder, nodes, *settings):
    return accuracy(pgcl_dist.predict(encoder, *settings, labels=shots(nodes)), nodes)


def test_noise_columns_do_not_hide_communities_and_telling_ones_are_trusted(encoder_of):
    edges, nodes = communities(count=2400, classes=12)
    noisy = encoder_of(edges, with_noise(nodes))
    assert (
        score(noisy, nodes)
        > 0.97
        > 0.9
        > score(noisy, nodes, "prompt.views=[semantic,diffused,input,contrast,two_hop]")
    )
    telling = encoder_of(edges, with_noise(nodes).assign(a=lambda table: table["a"] + table["id"] % 12))
    shares = [
        pgcl_dist.evaluate(each, QUICK[-1], "task.num_tasks=1").evaluation.settings.structure
        for each in (noisy, telling)
    ]
    assert shares[0] > 0.7 > 0.3 > shares[1]


def senders_and_receivers(generator):
    """The same number of edges with anyone; one class mostly sends and the other mostly receives."""
    pairs = generator.integers(200, size=(2, 3000))
    return edge_table(
        *np.where((pairs[0] % 2 > pairs[1] % 2) & (generator.random(3000) < 0.9), pairs[::-1], pairs)
    )


def heavy_and_light(generator):
    pairs = np.unique(np.sort(generator.integers(200, size=(2, 3000)), 0), axis=1)
    return edge_table(*pairs, 0.001 * 10.0 ** (pairs % 2).sum(0))


def friends_and_foes(generator):
    pairs = np.unique(np.sort(generator.integers(200, size=(2, 3000)), 0), axis=1)
    return edge_table(*pairs, np.where(pairs[0] % 2 == pairs[1] % 2, 1, -1))


@pytest.mark.parametrize("make", [senders_and_receivers, heavy_and_light, friends_and_foes])
def test_direction_weights_and_signs_tell_classes_apart(encoder_of, make):
    edges, nodes = make(np.random.default_rng(0)), with_noise(labelled(200, 2))
    flattened = encoder_of(edges, nodes, undirected=True, no_weights=True)
    assert score(encoder_of(edges, nodes), nodes) > 0.9 > 0.7 > score(flattened, nodes)


def test_a_negative_edge_is_never_proposed_as_a_link(encoder_of):
    edges = friends_and_foes(np.random.default_rng(0))
    found = pgcl_dist.links(encoder_of(edges, None), "prompt.epochs=0", top=150).to_pandas()
    assert found[["source", "target"]].astype(int).merge(edges).empty


def test_the_telling_type_may_be_two_relations_away(encoder_of):
    generator, papers, authors = np.random.default_rng(0), np.arange(900), labelled(150, 3)
    edges = {
        "author:paper": pd.DataFrame({"author": papers % 150, "paper": papers}),
        "paper:venue": pd.DataFrame({"paper": papers, "venue": partners(generator, papers % 3, 9, 3, 0.8)}),
    }
    assert score(encoder_of(edges, {"author": with_noise(authors)}), authors) > 0.9


def test_a_saved_prompt_finds_its_nodes_by_id_and_knows_another_graph(encoder_of, tmp_path, capsys):
    edges, nodes = communities()
    nodes = with_noise(nodes)
    encoder = encoder_of(edges, nodes)
    pgcl_dist.predict(encoder, labels=shots(nodes), save_prompt=tmp_path)
    later = pgcl_dist.import_tables(edges[edges["source"] > 0], nodes[:0:-1], like=encoder).store
    assert accuracy(pgcl_dist.predict(encoder, later, prompt=tmp_path), nodes) > 0.97
    assert "left blank" not in capsys.readouterr().err
    other = pgcl_dist.import_tables(communities(seed=1)[0], nodes, like=encoder).store
    pgcl_dist.predict(encoder, other, prompt=tmp_path)
    assert "are left blank" in " ".join(capsys.readouterr().err.split())
    renamed = pgcl_dist.import_tables(edges + 1000, nodes.assign(id=nodes["id"] + 1000), like=encoder).store
    pgcl_dist.predict(encoder, renamed, prompt=tmp_path)
    assert "are left blank" in " ".join(capsys.readouterr().err.split())


def test_views_on_disk_are_those_in_memory(encoder_of, monkeypatch):
    encoder = encoder_of(heavy_and_light(np.random.default_rng(0)), with_noise(labelled(200, 2)))
    settings = "prompt.views=[roles, ties, communities, walks:both]"
    in_memory = pgcl_dist.embed(encoder, settings, view="prompt").to_numpy()
    monkeypatch.setattr(mapper, "ON_DISK_FROM", 0)
    np.testing.assert_allclose(
        pgcl_dist.embed(encoder, settings, view="prompt").to_numpy(), in_memory, atol=0.01
    )
