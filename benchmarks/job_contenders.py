"""The contenders of `benchmarks.job`: each does the job once, in fresh processes and an empty folder."""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

from benchmarks.job_task import Job
from benchmarks.measure import PeakMemory, now, private_bytes_of_trees, running
from pgcl_dist.storage.cache import cache_dir

REPOSITORY = Path(__file__).parents[1]
LABELS, ANSWERS, VIEWS = "labels.csv", "answers.csv", "embedding and views"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
CLUSTER_CPUS, MEMORY_EVERY_S = 2, 0.1


@dataclass
class Outcome:
    commands: dict[str, float] = field(default_factory=dict)
    """The wall seconds of each, from the start of its process to the end."""
    stages: dict[str, float] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)
    steps: int = 0
    ray_start_seconds: float = 0.0
    private_bytes: int = 0
    cache_bytes: int = 0
    accuracy: float = 0.0
    note: str = ""

    @property
    def seconds(self) -> float:
        return sum(self.commands.values())


class Attempt:
    """One contender's folder, environment and meters."""

    def __init__(self, job: Job, folder: Path, code: Path) -> None:
        self.folder, self.outcome = folder, Outcome()
        self.helpers: list[int] = []  # processes beside the commands, whose memory counts too
        elsewhere = ("RAY_ADDRESS", "MLFLOW_TRACKING_URI")  # so tracking goes to mlflow.db in the folder
        self.environment = {name: value for name, value in os.environ.items() if name not in elsewhere}
        self.environment |= {"PYTHONPATH": str(code), "PGCL_CACHE": str(folder / "cache")}
        self.environment |= {"CUDA_VISIBLE_DEVICES": ""}
        job.write_labels(folder / LABELS)

    def run(self, name: str, command: list[str]) -> str:
        """Returns what the command printed."""
        log, outcome, start = self.folder / f"{name}.log", self.outcome, now()
        with (
            running(command, log, env=self.environment, cwd=self.folder) as process,
            PeakMemory(
                lambda: private_bytes_of_trees([process.pid, *self.helpers]), MEMORY_EVERY_S
            ) as memory,
        ):
            process.wait()
            outcome.commands[name] = now() - start
        if process.returncode:
            raise CalledProcessError(process.returncode, command, log.read_text())
        outcome.private_bytes = max(outcome.private_bytes, memory.peak)
        return log.read_text()


@contextmanager
def attempting(job: Job, code: Path = REPOSITORY) -> Iterator[Attempt]:
    for path in job.store.path.glob("*.npy"):  # into the page cache, so that going first costs nothing
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass
    with TemporaryDirectory(prefix="attempt-", dir=cache_dir("generated")) as folder:
        os.sync()  # or this contender would pay for the last one's writes
        attempt, start = Attempt(job, Path(folder), code), time.time()
        yield attempt
        outcome = attempt.outcome
        outcome.accuracy = job.accuracy(attempt.folder / ANSWERS)
        outcome.cache_bytes = folder_bytes(attempt.folder / "cache", with_links=False)
        kernels = Path(os.environ.get("NUMBA_CACHE_DIR") or code / "pgcl_dist").rglob("*.nbc")
        if compiled := sum(path.stat().st_mtime > start for path in kernels):
            outcome.note += f"{compiled} kernels were compiled on the clock: run it again"


def folder_bytes(folder: Path, with_links: bool = True) -> int:
    """A hard link to a file elsewhere takes no space of its own."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum(file.st_size for file in files if with_links or file.st_nlink == 1)


def _pgcl_arguments(job: Job, settings: Sequence[str]) -> dict[str, list[str]]:
    return {
        "pretrain": [f"data.name={job.store.path}", "out=run", *settings],
        "predict": ["run/encoder", "--labels", LABELS, "--out", ANSWERS, *settings],
    }


def _run_by_stage(attempt: Attempt, job: Job, settings: Sequence[str]) -> None:
    stages, path = dict[str, float](), attempt.folder / "stages.json"
    for name, arguments in _pgcl_arguments(job, settings).items():
        attempt.run(name, [sys.executable, "-m", "benchmarks.job_stages", str(path), name, *arguments])
        clocked = json.loads(path.read_text())
        stages |= {f"start-up of {name}": attempt.outcome.commands[name] - sum(clocked.values()), **clocked}
    # The views compute as much of the embeddings as they need.
    stages["views"] += stages.pop("embedding")
    attempt.outcome.stages = {VIEWS if name == "views" else name: own for name, own in stages.items()}
    attempt.outcome.steps = json.loads((attempt.folder / "run/run.json").read_text())["pretrain"]["steps"]


def ours(job: Job, settings: Sequence[str], environment: dict[str, str] | None = None) -> Outcome:
    with attempting(job) as attempt:
        attempt.environment |= environment or {}
        _run_by_stage(attempt, job, settings)
    return attempt.outcome


def ours_on_cluster(job: Job, settings: Sequence[str], workers: int) -> Outcome:
    """On a cluster that already runs, and is the same for any `workers`. Every process has one thread."""
    from benchmarks.ray_head import ray_head

    with attempting(job) as attempt:
        start = now()
        with ray_head(CLUSTER_CPUS, attempt.environment | ONE_THREAD, attempt.folder / "ray.log") as head:
            attempt.outcome.ray_start_seconds = now() - start
            attempt.environment, attempt.helpers = head.environment, [head.pid]
            cluster = [f"workers={workers}", "cluster.cpus_per_worker=1", f"cluster.address={head.address}"]
            _run_by_stage(attempt, job, [*settings, *cluster])
    return attempt.outcome


def release(job: Job, settings: Sequence[str], code: Path) -> Outcome:
    """The release's own `benchmarks.job_stages` clocks it."""
    with attempting(job, code) as attempt:
        _run_by_stage(attempt, job, settings)
    return attempt.outcome


def peer(job: Job, python: str, module: str, *arguments: str) -> Outcome:
    with attempting(job) as attempt:
        command = [python, "-m", f"benchmarks.{module}", str(job.store.path), LABELS, ANSWERS, *arguments]
        attempt.outcome.note = attempt.run("script", command).splitlines()[-1]  # the settings that it chose
    return attempt.outcome
