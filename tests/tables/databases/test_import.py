"""Times, tables of labels, and the schema of a database."""

import pandas as pd
import pytest
import yaml

from pgcl_dist import PGCLError, import_tables
from tests.tables.databases.shops import edges, folder_of, keys, shop, times

CUSTOMERS = list(range(1, 13))


def names(result):
    return [table.name for table in result.schema.tables]


def test_a_row_takes_the_latest_time_of_those_that_it_points_at(from_folder):
    result = from_folder(
        {
            "users": {"id": [1, 2], "dob": ["1980-01-01", "1990-01-01"]},
            "films": {"id": [1, 2], "released": ["13/01/2024", "02/03/2024"]},
            "shows": {
                "id": [1, 2],
                "time": ["1:30:00", "2:00:00"],
                "start": ["2024-02-01 20:00", "2024-02-02 20:00"],
            },
            "seats": {"id": [1, 2], "user_id": [1, 2], "film_id": [1, 2], "show_id": [1, 2]},
            "snacks": {"id": [7, 8], "seat_id": [2, None]},
        }
    )
    assert times(result, "users") == {"1": "", "2": ""}
    assert times(result, "seats") == {"1": "2024-02-01 20:00:00", "2": "2024-03-02"}
    assert times(result, "snacks") == {"7": "2024-03-02", "8": "2024-03-02"}


USERS = {"id": [1, 2], "signup_date": ["2020-01-01", "2020-01-02"]}
DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]


def events(title, cells=DAYS):
    return {"id": [1, 2, 3], "user_id": [1, 1, 2], title: cells}


def test_no_event_takes_the_signup_date_of_its_user(from_folder):
    seconds = [1704067200 + 86400 * day for day in range(3)]
    dated = {"sessions": events("last_seen_at"), "orders": events("order_time", seconds)}
    dated |= {"clicks": events("event_ts", seconds), "posts": events("created_on", seconds)}
    unpaid = {
        "payments": events("paid_at", [DAYS[0], DAYS[1], None]),
        "refunds": events("paid_at", [DAYS[0], None, None]),
        "fees": {"id": [1, 2, 3], "payment_id": [1, 3, 3], "user_id": [1, 2, 2], "name": list("abc")},
    }
    result = from_folder({"users": USERS} | dated | unpaid)
    for name in [*dated, "payments"]:
        assert list(times(result, name).values()) == DAYS
    for name in ("refunds", "fees"):
        assert list(times(result, name).values()) == [DAYS[0], DAYS[2], DAYS[2]]


def test_the_user_chooses_where_a_late_date_may_be_the_time(from_folder):
    tables = {
        "users": USERS | {"updated_at": DAYS[1:]},
        "orders": events("updated_at"),
        "items": {"id": [1, 2, 3], "order_id": [1, 1, 2]},
    }
    with pytest.raises(PGCLError, match=r"--time-column orders\.updated_at.*--ignore orders\.updated_at"):
        from_folder(tables)
    result = from_folder(tables, time_column="orders.updated_at")
    assert times(result, "items")["3"] == DAYS[1] and times(result, "users")["1"] == "2020-01-01"
    profiles = {"user_id": [1, 2], "last_login": DAYS[1:]}
    with pytest.raises(PGCLError, match=r"named like a much later time.*--ignore profiles\.last_login"):
        from_folder({"users": USERS, "profiles": profiles}, tables="users,profiles")
    with pytest.raises(PGCLError, match="'paid_at' is empty in half of them or more"):
        from_folder(tables | {"orders": events("paid_at", [DAYS[0], None, None])}, tables=list(tables))


def test_an_empty_key_does_not_delay_the_dated_rows_that_point_at_its_row(from_folder):
    tables = {
        "campaigns": {"id": [1, 2], "date": ["2023-01-01", "2023-02-01"]},
        "users": {"id": [1, 2], "campaign_id": [None, 2]},
        "orders": events("date"),
    }
    assert sorted(time for *_, time in edges(from_folder(tables), "orders:users")) == DAYS


