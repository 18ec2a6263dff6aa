import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.encoder.embedding import embed
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.storage import arrays


@pytest.fixture
def expected(site):
    store, listed = in_id_order(pgcl_dist.GraphStore(site.store))
    embeddings = embed(load_encoder(site.encoder), store)
    return np.hstack([embeddings.semantic, embeddings.contextual])[listed]


def test_every_format_holds_the_encoders_rows_and_the_ids(site, shell, expected, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 1000)
    for name in ("out.parquet", "out.csv", "out.npy"):
        result = shell.run(f"embed {site.encoder} --out {name} --json")
        assert (result["num_rows"], result["num_channels"]) == expected.shape
    parquet, text = pd.read_parquet("out.parquet"), shell.read("out.csv")
    assert list(parquet["id"]) == list(site.truth.index)
    for ids in (text["id"], shell.read(result["ids"])["id"]):
        assert list(ids.str.removeprefix("'")) == list(site.truth.index)
    for found in (parquet.iloc[:, 1:], text.iloc[:, 1:], np.load("out.npy")):
        np.testing.assert_array_equal(np.asarray(found, np.float32), expected)


def test_one_view_of_a_subset(site, expected):
    found = pgcl_dist.embed(site.encoder, view="contextual", ids=["n20", "7"])
    np.testing.assert_array_equal(found.to_numpy(), np.hsplit(expected, 2)[1][[20, 1]])
    assert list(found.to_pandas())[:2] == ["id", "contextual_0"]
    lengths = np.linalg.norm(pgcl_dist.embed(site.encoder, view="prompt").to_numpy(), axis=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-5)
