"""A shop's database of two years, and which of its customers left.

In the months before they leave, customers order less often and more of their parcels come late. Nothing
in their own rows tells.
"""

from datetime import date, timedelta
from typing import Any

import numpy as np

from pgcl_dist.commands.example_tables.shop import DEPARTMENTS, STYLES
from pgcl_dist.commands.example_tables.sqlite_file import SqliteFile

START, NUM_DAYS, NUM_CUSTOMERS, NUM_PRODUCTS = date(2023, 1, 1), 731, 800, 60
LABEL_DAYS, LABELS_EACH = (365, 456, 547, 639), 75
HORIZON = 90  # days: who ordered in the last is active, and who stops for good in the next has left
MEAN_STAY, UNHAPPY_DAYS, UNHAPPY_RATE = 450, 180, 0.7
LATE_SHARES = 0.08, 0.6  # of the happy, and of the unhappy
TABLES = """
CREATE TABLE customers (customer_id TEXT PRIMARY KEY, email TEXT, region TEXT, signed_up DATE);
CREATE TABLE products (product_id TEXT PRIMARY KEY, name TEXT, department TEXT, price REAL);
CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY, customer_id TEXT REFERENCES customers, date DATE, total REAL, delivery TEXT
);
CREATE TABLE order_items (
    order_id INTEGER REFERENCES orders, product_id TEXT REFERENCES products, quantity INTEGER
);
"""


def tables() -> dict[str, Any]:
    generator = np.random.default_rng(0)
    ids = np.array([f"C{1000 + number}" for number in range(NUM_CUSTOMERS)])
    joins = generator.integers(NUM_DAYS - HORIZON, size=NUM_CUSTOMERS)
    leaves = joins + UNHAPPY_DAYS + generator.exponential(MEAN_STAY, NUM_CUSTOMERS)
    regions = generator.choice(["north", "east", "south", "west"], NUM_CUSTOMERS)
    customers = [
        (name, f"{name.lower()}@example.com", region, _date(day))
        for name, region, day in zip(ids.tolist(), regions.tolist(), joins.tolist(), strict=True)
    ]
    products = [_product(generator, number) for number in range(NUM_PRODUCTS)]

    days = np.arange(NUM_DAYS)[:, None]
    is_unhappy = days >= leaves - UNHAPPY_DAYS
    rates = generator.uniform(1 / 30, 1 / 10, NUM_CUSTOMERS) * np.where(is_unhappy, UNHAPPY_RATE, 1)
    has_ordered = (generator.random(rates.shape) < rates) & (days >= joins) & (days < leaves)
    orders, items = [], []
    for number, (day, customer) in enumerate(np.argwhere(has_ordered).tolist(), 1):
        basket = generator.choice(NUM_PRODUCTS, generator.integers(1, 4), replace=False)
        own = [(products[product], int(generator.integers(1, 4))) for product in basket]
        total = round(sum(product[-1] * quantity for product, quantity in own), 2)
        is_late = generator.random() < LATE_SHARES[int(is_unhappy[day, customer])]
        orders.append((number, customers[customer][0], _date(day), total, "late" if is_late else "on time"))
        items += [(number, product[0], quantity) for product, quantity in own]

    def active(day: int) -> np.ndarray:
        return np.flatnonzero(has_ordered[day - HORIZON : day].any(axis=0))

    def outcomes(rows: np.ndarray, day: int | np.ndarray) -> np.ndarray:
        return np.where(leaves[rows] < day + HORIZON, "left", "stayed")

    labelled = np.concatenate([np.sort(generator.choice(active(d), LABELS_EACH, False)) for d in LABEL_DAYS])
    label_days, today = np.repeat(LABEL_DAYS, LABELS_EACH), active(NUM_DAYS)
    rows: dict[str, Any] = {
        "customers": customers,
        "products": products,
        "orders": orders,
        "order_items": items,
    }
    return {
        "shop.db": SqliteFile(TABLES, rows),
        "churn.csv": {
            "customer_id": ids[labelled],
            "time": list(map(_date, label_days.tolist())),
            "label": outcomes(labelled, label_days),
        },
        "active.csv": {"customer_id": ids[today]},
        "answers.csv": {"customer_id": ids[today], "label": outcomes(today, NUM_DAYS)},
    }


def _date(day: int) -> str:
    return str(START + timedelta(day))


def _product(generator: np.random.Generator, number: int) -> tuple[str, str, str, float]:
    department = list(DEPARTMENTS)[number % len(DEPARTMENTS)]
    name = f"{generator.choice(STYLES)} {generator.choice(DEPARTMENTS[department][0].split())}"
    return f"P{100 + number}", name, department, round(generator.lognormal(2.8, 0.6), 2)