def test_secrets_reach_no_file_of_the_store(from_folder):
    secrets = {title: ["hush-a", "hush-b"] for title in ("password_hash", "apiToken", "salt")}
    result = from_folder({"users": USERS | secrets | {"name": ["Al", "Bo"]}, "orders": events("date")})
    users = result.schema.of_type("users")
    assert {users.columns[title] for title in secrets} == {"ignored"} and users.show == ["name"]
    for file in (result.store.path / name for name in result.store.files):
        assert "hush" not in str(
            pd.read_parquet(file).values if file.suffix == ".parquet" else file.read_bytes()
        )
    assert sum("named like a secret" in note for note in result.report.notes) == 3


def test_one_sign_of_labels_leaves_no_table_out(from_folder):
    rows = {"user_id": [1, 1, 2], "time": DAYS}
    positions, bookings = {"x": [1, 5, 9], "y": [4, 2, 7]}, {"class": list("aba"), "price": [9, 5, 7]}
    tables = {"users": USERS, "positions": rows | positions, "task_left": rows | {"label": [0, 1, 0]}}
    assert names(from_folder(tables, dry_run=True)) == ["positions", "users"]
    with pytest.raises(PGCLError, match=r"'bookings' may hold labels.*--tables bookings,positions,users"):
        from_folder(tables | {"bookings": rows | bookings})


def test_what_is_written_anew_with_each_order_is_left_out(from_folder):
    tables = shop("customers", "orders")
    last = tables["orders"].groupby("customerId").last()
    tables["customers"]["last_order_id"] = tables["customers"]["id"].map(last["order_id"])
    tables["customers"]["last_seen"] = tables["customers"]["id"].map(last["order_date"])
    result = from_folder(tables)
    assert set(times(result, "customers").values()) == {""}
    assert result.schema.of_type("customers").columns == {
        "age": "number",
        "last_order_id": "identifying",
        "last_seen": "ignored",
    }
    assert not any(key.startswith("customers") for key in keys(result))


@pytest.mark.parametrize("rows", [[7], slice(None)])
def test_a_time_that_cannot_be_read_is_named(from_folder, rows):
    tables = shop("orders", "parcels")
    tables["orders"].loc[rows, "order_date"] = "2024 week 5"
    with pytest.raises(PGCLError, match=r"'2024 week 5'.*--ignore orders.order_date"):
        from_folder(tables)


def test_a_table_of_labels_is_left_out_and_what_it_labels_stays_a_type(from_folder):
    tables = shop("orders", "items", "products")
    tables["items"].insert(0, "item_id", range(120))
    tables["fraud"] = {
        "item_id": [1, 2],
        "time": ["2024-02-01"] * 2,
        "label": [0, 1],
        "split": ["train", "test"],
    }
    tables["returned"] = tables["fraud"]  # it must not point at the other, by their shared id and time
    result = from_folder(tables, dry_run=True)
    assert names(result) == ["items", "orders", "products"] and result.schema.of_type("items").id == "item_id"
    assert any(
        note.startswith("The table fraud was left out, as it holds labels") for note in result.report.notes
    )


@pytest.mark.parametrize(
    "table",
    [
        {"customer_id": [1, 5]},
        {"id": CUSTOMERS, "customer_id": CUSTOMERS, "churned": [0, 1] * 6},
        {"customer_id": CUSTOMERS, "segment": list("abc") * 4},
        {"customer_id": CUSTOMERS, "date": pd.date_range("2024-01-01", periods=12), "churned": [0, 1] * 6},
    ],
)
def test_the_user_chooses_where_a_table_may_hold_labels(from_folder, table):
    tables = shop("customers", "orders") | {"extra": table}
    with pytest.raises(
        PGCLError, match=r"'extra' may hold labels.*--skip-tables extra.*--tables customers,extra,orders"
    ):
        from_folder(tables)


