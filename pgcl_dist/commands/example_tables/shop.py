"""A shop's products, and which of them are bought together, in two months."""

from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.tables.output import Chunk

NUM_PRODUCTS, NUM_NEW, PAIRS_PER_PRODUCT, SAME_DEPARTMENT, OWN_WORDS = 600, 60, 3, 0.7, 0.25
SHARES = (0.35, 0.3, 0.2, 0.15)
DEPARTMENTS = {
    "kitchen": (
        "saucepan whisk colander grater teapot ladle",
        "oven baking dishwasher recipes sauce dough pasta",
    ),
    "garden": (
        "trowel rake planter sprinkler shears trellis",
        "soil seedlings lawn hedges compost weeds roses",
    ),
    "office": (
        "stapler binder notebook pencil shredder inkpad",
        "desk paper meetings filing printer notes ink",
    ),
    "camping": (
        "tent compass rucksack hammock bivvy canteen",
        "trail hiking campfire pitch mountain rain map",
    ),
}
STYLES = ["Classic", "Compact", "Folding", "Large", "Light", "Nordic", "Pocket", "Sturdy"]
COMMON_WORDS = "durable handy gift everyday easy clean steel wooden small strong family quality simple new"
BRANDS = ["Alder", "Birch", "Cedar", "Hazel", "Larch", "Rowan"]


def tables() -> dict[str, Chunk]:
    generator, total = np.random.default_rng(0), NUM_PRODUCTS + NUM_NEW
    departments = generator.choice(list(DEPARTMENTS), total, p=SHARES)
    ids = np.array([f"P{1000 + number}" for number in range(total)])
    products = pa.Table.from_pylist([_product(generator, *row) for row in zip(ids, departments, strict=True)])
    pairs = _bought_together(generator, departments)
    old_pairs = pairs[:, pairs.max(0) < NUM_PRODUCTS]
    return {
        "products.csv": products[:NUM_PRODUCTS],
        "bought_together.csv": {"source": ids[old_pairs[0]], "target": ids[old_pairs[1]]},
        "next_products.csv": products,
        "next_bought_together.csv": {"source": ids[pairs[0]], "target": ids[pairs[1]]},
        "answers.csv": {"id": ids, "label": departments},
    }


def _product(generator: np.random.Generator, product_id: str, department: str) -> dict[str, Any]:
    things, own_words = (words.split() for words in DEPARTMENTS[department])
    any_words = " ".join([COMMON_WORDS, *(words for _, words in DEPARTMENTS.values())]).split()
    words = [generator.choice(own_words if generator.random() < OWN_WORDS else any_words) for _ in range(8)]
    return {
        "id": product_id,
        "name": f"{generator.choice(STYLES)} {generator.choice(things)}",
        "description": " ".join(words),
        "brand": generator.choice(BRANDS),
        "price": round(generator.lognormal(2.5 + 0.2 * list(DEPARTMENTS).index(department), 0.6), 2),
    }


def _bought_together(generator: np.random.Generator, departments: np.ndarray) -> np.ndarray:
    everything = np.arange(len(departments))
    sources = everything.repeat(PAIRS_PER_PRODUCT)
    targets = [
        generator.choice(
            everything[departments == own] if generator.random() < SAME_DEPARTMENT else everything
        )
        for own in departments[sources]
    ]
    return np.stack([sources, targets])
