import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph import event_paths
from pgcl_dist.graph.event_paths import Moments
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.summaries import Summaries
from tests.event_graphs import Shop, day


def summarised(store, type_name, ids, times):
    moments = Moments(InstanceIds(store, type_name).find(list(ids)), np.array(times, float))
    fitted = Summaries.from_json(Summaries.fit(store, type_name, moments).to_json())
    return fitted, pd.DataFrame(
        fitted.values(store, moments), columns=[title.name for title in fitted.columns(store)]
    )


def test_each_column_is_what_its_name_says_of_the_rows_before_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(event_paths, "PIECE_EVENTS", 100)
    shop = Shop.drawn()
    asked = shop.customers.assign(now=day(np.random.default_rng(0).integers(200, size=120)))
    fitted, found = summarised(
        shop.imported(tmp_path), "customer", asked["id"], asked["now"].map(pd.Timestamp.timestamp)
    )
    past = shop.orders.merge(shop.products, left_on="product", right_on="id").drop(columns="id")
    past = past.merge(asked.reset_index(), left_on="customer", right_on="id").query("time < now")
    age, half_life = (past["now"] - past["time"]).dt.days, fitted.half_lives[1]
    weights = 0.5 ** (age / half_life)

    def of(values):
        return values.groupby(past["index"])

    edges, recent = "edges with product", f"half-life {half_life:g} days"
    expected = {
        f"number of {edges}": of(age).size().reindex(asked.index, fill_value=0),
        f"days since the last of {edges}": of(age).min(),
        f"days since the first of {edges}": of(age).max(),
        f"mean price of {edges}": of(past["price"]).mean(),
        f"highest price of {edges}": of(past["price"]).max(),
        f"total price of {edges}": of(past["price"]).sum().reindex(asked.index, fill_value=0),
        f"mean price of {edges}, {recent}": of(past["price"] * weights).sum() / of(weights).sum(),
        f"number of {edges}, {recent}": of(weights).sum().reindex(asked.index, fill_value=0),
        f"share of {edges} with paid_by 'cash'": of(past["paid_by"] == "cash").mean(),
        "share of product with shelf 'toys'": of(past["shelf"] == "toys").mean(),
        "days since closed_at": (asked["now"] - asked["closed_at"]).dt.days.where(lambda days: days > 0),
        "age": asked["age"].where(asked["created_at"] <= asked["now"]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(
            found[name], values.reindex(asked.index), rtol=1e-4, atol=1e-3, err_msg=name
        )


@pytest.fixture(scope="module")
def baskets(tmp_path_factory):
    """Each basket has one item at time 1 and one at time 5."""
    people, count = [f"u{number}" for number in range(40)], 80
    owners = pd.DataFrame({"person": people * 2, "basket": [f"b{number}" for number in range(count)]})
    items = pd.DataFrame(
        {
            "basket": [*owners["basket"]] * 2,
            "item": "thing",
            "time": np.repeat([1, 5], count),
            "price": np.arange(160) / 2,
        }
    )
    return pgcl_dist.import_tables(
        {"person:basket": owners, "basket:item": items}, out=tmp_path_factory.mktemp("b") / "g"
    ).store


def test_columns_two_keys_away_are_read_as_of_the_time(baskets):
    found = summarised(baskets, "person", ["u0", "u0", "u1"], [5, 6, 5])[1]
    assert found["mean price of edges with item via basket"].tolist() == [10, 30, 10.5]


def test_a_store_without_the_relations_is_refused(baskets, dense_store):
    fitted = summarised(baskets, "person", ["u0", "u1"], [5, 6])[0]
    with pytest.raises(PGCLError, match="lacks the times, columns or relations"):
        fitted.values(dense_store, Moments(np.arange(2), np.zeros(2)))
