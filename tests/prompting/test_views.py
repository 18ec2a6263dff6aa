import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.propagation import propagate
from pgcl_dist.prompting import views as views_module
from pgcl_dist.prompting.settings import USABLE_VIEWS
from pgcl_dist.prompting.transforms import unit
from pgcl_dist.prompting.views import Views
from pgcl_dist.storage import arrays


def every_view(store):
    return PromptConfig(views=USABLE_VIEWS["graph" if store.is_graph_set else "node"])


@pytest.fixture
def on_disk(monkeypatch, tmp_path):
    def switch():
        monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
        monkeypatch.setattr(views_module, "ON_DISK_FROM", 0)
        monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 17)
        return tmp_path / "views"

    return switch


@pytest.mark.parametrize("name", ["dense_store", "sparse_store", "set_store"])
def test_views_streamed_through_files_equal_those_made_in_memory(request, views_of, on_disk, name):
    store = request.getfixturevalue(name)
    whole = views_of(store).bank(every_view(store))
    on_disk()
    streamed = views_of(store, "encoder").bank(every_view(store))
    for first, second in zip(whole.blocks, streamed.blocks, strict=True):
        np.testing.assert_allclose(first @ first.T, second @ second.T, atol=2e-3)
    np.testing.assert_allclose(whole.prior, streamed.prior, atol=1e-4)


def test_the_cache_is_keyed_on_what_a_view_depends_on(dense_store, views_of, on_disk):
    cache = on_disk()

    def count_after(key, **settings):
        views_of(dense_store, key).bank(PromptConfig(views=("input", "diffused"), homophily=0.5, **settings))
        return len(list(cache.iterdir()))

    assert count_after("encoder") == count_after("encoder", temperature=3) == 4
    assert count_after("encoder", diffusion=1) == 5
    assert count_after("another encoder") == count_after(None) == 7
    for rows in cache.glob("*/rows.npy"):
        rows.write_bytes(rows.read_bytes()[:200])
    with pytest.raises(PGCLError, match="Delete that folder"):
        count_after("encoder")


def test_centring_and_diffusion_are_as_documented(dense_store, views_of):
    def center(z):
        return unit(unit(z) - unit(z).mean(0))

    views = views_of(dense_store)
    semantic, contextual = views.bank(PromptConfig(kind="none", center=True, diffusion=3, restart=0.2)).blocks
    h = z = center(views.embeddings.contextual)
    for _ in range(3):
        h = 0.8 * propagate(dense_store.indptr, dense_store.indices, h) + 0.2 * z
    np.testing.assert_allclose(contextual, center(h), atol=1e-5)
    np.testing.assert_allclose(semantic, center(views.embeddings.semantic), atol=1e-5)
    assert views.bank(PromptConfig(kind="none")).blocks[1] is views.embeddings.contextual


def test_the_input_view_of_sparse_features_is_the_pca_of_their_tf_idf(sparse_store, views_of):
    x = TfidfTransformer().fit_transform(sparse_store.x[:].toarray()).toarray()
    left, values, _ = np.linalg.svd(x - x.mean(0))
    expected = unit(left[:, :2] * values[:2])
    (rows,) = views_of(sparse_store).bank(PromptConfig(views=("input",), components=2, center=False)).blocks
    assert np.abs(rows @ rows.T - expected @ expected.T).mean() < 0.02


def test_embeddings_of_another_graph_are_refused(dense_store, set_store, views_of):
    with pytest.raises(PGCLError, match="60 embeddings for the 120 instances"):
        Views(dense_store, views_of(set_store).embeddings)
