from collections import Counter

import pandas as pd
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.label_tables import read_labels
from tests.tables.databases.shops import edges, keys, shop, times

SHOP_KEYS = {
    "orders.customerId -> customers",
    "items.order_id -> orders",
    "items.sku -> products",
    "parcels.order_id -> orders",
}


def test_a_folder_gives_the_graph_that_joining_its_tables_does(from_folder):
    tables = {name: table.sample(frac=1, random_state=0) for name, table in shop().items()}
    result = from_folder(tables, "parquet")
    assert keys(result) == SHOP_KEYS
    assert [kind.name for kind in result.store.types] == ["customers", "orders", "parcels", "products"]

    def joined(name, *columns):
        rows = tables[name].merge(tables["orders"]).astype(str)
        return Counter(zip(*(rows[column] for column in (*columns, "order_date")), strict=True))

    assert edges(result, "orders:customers") == joined("orders", "order_id", "customerId")
    assert edges(result, "orders:items:products") == joined("items", "order_id", "sku")
    assert Counter(times(result, "parcels").items()) == joined("parcels", "parcel_id")
    assert result.schema.of_relation("orders:items:products").columns == {"quantity": "number"}
    assert result.schema.of_type("orders").columns["customerId"] == "ignored"


def test_a_key_of_several_columns_may_be_completed_by_a_row_that_is_pointed_at(from_folder):
    tables = {
        "course": {"code": ["A", "A", "B"], "term": ["x", "y", "x"], "weeks": [10, 12, 10]},
        "student": {
            "code": ["A", "A", "B"],
            "term": ["x", "y", "x"],
            "id_student": [1, 1, 1],
            "age": [20, 21, 20],
        },
        "test": {"id_test": [5, 6, 7], "code": ["A", "A", "B"], "term": ["y", "x", "x"]},
        "marks": {"id_test": [5, 6, 7, 7], "id_student": [1, 1, 1, 1], "mark": [3, 4, 5, 1]},
    }
    result = from_folder(tables)
    assert edges(result, "student:course") == {(f"{c}/1", c, ""): 1 for c in ("A/x", "A/y", "B/x")}
    assert edges(result, "test:marks:student") == {
        ("5", "A/y/1", ""): 1,
        ("6", "A/x/1", ""): 1,
        ("7", "B/x/1", ""): 2,
    }

    ids = InstanceIds(result.store).of_type("student")
    given = pd.DataFrame(
        {"id_student": [1, 1], "term": ["y", "x"], "code": ["A", "B"], "outcome": ["in", "out"]}
    )
    labels = read_labels(given, ids)
    assert dict(zip(ids.take(labels.rows).to_pylist(), labels.y, strict=True)) == {"A/y/1": 0, "B/x/1": 1}


def test_roles_find_their_table_by_values_and_a_measure_finds_none(from_folder):
    numbers = range(1, 41)
    result = from_folder(
        {
            "users": {"id": numbers, "manager_id": [None, *[1.0] * 39], "rating": [1, 2] * 20},
            "ratings": {"id": numbers, "user_id": numbers, "session_id": numbers},
            "payments": {"sender_id": [1, 2, 2], "receiver_id": [2, 3, 3], "amount": [5, 6, 7]},
        },
        dry_run=True,
    )
    assert keys(result) == {
        "users.manager_id -> users",
        "ratings.user_id -> users",
        "payments.sender_id -> users",
        "payments.receiver_id -> users",
    }
    assert any(note.startswith("ratings.session_id is named like a key") for note in result.report.notes)


def test_an_empty_key_is_no_link_and_makes_its_table_a_type(from_folder):
    tables = {
        "countries": {"code": ["NA", "FR"]},
        "shops": {"id": [1, 2]},
        "sales": {"country_code": ["NA", "FR", "NULL"], "shop_id": ["1.0", "NA", "2.0"]},
    }
    result = from_folder(tables)
    assert set(edges(result, "sales:countries")) == {("1", "NA", ""), ("2", "FR", "")}
    assert set(edges(result, "sales:shops")) == {("1", "1", ""), ("3", "2", "")}


def test_a_key_that_matches_nothing_is_named(from_folder):
    tables = shop("customers", "orders", "parcels")
    tables["orders"]["customerId"] = "C" + tables["orders"]["customerId"].astype(str)
    with pytest.raises(PGCLError, match=r"orders.customerId matches nothing.*'C\d+'.*customers.id.*'1'"):
        from_folder(tables, drop_unknown=True)
    result = from_folder(tables, ignore="orders.customerId", dry_run=True)
    assert keys(result) == {"parcels.order_id -> orders"}
    assert "No key joins these tables to another, so they were left out: customers." in result.report.notes


def test_rows_that_point_at_no_row_are_named_or_dropped(from_folder):
    tables = shop("customers", "orders")
    tables["orders"].loc[[3, 9], "customerId"] = 99
    with pytest.raises(PGCLError, match=r"orders.csv, row 5: '99' in orders.customerId .* 2 of 60 rows"):
        from_folder(tables)
    result = from_folder(tables, drop_unknown=True)
    assert result.report.counts["unknown_edges"] == 2 and len(edges(result, "orders:customers")) == 58


def test_a_repeated_id_is_named(from_folder):
    tables = shop("customers", "orders")
    tables["customers"].loc[4, "id"] = 2
    with pytest.raises(PGCLError, match=r"customers.csv, row 6: '2' in 'id' is repeated from row 3"):
        from_folder(tables)


def test_a_cycle_of_keys_passes_times_on_and_ends(from_folder):
    result = from_folder(
        {
            "a": {"id": [1, 2], "b_id": [2, 1], "date": ["2024-01-01", "2024-02-01"]},
            "b": {"id": [1, 2], "c_id": [1, 1]},
            "c": {"id": [1, 2], "a_id": [2, 1], "parent_id": [2, 1]},
        }
    )
    assert len(keys(result)) == 4
    assert times(result, "c") == {"1": "2024-02-01", "2": "2024-01-01"}
    assert times(result, "b") == {"1": "2024-02-01", "2": "2024-02-01"}
