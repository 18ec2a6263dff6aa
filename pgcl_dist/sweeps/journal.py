"""One dataset's sweep on disk. Each trial is written as it ends, and a resumed sweep reads them back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pgcl_dist.config import RowOrder
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.remote import child
from pgcl_dist.storage.staging import Ledger, StagedFolder, changed_settings, peeked_folder
from pgcl_dist.sweeps.space import Values

FORMAT, TRIAL_FORMAT = "sweep", "sweep trial"
VERSION, TRIAL_VERSION = 2, 2
# Raise it with any change that moves the score of a trial: scores of two learners cannot be compared.
LEARNER = 6
MANIFEST, TRIALS = "sweep.json", "trials"


@dataclass(frozen=True)
class Trial:
    """One setting of the prompt on one encoder, and its scores. It is what `trials/<n>.json` holds."""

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
    """After each stage, every metric's mean over the tasks so far."""
    seconds: float = 0.0
    error: str | None = None
    resampled: list[float] = field(default_factory=list, repr=False)
    """Its full score under other weightings of the labels."""

    def scores(self, metric: str) -> list[float]:
        """Its mean `metric` after each stage that it reached."""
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
    """What `sweep.json` holds."""

    identity: Values
    """All that the trials' scores depend on."""
    row_order: RowOrder = "ids"
    left_to_defaults: list[str] = field(default_factory=list)
    """The settings that the user did not choose. They keep their values if the defaults move."""
    has_default_space: bool = False
    """The same for the prompt's space."""
    learner: int = LEARNER
    trials_folder: str = TRIALS
    stream: int = 0
    """Joins the seed of the proposals, so that each dataset gets its own."""
    run_id: str | None = None
    shared_runs: dict[str, str] = field(default_factory=dict)
    """The MLflow run of each shared sweep that had this dataset, by a hash of its datasets and budget."""
    encoders: list[SearchedEncoder] = field(default_factory=list)
    final: dict[str, Any] = field(default_factory=dict)
    """The last winner with its score on fresh tasks, so that it is scored only once."""


def _read_state(folder: StagedFolder) -> State | None:
    def parse(encoders: list[dict[str, Any]], **state: Any) -> State:
        return State(encoders=[SearchedEncoder(**entry) for entry in encoders], **state)

    return Ledger(folder, MANIFEST, FORMAT, VERSION).read(parse)


def stored_state(address: str) -> State | None:
    """The state of the sweep at `address`, if one was begun there. Writes nothing."""
    with peeked_folder(address) as folder:
        return _read_state(folder)


class Journal:
    """A sweep's state and its finished trials, as they are in its folder."""

    def __init__(self, folder: StagedFolder, fresh: State, num_samples: float) -> None:
        """Take up the sweep in `folder`, or begin the `fresh` one. It may get `num_samples` trials."""
        self._folder, self._ledger = folder, Ledger(folder, MANIFEST, FORMAT, VERSION)
        stored = _read_state(folder)
        if stored is None and any(not path.name.startswith(".") for path in folder.path.iterdir()):
            raise PGCLError(
                f"{self._ledger.where} holds files that are not a sweep's. Set out= to another folder."
            )
        if stored and (changes := changed_settings(stored.identity, fresh.identity, fresh.left_to_defaults)):
            raise self._ledger.refusal(f"{key} was {before} and is {now}" for key, before, now in changes[:5])
        self.state = stored or fresh
        names = sorted(path.name for path in (folder.path / self.state.trials_folder).glob("[0-9]*.json"))
        self.trials = [trial for name in names if (trial := self._trial_ledger(name).read(Trial))]
        if self.state.learner != LEARNER and len(self.trials) < num_samples:
            self._begin_trials_again()

    def _begin_trials_again(self) -> None:
        """The encoders, which are the costly part, are used again. The earlier trials' files stay."""
        earlier, state = child(self._ledger.where, self.state.trials_folder), self.state
        say(f"Another version of pgcl_dist scored the trials in {earlier}, so they are run again.")
        self.trials, state.final, state.run_id, state.shared_runs = [], {}, None, {}
        state.learner, state.trials_folder = LEARNER, f"{TRIALS}-{LEARNER}"

    def settings_of(self, trial: Trial) -> Values:
        """All that `trial` changes of the untuned default, its encoder's settings included."""
        return self.state.encoders[trial.encoder].values | trial.values

    def save(self) -> None:
        self._ledger.write(asdict(self.state))

    def add(self, trial: Trial) -> None:
        """Write `trial`, in place of its record from an earlier stage if there is one."""
        self._trial_ledger(f"{trial.number:04d}.json").write(asdict(trial))
        self.trials = [*(other for other in self.trials if other.number != trial.number), trial]

    def _trial_ledger(self, name: str) -> Ledger:
        return Ledger(self._folder, f"{self.state.trials_folder}/{name}", TRIAL_FORMAT, TRIAL_VERSION)
