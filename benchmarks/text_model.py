"""Few-shot accuracy on arxiv2023, with a text model beside TF-IDF and without. One encoder serves both.

python -m benchmarks.text_model FOLDER [--out runs/text] [--model NAME] [--tasks 30]

FOLDER has the folder `arxiv2023`. The tasks lie outside the search pool.
"""

import argparse
from pathlib import Path

import pgcl_dist
from benchmarks.real_graphs import tables_of

QUIET = "tracking.enabled=false"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/text"))
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--tasks", type=int, default=30)
    arguments = parser.parse_args()
    tables, run = tables_of(arguments.folder / "arxiv2023"), arguments.out / "run"
    stores = {
        name: pgcl_dist.import_tables(
            *tables, out=arguments.out / name, text_model=model, overwrite=True
        ).store
        for name, model in {"tfidf": None, "both": arguments.model}.items()
    }
    pgcl_dist.pretrain(stores["tfidf"], QUIET, out=run)
    for shots in (1, 5):
        for name, store in stores.items():
            task = {"shots": shots, "num_tasks": arguments.tasks}
            scores = pgcl_dist.evaluate(run, store, QUIET, task=task).evaluation.per_task
            found = (
                f"{metric} {scores[metric].mean():.1f} (sd {scores[metric].std(ddof=1):.1f})"
                for metric in ("accuracy", "balanced_accuracy")
            )
            print(f"{shots}-shot, {name}: {', '.join(found)}")


if __name__ == "__main__":
    main()