def test_tables_are_chosen_by_name(from_folder):
    tables = shop("customers", "orders") | {"extra": {"customer_id": [1, 5]}}
    assert names(from_folder(tables, skip_tables="ext*", dry_run=True)) == ["customers", "orders"]
    assert names(from_folder(tables, tables="customers,extra", dry_run=True)) == ["customers", "extra"]
    with pytest.raises(PGCLError, match=r"no table 'order' .* Did you mean 'orders'"):
        from_folder(tables, tables="order")


@pytest.fixture(scope="module")
def dry(tmp_path_factory):
    return import_tables(database=folder_of(tmp_path_factory.mktemp("dry") / "shop", shop()), dry_run=True)


def edited(result, path, change):
    content = yaml.safe_load(result.schema.to_yaml())
    change({table["name"]: table for table in content["tables"]}, content)
    path.write_text(yaml.safe_dump(content))
    return path


def test_the_schema_of_a_dry_run_is_kept_and_may_be_corrected(from_folder, dry, tmp_path):
    tables = shop()
    assert (
        from_folder(tables, schema=edited(dry, tmp_path / "same.yaml", lambda *_: None)).schema == dry.schema
    )
    tables["parcels"]["taken_by"] = 3

    def correct(listed, content):
        listed["parcels"]["references"].append({"columns": "taken_by", "table": "customers"})
        del listed["items"]["is_relation"]
        orders = next(each for each in content["nodes"] if each["type"] == "orders")
        del orders["columns"]["total"]

    result = from_folder(tables, schema=edited(dry, tmp_path / "new.yaml", correct))
    assert {target for _, target, _ in edges(result, "parcels:customers")} == {"3"}
    assert (
        result.schema.of_type("items").columns["quantity"] == "number" and len(times(result, "items")) == 120
    )
    assert result.schema.of_type("orders").columns["total"] == "ignored"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda t, _: t["orders"]["references"][0].update(table="customer"), "Did you mean 'customers'"),
        (lambda t, _: t["orders"]["references"][0].update(columns="client"), "has no column 'client'"),
        (lambda t, _: t["orders"]["references"][0].update(colums="a"), "unknown key 'colums'"),
        (lambda t, _: t["orders"].update(key="customerId"), "cannot be the key of orders"),
        (lambda t, _: t["parcels"].update(is_relation=True), "it has 1 reference, not two"),
        (lambda t, _: t["customers"].update(key=["id", "age"]), "equally many columns"),
    ],
)
def test_a_mistake_in_the_schema_is_named(from_folder, dry, tmp_path, change, named):
    schema = edited(dry, tmp_path / "schema.yaml", change)
    with pytest.raises(PGCLError, match=named):
        from_folder(shop(), schema=schema)


def test_appending_new_rows_gives_what_importing_all_like_the_first_does(from_folder):
    whole = shop("orders", "items", "products", "parcels")
    del whole["parcels"]["parcel_id"]  # so its rows are numbered
    whole["parcels"]["cm"] = whole["parcels"]["kg"] * 3
    # The last parcels of the old orders come with the new ones.
    cuts = {"orders": 40, "items": 80, "parcels": 35}
    first = from_folder({name: table[: cuts.get(name)] for name, table in whole.items()})
    grown = from_folder({name: whole[name][cut:] for name, cut in cuts.items()}, append=first)
    again = from_folder(whole | {"notes": {"a": [1], "b": [2]}}, like=first)
    assert grown.schema.tables == again.schema.tables == first.schema.tables
    assert again.store.num_features == first.store.num_features
    assert times(grown, "parcels") == times(again, "parcels") and all(times(grown, "parcels").values())
    for relation in first.store.relations.listed:
        assert edges(grown, relation.title) == edges(again, relation.title)
    with pytest.raises(PGCLError, match=r"exists already.*--like"):
        from_folder(whole, append=first)
    with pytest.raises(PGCLError, match="There is no table 'items'"):
        from_folder({"orders": whole["orders"]}, like=first)
