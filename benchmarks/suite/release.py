"""Release 0.2.0's side of the suite. `contenders.py` runs it with the release first on the path.

It imports and pre-trains for itself, in its working directory, and makes the calls that its `predict` makes.
A line of standard input is a request as JSON. The reply is a line with the path of an array of scores.
"""

import json
import sys
from contextlib import redirect_stdout
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pgcl_dist
from benchmarks.real_graphs import imported

applying = import_module(".api.applying", "pgcl_dist")  # a module of release 0.2.0, and not of this code


@lru_cache(1)
def pipeline_on(name: str, tables: str | None) -> Any:
    run = Path("runs", name)
    if not (run / "encoder").exists():
        data = imported(Path(tables), Path("stores", name)) if tables else name
        pgcl_dist.pretrain("tracking.enabled=false", data=data, out=str(run))
    return applying.open_pipeline(str(run), [], {})[1]


def answer(name: str, tables: str | None, labels: dict[str, list[str]], scored: list[str]) -> Path:
    pipeline, path = pipeline_on(name, tables), Path("scores.npy").absolute()
    prompt = pipeline.fit(applying.given_labels(pipeline, [pd.DataFrame(labels)]))
    scores = pipeline.predict(prompt, pipeline.ids.find(scored)).probabilities(slice(None))
    np.save(path, scores[:, np.argsort(prompt.class_names)])
    return path


if __name__ == "__main__":
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            reply = answer(**json.loads(line))
        print(reply, flush=True)
