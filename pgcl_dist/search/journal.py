"""One dataset's sweep on disk. Each trial is written as it ends, and a resumed sweep reads them back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pgcl_dist.errors import PGCLError
from pgcl_dist.search.space import Values
from pgcl_dist.storage.files import read_manifest, write_manifest
from pgcl_dist.storage.remote import StagedFolder, without_secrets

FORMAT, TRIAL_FORMAT, VERSION = "sweep", "sweep trial", 1
MANIFEST, TRIALS = "sweep.json", "trials"


@dataclass(frozen=True)
class Trial:
    number: int
    """0 is the untuned default."""
    encoder: int
    values: Values
    """What it changes of the prompt's settings."""
    searched: Values
    """Its value of every searched setting that bears on it, changed or not, the encoder's included."""
    is_anchor: bool
    """An encoder's first trial is never stopped, so that each encoder has a full score."""
    state: Literal["running", "complete", "stopped", "failed"] = "running"
    curve: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    error: str | None = None

    def scores(self, metric: str) -> list[float]:
        return [point[metric] for point in self.curve]


@dataclass
class Candidate:
    """An encoder that the sweep tries."""

    values: Values
    """What it changes of the pre-training settings."""
    tags: dict[str, str] = field(default_factory=dict)
    """What ties a trial's run to it, once it is trained."""


@dataclass
class State:
    identity: Values
    """All that the trials' scores depend on."""
    run_id: str | None = None
    encoders: list[Candidate] = field(default_factory=list)
    final: dict[str, Any] = field(default_factory=dict)
    """The last winner with its score on fresh tasks, so that it is scored only once."""


class Journal:
    def __init__(self, folder: StagedFolder, identity: Values) -> None:
        self._folder = folder
        self.state = State(identity)
        self.trials: list[Trial] = []
        if (folder.path / MANIFEST).is_file():
            self._read()
            self._check(identity)
        elif any(not path.name.startswith(".") for path in folder.path.iterdir()):
            raise PGCLError(
                f"{without_secrets(folder.address)} holds other files than a sweep's. Choose another out."
            )

    def save(self) -> None:
        write_manifest(self._folder.path / MANIFEST, FORMAT, VERSION, asdict(self.state))
        self._folder.publish(MANIFEST)

    def add(self, trial: Trial) -> None:
        name = f"{TRIALS}/{trial.number:04d}.json"
        write_manifest(self._folder.path / name, TRIAL_FORMAT, VERSION, asdict(trial))
        self._folder.publish(name)
        self.trials.append(trial)

    def _read(self) -> None:
        path = self._folder.path / MANIFEST
        try:
            saved = read_manifest(path, FORMAT, VERSION)
            saved["encoders"] = [Candidate(**entry) for entry in saved["encoders"]]
            self.state = State(**saved)
            for path in sorted((self._folder.path / TRIALS).glob("[0-9]*.json")):
                self.trials.append(Trial(**read_manifest(path, TRIAL_FORMAT, VERSION)))
        except (KeyError, TypeError) as error:
            raise PGCLError(f"{path} is damaged: {error!r}") from error

    def _check(self, identity: Values) -> None:
        before = self.state.identity
        changed = [key for key in {**before, **identity} if before.get(key) != identity.get(key)]
        if changed:
            changes = "; ".join(
                f"{key} was {before.get(key)} and is {identity.get(key)}" for key in changed[:5]
            )
            raise PGCLError(
                f"{without_secrets(self._folder.address)} holds a sweep with other settings: {changes}. "
                "Nothing was overwritten. Choose another out."
            )
