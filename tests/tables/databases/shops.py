"""A small shop as tables, as SQL and as a folder, and plain views of the store that they make."""

from collections import Counter

import numpy as np
import pandas as pd

from pgcl_dist.graph.events import format_time
from pgcl_dist.graph.ids import InstanceIds

# The names say nothing, so only declared keys can join these. They would also end a query that took them in.
PEOPLE = 'my "people"; DROP TABLE orders; --'
DECLARED = """
CREATE TABLE "my ""people""; DROP TABLE orders; --" (n TEXT PRIMARY KEY, age INTEGER, photo {bytes});
CREATE TABLE goods (maker TEXT, item INTEGER, price DECIMAL(6, 2), PRIMARY KEY (maker, item));
CREATE TABLE orders (
    n INTEGER PRIMARY KEY,
    "who's %s" TEXT REFERENCES "my ""people""; DROP TABLE orders; --" (n), at_ TIMESTAMP
);
CREATE TABLE lines (
    a INTEGER REFERENCES orders (n), b TEXT, c INTEGER, amount INTEGER,
    FOREIGN KEY (b, c) REFERENCES goods (maker, item)
);
CREATE VIEW big AS SELECT * FROM lines WHERE amount > 1;
INSERT INTO "my ""people""; DROP TABLE orders; --" VALUES
    ('007', 30, 'x'), ('7', 40, 'y'), ('Zoë', NULL, NULL);
INSERT INTO goods VALUES ('a/b', 1, 1.25), ('a', 1, 20), ('a', 2, 3.5);
INSERT INTO orders VALUES
    (1, '007', '2024-01-05 09:30:00'), (2, '7', '2024-02-01 00:00:00'), (3, NULL, '2024-03-01 12:00:00');
INSERT INTO lines VALUES (1, 'a/b', 1, 2), (1, 'a', 2, 1), (2, 'a', 1, 5), (2, 'a', 1, 1);
"""


def check_declared(result):
    """That of `DECLARED`, from any kind of database."""
    assert edges(result, f"orders:{PEOPLE}") == {
        ("1", "007", "2024-01-05 09:30:00"): 1,
        ("2", "7", "2024-02-01"): 1,
    }
    assert edges(result, "orders:lines:goods") == {
        ("1", r"a\/b/1", "2024-01-05 09:30:00"): 1,
        ("1", "a/2", "2024-01-05 09:30:00"): 1,
        ("2", "a/1", "2024-02-01"): 2,
    }
    assert sorted(times(result, PEOPLE)) == ["007", "7", "Zoë"]
    assert result.schema.of_type(PEOPLE).columns == {"age": "number"}
    assert result.schema.of_type("goods").columns["price"] == "number"
    assert result.schema.of_relation("orders:lines:goods").columns["amount"] == "number"
    assert len(result.schema.tables) == 4


def shop(*wanted, num_orders=60):
    """All its tables, unless some are `wanted`."""
    generator = np.random.default_rng(0)
    customers = pd.DataFrame({"id": range(1, 13), "age": generator.integers(18, 80, 12)})
    products = pd.DataFrame(
        {"sku": [f"P{n}" for n in range(6)], "price": generator.integers(1, 99, 6) + 0.25}
    )
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(num_orders), "D")
    orders = pd.DataFrame(
        {
            "order_id": range(100, 100 + num_orders),
            "customerId": generator.integers(1, 13, num_orders),
            "order_date": days.strftime("%Y-%m-%d"),
            "total": generator.integers(1, 500, num_orders),
        }
    )
    items = pd.DataFrame(
        {
            "order_id": orders["order_id"].repeat(2).to_numpy(),
            "sku": generator.choice(products["sku"], 2 * num_orders),
            "quantity": generator.integers(1, 5, 2 * num_orders),
        }
    )
    parcels = pd.DataFrame(
        {"parcel_id": range(num_orders), "order_id": orders["order_id"], "kg": orders["total"] % 7}
    )
    tables = {
        "customers": customers,
        "products": products,
        "orders": orders,
        "items": items,
        "parcels": parcels,
    }
    return {name: tables[name] for name in wanted or tables}


def folder_of(path, tables, suffix="csv"):
    path.mkdir()
    for name, table in tables.items():
        getattr(pd.DataFrame(table), f"to_{suffix}")(path / f"{name}.{suffix}", index=False)
    return path


def keys(result):
    """As `table.column -> table`."""
    tables = result.schema.tables
    return {f"{t.name}.{'+'.join(each.columns)} -> {each.table}" for t in tables for each in t.references}


def edges(result, title):
    """How often each source, target and time occurs."""
    store = result.store
    own = store.events.relations[[each.title for each in store.relations.listed].index(title)]
    ends = (InstanceIds(store).take(end).to_pylist() for end in (own.sources, own.targets))
    return Counter(zip(*ends, (format_time(time, store.events.unit) for time in own.times), strict=True))


def times(result, type_name):
    store = result.store
    nodes = np.flatnonzero(store.node_types == [kind.name for kind in store.types].index(type_name))
    spelled = (format_time(time, store.events.unit) for time in store.events.node_times[nodes])
    return dict(zip(InstanceIds(store).take(nodes).to_pylist(), spelled, strict=True))
