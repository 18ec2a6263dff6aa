"""Runs one `pgcl` command with a clock on each stage, and writes their seconds to a JSON file.

python -m benchmarks.job_stages FILE pretrain|predict ARGUMENT...
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.phases import Phases
from pgcl_dist.cli import main

shell: Any = sys.modules["pgcl_dist.cli.app"]  # the package's `app` hides the module


def _clock_pretrain(phases: Phases) -> None:
    from pgcl_dist.runs import pretraining

    pretraining.train_somewhere = phases("pre-training")(pretraining.train_somewhere)


def _clock_predict(phases: Phases, until_the_end: ExitStack) -> None:
    from pgcl_dist.pipeline import Pipeline

    pipeline: Any = Pipeline
    pipeline.embeddings.func = phases("embedding")(pipeline.embeddings.func)
    pipeline.bank.func = phases("views")(pipeline.bank.func)
    pipeline.fit = phases("head")(pipeline.fit)
    predict = pipeline.predict

    def predict_on_the_clock(*arguments: Any, **options: Any) -> Any:
        until_the_end.enter_context(phases("scoring and writing"))
        return predict(*arguments, **options)

    pipeline.predict = predict_on_the_clock


def run(out: Path, arguments: list[str]) -> None:
    phases, until_the_end = Phases(), ExitStack()
    report = shell.report

    def report_on_the_clock(*given: Any) -> None:
        """The clocks import torch, which the command does only after it has started its logging process."""
        if arguments[0] == "pretrain":
            _clock_pretrain(phases)
        else:
            _clock_predict(phases, until_the_end)
        report(*given)

    shell.report, sys.argv[1:] = report_on_the_clock, arguments
    try:
        main()
    finally:  # even a command that succeeds ends in SystemExit
        until_the_end.close()
        out.write_text(json.dumps(phases.seconds))


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2:])
