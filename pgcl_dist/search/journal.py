"""One dataset's sweep on disk. Each trial is written as it ends, and a resumed sweep reads them back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pgcl_dist.errors import PGCLError
from pgcl_dist.search.space import Values
from pgcl_dist.storage.ledger import Ledger, changed_settings
from pgcl_dist.storage.staging import StagedFolder, peeked_folder

FORMAT, TRIAL_FORMAT = "sweep", "sweep trial"
TRIAL_VERSION = 2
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
    resampled: list[float] = field(default_factory=list, repr=False)
    """Its full score under other weightings of the labels. Format version 1 has none."""

    def scores(self, metric: str) -> list[float]:
        return [point[metric] for point in self.curve]


@dataclass
class SearchedEncoder:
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
    encoders: list[SearchedEncoder] = field(default_factory=list)
    final: dict[str, Any] = field(default_factory=dict)
    """The last winner with its score on fresh tasks, so that it is scored only once."""


def _read_state(folder: StagedFolder) -> State | None:
    def parse(encoders: list[dict[str, Any]], **state: Any) -> State:
        return State(encoders=[SearchedEncoder(**entry) for entry in encoders], **state)

    return Ledger(folder, MANIFEST, FORMAT).read(parse)


def stored_identity(address: str) -> Values | None:
    """That of the sweep at `address`, if one was begun there. Writes nothing."""
    with peeked_folder(address) as folder:
        state = _read_state(folder)
    return state.identity if state else None


class Journal:
    def __init__(self, folder: StagedFolder, identity: Values) -> None:
        self._folder, self._ledger = folder, Ledger(folder, MANIFEST, FORMAT)
        stored = _read_state(folder)
        if stored is None and any(not path.name.startswith(".") for path in folder.path.iterdir()):
            raise PGCLError(f"{self._ledger.where} holds other files than a sweep's. Choose another out.")
        if stored and (changes := changed_settings(stored.identity, identity)):
            raise self._ledger.refusal(f"{key} was {before} and is {now}" for key, before, now in changes[:5])
        self.state = stored or State(identity)
        names = sorted(path.name for path in (folder.path / TRIALS).glob("[0-9]*.json"))
        self.trials = [trial for name in names if (trial := self._trial_ledger(name).read(Trial))]

    def settings_of(self, trial: Trial) -> Values:
        """All that it changes of the untuned default."""
        return self.state.encoders[trial.encoder].values | trial.values

    def save(self) -> None:
        self._ledger.write(asdict(self.state))

    def add(self, trial: Trial) -> None:
        self._trial_ledger(f"{trial.number:04d}.json").write(asdict(trial))
        self.trials.append(trial)

    def _trial_ledger(self, name: str) -> Ledger:
        return Ledger(self._folder, f"{TRIALS}/{name}", TRIAL_FORMAT, TRIAL_VERSION)
