"""Time and memory from a table of payments with five columns to answers, at two sizes.

python -m benchmarks.events_scale [--events 5000000 50000000] [--out runs/events-scale]

There is an account for every 100 payments. A tenth of them pay a little more, and 200 labels say which.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

import pgcl_dist
from benchmarks.measure import PeakMemory, in_new_process
from pgcl_dist.console import console

EVENTS_PER_NODE, CHUNK, YEAR, LABELS = 100, 500_000, 365 * 86_400, 200


def write_payments(path: Path, count: int) -> None:
    random, accounts = np.random.default_rng(0), count // EVENTS_PER_NODE

    def chunk(size: int) -> pa.Table:
        source, target = random.integers(accounts, size=(2, size))
        columns = {
            "time": 1_700_000_000 + random.integers(YEAR, size=size),
            "amount": random.lognormal(3 + 0.3 * (source % 10 == 0)).round(2),
            "fee": random.random(size).round(2),
            "items": random.poisson(2, size),
            "channel": pa.array(["web", "app", "shop", "phone"]).take(random.integers(4, size=size)),
            "currency": pa.array(["EUR", "USD", "GBP"]).take(random.integers(3, size=size)),
        }
        return pa.table({"source": source, "target": target, **columns})

    with pq.ParquetWriter(path, chunk(1).schema) as writer:
        for start in range(0, count, CHUNK):
            writer.write_table(chunk(min(CHUNK, count - start)))


def measured(stage: str, folder: Path) -> str:
    os.environ["PGCL_CACHE"], console.quiet, quality = str(folder / "cache"), True, ""
    start, began = time.process_time(), time.perf_counter()
    with PeakMemory(every_seconds=0.05) as memory:
        if stage == "import":
            pgcl_dist.import_tables(folder / "payments.parquet", out=folder / "graph")
        elif stage == "pretrain":
            pgcl_dist.pretrain("tracking.enabled=false", data=folder / "graph", out=folder / "run")
        else:
            labels = {str(account): int(account % 10 == 0) for account in range(LABELS)}
            found = pgcl_dist.predict(folder / "run", labels=labels, probabilities=True).to_pandas()
            rest = found[~found["id"].isin(labels)]
            quality = f", AUC {100 * roc_auc_score(rest['id'].astype(int) % 10 == 0, rest['p_1']):.1f}"
    seconds = f"{time.perf_counter() - began:.0f} s ({time.process_time() - start:.0f} s of CPU)"
    return f"{stage}: {seconds}, {memory.peak / 1e9:.2f} GB{quality}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--out", type=Path, default=Path("runs/events-scale"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for count in options.events:
        with TemporaryDirectory(dir=options.out) as folder:
            write_payments(Path(folder, "payments.parquet"), count)
            for stage in ("import", "pretrain", "predict"):
                print(f"{count:,} events, {in_new_process(measured, stage, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
