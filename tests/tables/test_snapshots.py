"""A snapshot depends on no later row."""

import numpy as np
import pandas as pd
import pytest

from pgcl_dist import PGCLError, import_tables
from pgcl_dist.graph.ids import InstanceIds, copy_store
from pgcl_dist.graph.node_types import stored_as
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.features.preparation import check_prepared_alike, load_preparation
from pgcl_dist.tables.snapshots import rows_before, snapshot
from pgcl_dist.tables.times import parse_time

START = pd.Timestamp("2024-01-01")
CUT = parse_time(START + pd.Timedelta(days=50), "date")


def shop_rows(generator, first_day, first_id, count):
    """Orders and referrals of 50 days. Their words, categories and scale differ from call to call."""
    words = [f"w{number}" for number in generator.integers(100, size=8)]

    def days(size, start=first_day):
        return START + pd.to_timedelta(start + generator.integers(50, size=size), "D")

    orders = pd.DataFrame(
        {
            "id": [f"o{first_id + number}" for number in range(count)],
            "date": days(count),
            "total": generator.lognormal(generator.integers(8), size=count).round(2),
            "channel": generator.choice(words[:3], count),
            "comment": [" ".join(generator.choice(words, 4)) for _ in range(count)],
            "label": generator.choice(words[3:6], count),
        }
    )
    buyers = generator.integers(first_id + 15, size=count)
    ends = generator.integers(first_id + 15, size=(2, 3 * count))
    referrals = {
        # The earlier ones have no direction, and the later ones have.
        "source": ends.max(axis=0) if first_day else np.append(*ends[:, :30]),
        "target": ends.min(axis=0) // 4 if first_day else np.append(*ends[::-1, :30]),
    }
    size = len(referrals["source"])
    referrals |= {"time": days(size), "bonus": generator.random(size), "via": generator.choice(words, size)}
    bought = pd.DataFrame({"customer": buyers, "order": orders["id"]})
    return orders, bought, pd.DataFrame(referrals), generator.normal(size=(count, 3)) * (1 + first_day)


def shop(seed, later_seed, later_count, out, kind_of_features):
    """The same 50 days for one `seed`, and then some others, all in an order of their own."""
    generator = np.random.default_rng([seed, later_seed])
    parts = shop_rows(np.random.default_rng(seed), 0, 0, 30), shop_rows(generator, 50, 30, later_count)
    orders, bought, referrals = (
        pd.concat(own, ignore_index=True) for own in list(zip(*parts, strict=True))[:3]
    )
    # An earlier row may tell of the future, too.
    returned = START + pd.to_timedelta(50 + generator.integers(50, size=len(orders)), "D")
    orders["returned_at"] = orders["date"].where(orders.index % 3 == 0, returned)
    order = generator.permutation(len(orders))
    orders, matrix = orders.iloc[order], np.vstack([part[3] for part in parts])[order]
    bins = [f"f{number}" for number in matrix[:, 0].round().astype(int)]
    features = {
        "matrix": matrix,
        "map": {node: [name] for node, name in zip(orders["id"], bins, strict=True)},
        "long": pd.DataFrame({"id": orders["id"], "feature": bins, "value": matrix[:, 1]}),
    }[kind_of_features]
    edges = {"customer:order": bought, "customer:customer": referrals.sample(frac=1, random_state=later_seed)}
    return import_tables(
        edges, {"order": orders.set_index("id")}, {"order": features}, out=out / "shop"
    ).store


def contents(store):
    return {file: (store.path / file).read_bytes() for file in store.files}


@pytest.mark.parametrize(("seed", "kind_of_features"), list(enumerate(["matrix", "map", "long"])))
def test_later_rows_change_no_byte(tmp_path, seed, kind_of_features):
    stores = [
        shop(seed, later_seed, count, tmp_path / str(later_seed), kind_of_features)
        for later_seed, count in enumerate([0, 60, 25])
    ]
    assert [store.relations.listed[0].is_directed for store in stores] == [False, True, True]
    first, *others = (contents(snapshot(store, CUT)) for store in stores)
    for other in others:
        assert other.keys() == first.keys()
        assert [file for file in first if first[file] != other[file]] == []


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return shop(0, 1, 40, tmp_path_factory.mktemp("whole"), "matrix")


def test_it_holds_all_the_earlier_rows(store):
    past, rows = snapshot(store, CUT), rows_before(store, CUT)
    assert past.type_named("order").num_nodes == 30
    assert [len(own) for own in past.events.relations] == [60, 30]
    assert InstanceIds(past).details().equals(InstanceIds(store).details(rows))
    assert past.events.span[1] < CUT
    (columns,) = (own for own in past.events.node_columns if own.width)
    assert np.isfinite(columns.numbers[:, columns.number_names.index("returned_at")]).sum() == 10
    assert contents(snapshot(past, CUT - 2e6)) == contents(snapshot(store, CUT - 2e6))
    with pytest.raises(PGCLError, match="nothing before 1970-01-01"):
        snapshot(store, 0.0)


def test_a_later_one_can_have_the_features_of_an_earlier_one(store):
    past = snapshot(store, CUT)
    later = snapshot(store, np.inf, like=past.path)
    check_prepared_alike(past.path, later)
    assert later.num_nodes == store.num_nodes and not later.relations.listed[0].is_directed
    rows, kind = rows_before(later, CUT), past.type_named("order")
    x, later_x = (stored_as(False, own)[:, kind.columns] for own in (past.x[:], later.x[rows]))
    returned = load_preparation(past.path).by_type["order"].blocks[0].titles.index("returned_at")
    np.testing.assert_array_equal(np.delete(x, returned, 1), np.delete(later_x, returned, 1))


def test_appended_rows_are_in_it(imported):
    nodes = ["id,time,size\na,1,10\nb,2,20\n", "size,id,time\n30,c,3\n90,d,9\n"]
    edges = ["source,target\na,b\n", "source,target\nb,c\nc,d\n"]
    grown = imported(edges[1], nodes[1], append=imported(edges[0], nodes[0], undirected=True)).store
    alone = imported("source,target\na,b\nb,c\n", nodes[0] + "c,3,30\n", undirected=True).store
    assert snapshot(grown, 4.0).fingerprint == alone.fingerprint


def test_a_copy_for_others_has_no_free_text(store, tmp_path):
    copy_store(store, tmp_path, with_labels=True, with_details=False)
    assert [path.name for path in tmp_path.rglob("*.parquet")] == ["ids.parquet"]
    with pytest.raises(PGCLError, match="lacks its nodes' text columns"):
        snapshot(GraphStore(tmp_path), CUT)
