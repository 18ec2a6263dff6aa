import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize as unit

from pgcl_dist import import_tables
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops import rows as mapper
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.views.bank import Views
from pgcl_dist.views.base import View
from pgcl_dist.views.features import Features
from pgcl_dist.views.registry import VIEWS
from tests.stand_in import bank_of, embeddings_of, task_on, views_of


def test_the_cache_is_keyed_on_what_a_view_depends_on_and_mends_itself(dense_store, monkeypatch, tmp_path):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    monkeypatch.setattr(mapper, "ON_DISK_FROM", 0)

    def build(key, **prompt):
        return bank_of(dense_store, key=key, views=("input", "diffused"), homophily=0.5, **prompt)

    def count_after(key, **prompt):
        build(key, **prompt)
        return len(list((tmp_path / "views").iterdir()))

    assert count_after("encoder") == count_after("encoder", temperature=3) == 3
    assert count_after("encoder", diffusion=1) == 4
    assert count_after("another encoder") == count_after(None) == 6

    sound = build("encoder").rows(slice(None))
    for rows in tmp_path.glob("views/*/rows.npy"):
        rows.write_bytes(rows.read_bytes()[:-400] + bytes(400))
    assert np.array_equal(build("encoder").rows(slice(None)), sound)


def test_centring_and_diffusion_are_as_documented(dense_store):
    def center(z):
        return unit(unit(z) - unit(z).mean(0))

    views = views_of(dense_store)
    semantic, contextual = bank_of(dense_store, kind="none", center=True, diffusion=3, restart=0.2).blocks
    h = z = center(views.embeddings.contextual)
    for _ in range(3):
        h = 0.8 * Adjacency(dense_store.indptr, dense_store.indices).propagate(h)[:] + 0.2 * z
    np.testing.assert_allclose(contextual, center(h), atol=1e-5)
    np.testing.assert_allclose(semantic, center(views.embeddings.semantic), atol=1e-5)
    assert (
        views.bank(task_on(dense_store, "prompt.kind=none").settings()).blocks[1]
        is views.embeddings.contextual
    )


def test_the_input_view_of_sparse_features_is_the_pca_of_their_tf_idf(sparse_store):
    x = TfidfTransformer().fit_transform(sparse_store.x[:].toarray()).toarray()
    left, values, _ = np.linalg.svd(x - x.mean(0))
    expected = unit(left[:, :2] * values[:2])
    (rows,) = bank_of(sparse_store, views=("input",), components=2, center=False).blocks
    assert np.abs(rows @ rows.T - expected @ expected.T).mean() < 0.02


def test_embeddings_of_another_graph_are_refused(dense_store, set_store):
    with pytest.raises(PGCLError, match="60 embeddings for the 120 instances"):
        Views(dense_store, embeddings_of(set_store))


def test_imported_text_is_weighted_by_idf_once():
    generator = np.random.default_rng(0)
    shares = 1 / np.arange(1, 201)
    texts = [
        " ".join(f"w{word}" for word in generator.choice(200, 8, p=shares / shares.sum())) for _ in range(300)
    ]
    store = import_tables(
        pd.DataFrame({"source": [0], "target": [1]}), pd.DataFrame({"id": range(300), "text": texts})
    ).store
    x = store.x[:].toarray()
    expected = unit(x - x.mean(0))

    def error(**prompt):
        (rows,) = bank_of(store, views=("input",), components=200, center=False, **prompt).blocks
        return np.abs(rows @ rows.T - expected @ expected.T).max()

    assert error() < 1e-3


def test_a_new_view_is_one_class(dense_store, monkeypatch):
    class FirstColumns(View):
        name = "first"

        def describe(self):
            return self.store.x[:, :3]

    monkeypatch.setitem(VIEWS, "node", [FirstColumns])
    assert bank_of(dense_store, views=["first"]).widths == [3]


def test_a_misspelt_view_is_refused_also_by_a_head_that_reads_none(dense_store):
    with pytest.raises(PGCLError, match="no 'nonsense' view"):
        bank_of(dense_store, kind="vectors", views=["nonsense"])


def test_a_large_graphs_views_are_narrow_and_serve_their_own_saved_prompt(dense_store, monkeypatch, tmp_path):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    monkeypatch.setattr(mapper, "ON_DISK_FROM", 0)
    bank = bank_of(dense_store, key="encoder")
    wide = bank.source.bank(replace(bank.settings, half_precision=False))
    assert ({block.dtype.name for block in wide.blocks}, {block.dtype.name for block in bank.blocks}) == (
        {"float32"},
        {"float16"},
    )
    entries = sorted((tmp_path / "views").iterdir())
    views_of(dense_store, "encoder", bank.statistics).bank(bank.settings)
    assert sorted((tmp_path / "views").iterdir()) == entries

    moved = bank.statistics | {"input.center": bank.statistics["input.center"] + 1}
    other = views_of(dense_store, "encoder", moved).bank(bank.settings)
    is_same = [np.array_equal(*pair) for pair in zip(other.blocks, bank.blocks, strict=True)]
    assert is_same == [
        not name.startswith(("input", "contrast", "two_hop", "walks")) for name in bank.settings.views
    ]


def test_a_view_is_made_again_when_its_source_comes_back_in_another_basis(dense_store, monkeypatch, tmp_path):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    monkeypatch.setattr(mapper, "ON_DISK_FROM", 0)
    settings = {"key": "encoder", "views": ("input", "contrast"), "homophily": 0.5}
    (own,) = bank_of(dense_store, **settings | {"views": ("input",)}).blocks
    sources = [path.parent for path in tmp_path.glob("views/*/rows.npy")]
    bank_of(dense_store, **settings)
    for folder in sources:
        shutil.rmtree(folder)
    axes = Features.axes
    monkeypatch.setattr(Features, "axes", lambda *arguments: -axes(*arguments))
    bank = bank_of(dense_store, **settings)
    assert np.allclose(bank.blocks[0], -own, atol=1e-2)
    saved = views_of(dense_store, saved=bank.statistics).bank(bank.settings)
    np.testing.assert_allclose(saved.rows(slice(None)), bank.rows(slice(None)), atol=1e-2)
