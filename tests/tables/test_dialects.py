"""One graph, written in many dialects, is one store and gets the same predictions."""

import csv

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels

COUNT, QUIET = 48, "tracking.enabled=false"
DIALECTS = {
    "semicolons.csv": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-8-sig"},
    "tabs.tsv": {"sep": "\t", "na_rep": "\\N", "date_format": "%m/%d/%Y", "lineterminator": "\r\n"},
    "quoted.csv": {"quoting": csv.QUOTE_ALL, "date_format": "%d %b %Y"},
    "bars.txt": {"sep": "|"},
    "packed.csv.gz": {},
    "typed.parquet": None,
    "book.xlsx": None,
    "frame": None,
}


def tables_of(seed):
    """The ids are a shuffle of the row numbers, so a counter that is taken for them goes unnoticed."""
    generator = np.random.default_rng(seed)
    ids, group = generator.permutation(COUNT), np.arange(COUNT) % 2
    sources = generator.integers(COUNT, size=150)
    targets = (sources + 2 * generator.integers(1, COUNT // 2, 150)) % COUNT
    weights = generator.integers(1, 20, 150) / 4
    edges = pd.DataFrame({"source": ids[sources], "target": ids[targets], "weight": weights})
    spend = (generator.normal(20, 3, COUNT) + 6 * group).round(2)
    nodes = pd.DataFrame(
        {
            "account": ids,
            "spend": np.where(np.arange(COUNT) == 5, np.nan, spend),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(300, size=COUNT), "D"),
            "town": generator.choice(["Köln", "St. Ives", 'The "Bay"'], COUNT),
            "label": np.array(["retail", "trade"])[group],
        }
    )
    return edges, nodes, nodes[["account", "label"]][:8]


def written(table, path, dialect, counter):
    """`counter` is how its row numbers are headed, if it has any."""
    table = table.reset_index(names=counter) if counter else table
    if dialect == "frame":
        return table
    if DIALECTS[dialect] is not None:
        table.to_csv(path, index=counter == "", **DIALECTS[dialect])
    else:
        (table.to_excel if dialect.endswith("xlsx") else table.to_parquet)(path, index=counter == "")
    return path


def content(store):
    labels = load_labels(store)
    return store.content_key, InstanceIds(store).take().to_pylist(), labels.y.tolist(), labels.class_names


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialects")
    store = pgcl_dist.import_tables(*tables_of(0)[:2], out=folder / "store").store
    pgcl_dist.pretrain(store, QUIET, "pretrain.steps=0", out=folder / "run")
    return folder / "run"


@pytest.mark.parametrize(("seed", "dialect"), list(enumerate(DIALECTS)))
def test_any_dialect_with_or_without_a_row_counter_gives_the_same_store(imported, tmp_path, seed, dialect):
    edges, nodes, _ = tables_of(seed)
    expected = content(imported(edges, nodes).store)
    for counter in (None, "", ("Unnamed: 0", "index")[seed % 2]):
        tables = {"edges": edges, "nodes": nodes}
        sources = [
            written(own, tmp_path / f"{name}-{dialect}", dialect, counter) for name, own in tables.items()
        ]
        assert content(imported(*sources).store) == expected, counter


def test_any_mix_of_dialects_gives_the_same_predictions(imported, encoder, tmp_path):
    generator, tables = np.random.default_rng(0), tables_of(0)
    expected = pgcl_dist.predict(encoder, QUIET, labels=tables[2]).to_pandas()
    assert (expected["label"] == tables[1]["label"]).mean() > 0.9
    for counter in (None, "", "Unnamed: 0"):
        edges, nodes, labels = (
            written(table, tmp_path / f"{len(table)}-{dialect}", dialect, counter)
            for table, dialect in zip(tables, generator.choice(list(DIALECTS), 3), strict=True)
        )
        found = pgcl_dist.predict(encoder, imported(edges, nodes).store, QUIET, labels=labels).to_pandas()
        pd.testing.assert_frame_equal(found, expected)
