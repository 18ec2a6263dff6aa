import sqlite3
from contextlib import closing

import pandas as pd
from sklearn.metrics import roc_auc_score

from pgcl_dist import example, import_tables
from tests.tables.databases.shops import keys


def test_the_shops_earlier_orders_tell_who_leaves_and_its_customers_rows_do_not(tmp_path):
    folder = example(tmp_path / "shop", "orders").folder
    assert keys(import_tables(database=folder / "shop.db", dry_run=True)) == {
        "orders.customer_id -> customers",
        "order_items.order_id -> orders",
        "order_items.product_id -> products",
    }
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        orders, customers = (
            pd.read_sql(f"SELECT * FROM {name}", connection) for name in ("orders", "customers")
        )
    labels = pd.read_csv(folder / "churn.csv").merge(customers)
    past = labels.reset_index().merge(orders).query("date < time").groupby("index").tail(4)
    late_share = (past["delivery"] == "late").groupby(past["index"]).mean()
    has_left = labels["label"] == "left"
    assert roc_auc_score(has_left, late_share) > 0.8
    assert abs(roc_auc_score(has_left, labels["signed_up"].rank()) - 0.5) < 0.15
