"""Accounts and their payments. One in twenty is bad: those are younger, and pay each other more."""

import numpy as np

from pgcl_dist.tables.output import Chunk

NUM_ACCOUNTS, NUM_BAD, NUM_KNOWN, PAYMENTS_EACH, AMONG_BAD = 2000, 100, 20, 4, 0.4


def tables() -> dict[str, Chunk]:
    generator = np.random.default_rng(0)
    ids = np.array([f"A{1000 + number}" for number in range(NUM_ACCOUNTS)])
    bad = generator.choice(NUM_ACCOUNTS, NUM_BAD, replace=False)
    is_bad, payers = np.isin(np.arange(NUM_ACCOUNTS), bad), np.arange(NUM_ACCOUNTS).repeat(PAYMENTS_EACH)
    payees = np.where(
        is_bad[payers] & (generator.random(len(payers)) < AMONG_BAD),
        generator.choice(bad, len(payers)),
        generator.integers(NUM_ACCOUNTS, size=len(payers)),
    )
    return {
        "accounts.csv": {
            "id": ids,
            "email": [f"{name.lower()}@example.com" for name in ids],
            "age_days": generator.lognormal(6 - is_bad, 0.8).round(),
            "logins": generator.poisson(20 + 4 * is_bad),
            "plan": generator.choice(["free", "plus", "business"], NUM_ACCOUNTS),
        },
        "payments.csv": {"source": ids[payers], "target": ids[payees]},
        "known_bad.csv": {"id": ids[bad[:NUM_KNOWN]]},
        "answers.csv": {"id": ids, "label": np.where(is_bad, "bad", "fine")},
    }
