import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.features.preparation import check_prepared_alike, weighted_columns
from pgcl_dist.tables.reading import table as table_module
from pgcl_dist.tables.reading.values import DATE, as_numbers, as_words

EDGES = "source,target\nn0,n1\nn1,n2\n"


def people(count=60):
    generator = np.random.default_rng(0)
    words = np.array([f"w{i}" for i in range(150)])
    return pd.DataFrame(
        {
            "id": [f"n{i}" for i in range(count)],
            "name": [f"Person {i}" for i in range(count)],
            "income": generator.lognormal(10, 2, count).round(2),
            "joined": [f"2024-{1 + i % 12:02}-{1 + i % 28:02}" for i in range(count)],
            "team_id": generator.integers(3, size=count),
            "story": [" ".join(generator.choice(words, 8)) for _ in range(count)],
            "label": generator.choice(["a", "b"], count),
        }
    )


def dense(store):
    return store.x[:].toarray() if store.is_sparse else store.x


@pytest.mark.parametrize(
    ("notation", "cells", "expected"),
    [
        (".", ["1e3", " 2 ", "1,234.5", "\u22123", "$4", "5%", "\uff16"], [1000, 2, 1234.5, -3, 4, 5, 6]),
        (",", ["1.234,5", "1\u00a0234", "-0,25", "7"], [1234.5, 1234, -0.25, 7]),
        (".", ["", "\\N", "n/a", "NaN", None, "1"], [np.nan] * 5 + [1]),
        (DATE, ["1970-01-03", "1970/2/1", "1970-01-02 10:00:00+02"], [2, 31, 1]),
    ],
)
def test_numbers_as_people_write_them(notation, cells, expected):
    numbers, is_misfit = as_numbers(pa.array(cells), notation)
    np.testing.assert_array_equal(numbers, expected)
    assert not is_misfit.any()


def test_words_in_any_script():
    rows, words = as_words(pa.array(["Cafe\u0301, МИР!", None, "北京 big_city"]))
    assert words.to_pylist() == ["café", "мир", "北", "京", "big", "city"]
    assert rows.tolist() == [0, 0, 2, 2, 2, 2]


def test_each_column_gets_its_kind_and_none_drowns_the_rest(imported):
    result = imported(EDGES, people())
    found = {row["column"]: row["role"].split(",")[0].split(":")[0] for row in result.report.columns}
    kinds = ["id", "not a feature", "number", "number", "category", "text", "label"]
    assert [found[name] for name in people().columns] == kinds
    assert InstanceIds(result.store).detail_names == ["name", "story"]
    energy = (dense(result.store) ** 2).mean(axis=0)
    assert result.store.is_sparse
    assert [energy[0], energy[1], energy[2:5].sum(), energy[5:].sum()] == pytest.approx([0.1, 0.1, 0.1, 1])


def test_text_is_scikit_learns_tf_idf(imported):
    nodes = people()[["id", "story"]]
    expected = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(nodes["story"]).toarray()
    np.testing.assert_allclose(dense(imported(EDGES, nodes).store), expected, atol=1e-4)
    x = dense(imported(EDGES, nodes, text_method="hashing", text_features=4096).store)
    every_word = TfidfVectorizer(sublinear_tf=True).fit_transform(nodes["story"]).toarray()
    assert x.shape[1] == 4096 and np.abs(x @ x.T - every_word @ every_word.T).mean() < 0.005


def test_only_text_columns_carry_idf_weights(imported, sparse_store):
    store = imported(EDGES, people(), np.ones((60, 2))).store
    assert np.flatnonzero(~weighted_columns(store)).tolist() == [*range(5), *range(store.num_features)[-2:]]
    for plain in (imported(EDGES).store, sparse_store):
        assert weighted_columns(plain).tolist() == [False] * plain.num_features


