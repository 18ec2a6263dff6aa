"""A small shop with times: customers order products, and some stop."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import pgcl_dist
from tests.runs import SMALL

START, DAYS = pd.Timestamp("2024-01-01"), 200


def day(number):
    return START + pd.to_timedelta(number, "D")


@dataclass(frozen=True)
class Shop:
    customers: pd.DataFrame
    products: pd.DataFrame
    orders: pd.DataFrame

    @classmethod
    def drawn(cls, seed=0, count=120):
        """A customer orders about weekly, and the account is closed 30 days after the last chance of that."""
        random = np.random.default_rng(seed)
        joined, stops = (
            random.integers(0, 150, count) * (random.random(count) < 0.3),
            random.integers(40, 400, count),
        )
        stops = np.maximum(stops, joined + 5)
        customers = pd.DataFrame(
            {
                "id": [f"c{seed}-{number}" for number in range(count)],
                "created_at": day(joined),
                "closed_at": day(stops + 30).where(stops + 30 < DAYS),
                "age": random.normal(40, 10, count).round(1),
            }
        )
        products = pd.DataFrame(
            {"id": [f"p{number}" for number in range(24)], "shelf": ["toys", "tools", "food"] * 8}
        )
        who, when = random.integers(count, size=30 * count), random.integers(DAYS, size=30 * count)
        orders = pd.DataFrame(
            {
                "customer": customers["id"].to_numpy()[who],
                "product": random.choice(products["id"], len(who)),
                "time": day(when),
                "price": random.lognormal(3, 1, len(who)).round(2),
                "paid_by": random.choice(["card", "cash"], len(who)),
            }
        )
        return cls(customers, products, orders[(when > joined[who]) & (when < stops[who])])

    def labels(self, *days):
        """For each customer and day: whether no order follows within 30 days."""
        parts = []
        for now in map(day, days):
            ids = self.customers["id"][self.customers["created_at"] < now]
            soon = self.orders["customer"][self.orders["time"].between(now, now + pd.Timedelta(days=30))]
            parts.append(
                pd.DataFrame({"id": ids, "time": now, "label": np.where(ids.isin(soon), "stays", "leaves")})
            )
        return pd.concat(parts, ignore_index=True)

    def with_another_future(self, now, seed):
        """The same rows before `now`. The later ones are drawn again, with new customers and categories."""
        random, other = np.random.default_rng(seed), Shop.drawn(seed + 1, 30)
        old = self.customers[self.customers["created_at"] < now]
        closed = old["closed_at"].where(
            old["closed_at"] < now, now + pd.to_timedelta(random.integers(9, size=len(old)), "D")
        )
        customers = pd.concat(
            [old.assign(closed_at=closed), other.customers.assign(created_at=now, closed_at=pd.NaT, age=99.5)]
        )
        later = other.orders.assign(
            customer=random.choice(customers["id"], len(other.orders)),
            time=now + pd.to_timedelta(random.integers(500, size=len(other.orders)), "D"),
            price=other.orders["price"] * 1000,
            paid_by="app",
        )
        orders = pd.concat([later, self.orders[self.orders["time"] < now]])
        return replace(self, customers=customers.sample(frac=1, random_state=seed), orders=orders)

    def imported(self, folder):
        nodes = {"customer": self.customers, "product": self.products}
        return pgcl_dist.import_tables({"customer:product": self.orders}, nodes, out=folder / "shop").store

    def encoder(self, folder, *settings):
        return pretrained(self.imported(folder), folder / "run", *settings)


def pretrained(store, out, *settings):
    quick = "pretrain.steps=2", "tracking.enabled=false", "prompt.trees=16", "prompt.epochs=10"
    return pgcl_dist.pretrain(store, *SMALL, *quick, *settings, out=out).encoder