def test_labels_never_reach_the_features(imported):
    first = imported(EDGES, people()).store
    relabelled = people().assign(label=lambda frame: frame["label"].to_numpy()[::-1], verdict=["x", "y"] * 30)
    assert imported(EDGES, relabelled, label_column="verdict").store.fingerprint == first.fingerprint
    for option in ("categories", "show"):
        with pytest.raises(PGCLError, match="label"):
            imported(EDGES, relabelled, label_column="verdict", **{option: "verdict"})


def test_the_size_of_a_batch_changes_nothing(imported, monkeypatch):
    nodes = people().assign(late=[None] * 40 + list(range(20))).to_csv(index=False)
    whole = dense(imported(EDGES, nodes).store)
    monkeypatch.setattr(table_module, "MAX_BATCH_ROWS", 7)
    np.testing.assert_allclose(dense(imported(EDGES, nodes).store), whole, atol=1e-6)


def test_later_tables_are_prepared_the_same_way(imported):
    first = imported(EDGES, people().rename(columns={"id": "who"}))
    later = people()[:6].rename(columns={"id": "who", "income": "Income"}).assign(extra=1).iloc[:, ::-1]
    later.loc[5, ["team_id", "story"]] = 9, "wholly new words"
    second = imported(
        EDGES, later.drop(columns="label").to_csv(sep=";", decimal=",", index=False), like=first
    )
    np.testing.assert_array_equal(dense(second.store)[:5], dense(first.store)[:5])
    assert not dense(second.store)[5, 2:].any() and second.report.counts["unseen_categories"] == 1

    preparation = first.store.path / "preparation"
    check_prepared_alike(preparation, second.store)
    with pytest.raises(PGCLError, match="--like"):
        check_prepared_alike(preparation, imported(EDGES, people()[:50]).store)
    with pytest.raises(PGCLError, match="no column 'story'"):
        imported(EDGES, later.drop(columns="story"), like=preparation)
    with pytest.raises(PGCLError, match="takes no --features"):
        imported(EDGES, later, np.ones(6), like=first.store)


def test_a_column_of_very_many_categories_keeps_the_commonest(imported):
    towns = [f"t{i // 2}" for i in range(3000)] + ["t999", "t1499"]
    result = imported(EDGES, pd.DataFrame({"id": [f"n{i}" for i in range(3002)], "town": towns}))
    assert result.store.num_features == 1000 and result.report.counts["unseen_categories"] == 1000
    assert result.store.x[-2:].nnz == 2


def test_a_matrix_is_kept_as_it_is(imported, tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.testing.assert_array_equal(imported("0,2\n", None, tmp_path / "x.npy").store.x, x)
    assert imported("0,2\n", None, sp.eye_array(4, 100)).store.is_sparse
    with pytest.raises(PGCLError, match=r"x.npy has 4 rows for the 60 nodes"):
        imported(EDGES, people(), tmp_path / "x.npy")
    x[2, 1] = np.nan
    with pytest.raises(PGCLError, match="row 3: column 2 is nan"):
        imported("0,2\n", None, x)


def test_a_map_gives_each_node_its_feature_ids(imported):
    listed = json.dumps({"n2": [10, 2, 2], "n0": ["2"], "n3": []})
    result = imported(EDGES, None, listed)
    assert (dense(result.store) > 0).tolist() == [[1, 0], [0, 0], [1, 1], [0, 0]]
    assert result.report.counts["nodes_without_feature_ids"] == 1
    for text, message in [
        (listed, r"features.json, entry 3: the id 'n3' is unknown"),
        ('{"n0": [1], "n0": [2]}', r"entry 2: the node id 'n0' is repeated"),
        ('{"n0": [0.5]}', r"entry 1: 'n0' has '\[0.5\]', not a list of feature ids"),
        ('{"n0": [1],\n', r"features.json, row 2: not JSON"),
    ]:
        with pytest.raises(PGCLError, match=message):
            imported(EDGES, "id\nn0\nn1\nn2\n", text)
