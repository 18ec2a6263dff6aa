"""A fitted prompt: it is saved, and applied without its labels, on this graph or another."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor

from pgcl_dist.config import PromptSettings, RowOrder
from pgcl_dist.encoder.frozen import FrozenEncoder, load_encoder, save_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, ids_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import has_position_codes, position_codes
from pgcl_dist.learner.calibration import Calibration, scoring_rows
from pgcl_dist.learner.forest import ARRAYS, Forest, tree_columns
from pgcl_dist.learner.targets import TARGETS, OneClass, Target, log_odds
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.files import atomic_folder, contents
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.storage.migrations.models import prompt_tensor_name
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import Statistics, sample_of
from pgcl_dist.views.columns import built_columns, columns_named

NUM_LANDMARKS = 64
MIN_FOUND, MIN_COSINE = 0.25, 0.6  # unrelated codes have a cosine of 0 ± 0.1
MAX_DRIFT = (
    0.5  # of the pseudo-negatives' scores, in standard deviations; on an unrelated graph it is about 1
)
FORMAT, VERSION, MANIFEST, TENSORS = "prompt", 4, "prompt.json", "prompt.safetensors"
ENCODER = "encoder"
_IN_MANIFEST = (
    "class_names",
    "view_weights",
    "num_features",
    "embedding_channels",
    "encoder_key",
    "row_order",
    "embedding",
    "is_ranking",
)


@dataclass(frozen=True)
class Landmarks:
    """The position codes of a few nodes.

    A graph without features gets random position codes, and a prompt holds only where they are the same.
    """

    ids: list[str]
    codes: np.ndarray

    def are_in(self, store: GraphStore, type_name: str) -> bool:
        """Whether `store` has enough of these nodes, with about the same codes."""
        rows = InstanceIds(store, type_name).find(self.ids)
        is_found = rows != UNKNOWN
        cosines = (self.codes[is_found] * position_codes(store, rows[is_found])).sum(1)
        return bool(is_found.mean() >= MIN_FOUND and np.median(cosines) >= MIN_COSINE)


def landmarks_of(store: GraphStore, type_name: str) -> Landmarks | None:
    if not has_position_codes(store):
        return None
    rows = sample_of(store, type_name, NUM_LANDMARKS)
    return Landmarks(InstanceIds(store).take(rows).to_pylist(), position_codes(store, rows))


@dataclass(frozen=True)
class PseudoNegatives:
    """The unlabelled instances that a ranking was fitted on as negatives.

    That lowered their scores, and would hide the positives among them. So they get their held-out scores.
    """

    ids: list[str]
    scores: np.ndarray
    """`[2, n, outputs]`: under the whole prompt, and held out."""

    def corrected(self, scorer: "Scorer") -> "Scorer":
        """`scorer` with the corrections of those that its graph has. An unrelated graph gets none."""
        rows = ids_of(scorer.bank.store).of_type(scorer.prompt.settings.type).find(self.ids)
        if not (is_found := rows != UNKNOWN).any():
            return scorer
        now, (fitted, held_out) = scorer(rows[is_found]), torch.tensor(self.scores[:, is_found])
        drift = (log_odds(now) - log_odds(fitted)).abs().median()
        if drift > MAX_DRIFT * log_odds(torch.tensor(self.scores[0])).std():
            return scorer
        return replace(scorer, replaced=(rows[is_found], held_out + (now - fitted)))


@dataclass(frozen=True)
class FittedPrompt:
    """All that is needed to score instances: linear weights, perhaps a forest, and the views' statistics."""

    settings: PromptSettings
    class_names: list[str]
    view_weights: dict[str, float]
    num_features: int
    embedding_channels: int
    weight: np.ndarray
    """`[outputs, channels]`; with `bias`, the calibrated scores of a bank's rows."""
    bias: np.ndarray
    statistics: dict[str, np.ndarray]
    """What the views were fitted to, which maps another graph into the same space."""
    landmarks: Landmarks | None = None
    encoder_key: str | None = None
    row_order: RowOrder | None = None
    embedding: str | None = None
    """The encoder, the order of rows and the `model.embedding` that it was fitted under, where known."""
    calibration: Calibration | None = None
    """Not saved."""
    target: Target = field(default_factory=OneClass)
    forest: Forest | None = None
    """Its scores are added to the linear ones."""
    is_ranking: bool = False
    """Whether `rank` fitted it, to look for its first class. Its other scores then mean little."""
    pseudo_negatives: PseudoNegatives | None = None
    stand_in: FrozenEncoder | None = None
    """Its encoder, if that was trained in place of the user's. It is saved with the prompt."""

    def check_fits(self, store: GraphStore, frozen: FrozenEncoder) -> None:
        """Refuse a graph or an encoder whose views are not of the kind that this prompt was fitted on."""
        order, embedding = frozen.row_order, frozen.config.model.embedding
        if self.row_order not in (None, order) or self.embedding not in (None, embedding):
            raise PGCLError("This prompt was tuned on another encoder. Use that one, or give --labels.")
        found = store.is_graph_set, store.num_features, frozen.encoder.out_channels
        expected = self.settings.task == "graph", self.num_features, self.embedding_channels
        if found != expected:
            raise PGCLError(
                f"This prompt is for {_describe(*expected)}, but {store.name} is {_describe(*found)}. Use "
                "the encoder that it was tuned on, and a graph that was imported with --like that encoder."
            )

    def scorer(self, bank: Bank) -> "Scorer":
        """Bind the prompt to `bank`, which it was fitted on or which was built with its statistics."""
        views = columns_named(self.forest.columns if self.forest else [])
        columns = [view.rows for view in built_columns(bank, views)]
        if self.forest:
            try:
                self.forest.check(sum(block.shape[1] for block in columns) + self.forest.sketch.shape[1])
            except ValueError as error:
                raise PGCLError(f"The saved prompt is damaged: {error}.") from error
        scorer = Scorer(self, bank, columns)
        return (
            self.pseudo_negatives.corrected(scorer)
            if self.pseudo_negatives and not bank.has_times
            else scorer
        )

    def predict_proba(self, bank: Bank, ids: np.ndarray) -> Iterator[np.ndarray]:
        """`[n, outputs]` chunks, for `ids` in order: probabilities, or for a number its values."""
        scorer = self.scorer(bank)
        return (self.target.finish(scorer(ids[part])).numpy() for part in scorer.parts(len(ids)))

    def save(self, folder: Path) -> None:
        """Replaces an earlier prompt in `folder`, and nothing else."""
        check_prompt_folder(folder)
        manifest = {name: getattr(self, name) for name in _IN_MANIFEST} | {"settings": asdict(self.settings)}
        tensors = {"weight": self.weight, "bias": self.bias, **self.statistics}
        manifest["target"] = {"name": self.target.name, **asdict(self.target)}
        if self.forest:
            manifest["forest"] = {"columns": self.forest.columns, "scale": self.forest.scale}
            tensors |= {f"forest.{name}": np.ascontiguousarray(getattr(self.forest, name)) for name in ARRAYS}
        if self.landmarks:
            manifest["landmark_ids"], tensors["landmark_codes"] = self.landmarks.ids, self.landmarks.codes
        if own := self.pseudo_negatives:
            manifest["pseudo_negative_ids"], tensors["pseudo_negative_scores"] = own.ids, own.scores
        with atomic_folder(folder, replace=True) as draft:
            (draft / TENSORS).write_bytes(safetensors.numpy.save(tensors))
            if self.stand_in:
                save_encoder(self.stand_in, draft / ENCODER)
            write_manifest(
                draft / MANIFEST,
                FORMAT,
                VERSION,
                manifest | {"tensors_checksum": digest_files(draft / TENSORS)},
            )


@dataclass(frozen=True)
class Scorer:
    """A prompt with all that it reads of one graph. Workers can call it."""

    prompt: FittedPrompt
    bank: Bank
    columns: list[np.ndarray]
    replaced: tuple[np.ndarray, Tensor] | None = None
    """Some instances, and the scores that they get instead."""

    def __call__(self, ids: np.ndarray) -> Tensor:
        """`[n, outputs]` scores, which the prompt's target finishes."""
        chunks = [ids[part] for part in self.parts(len(ids)) or [slice(0)]]
        scores = torch.cat([self.of_rows(chunk, scoring_rows(self.bank, chunk)) for chunk in chunks])
        if self.replaced:
            rows, own = self.replaced
            order, asked = rows.argsort(), np.flatnonzero(np.isin(ids, rows))
            scores[asked] = own[order[rows.searchsorted(ids[asked], sorter=order)]]
        return scores

    def parts(self, count: int) -> list[slice]:
        return list(row_chunks(count, max(self.prompt.weight.shape)))

    def tree_scores(self, ids: np.ndarray, rows: Tensor) -> Tensor:
        """The forest's `[n, outputs]` term of the scores. `rows` are those of `ids` in the bank."""
        forest, target = self.prompt.forest, self.prompt.target
        if forest is None:
            return torch.zeros(len(ids), len(self.prompt.bias))
        means = forest.means(tree_columns(self.columns, forest.sketch, ids, rows))
        return forest.scale * (
            target.leaf_scores(means) - target.leaf_scores(torch.tensor(forest.label_mean))
        )

    def of_rows(self, ids: np.ndarray, rows: Tensor) -> Tensor:
        """The scores of `ids`, for a caller that has read their `scoring_rows`."""
        scores = torch.addmm(torch.tensor(self.prompt.bias), rows, torch.tensor(self.prompt.weight).T)
        return scores + self.tree_scores(ids, rows) if self.prompt.forest else scores


def load_prompt(folder: Path) -> FittedPrompt:
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    try:
        if manifest.pop("tensors_checksum") not in (None, digest_files(folder / TENSORS)):
            raise OSError("its checksum does not match")
        stored = safetensors.numpy.load_file(folder / TENSORS)
        tensors = {prompt_tensor_name(name): value for name, value in stored.items()}
        if "landmark_ids" in manifest:
            manifest["landmarks"] = Landmarks(manifest.pop("landmark_ids"), tensors.pop("landmark_codes"))
        if ids := manifest.pop("pseudo_negative_ids", None):
            manifest["pseudo_negatives"] = PseudoNegatives(ids, tensors.pop("pseudo_negative_scores"))
        target = manifest["target"]
        manifest["target"] = TARGETS[target.pop("name")](**target)
        if forest := manifest.get("forest"):
            manifest["forest"] = Forest(**forest | {name: tensors.pop(f"forest.{name}") for name in ARRAYS})
        return FittedPrompt(
            settings=PromptSettings.from_saved(manifest.pop("settings")),
            weight=tensors.pop("weight"),
            bias=tensors.pop("bias"),
            statistics=tensors,
            stand_in=load_encoder(folder / ENCODER) if (folder / ENCODER).is_dir() else None,
            **manifest,
        )
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise PGCLError(f"The prompt in {folder} is truncated or damaged: {error}") from error


def check_prompt_folder(folder: Path) -> None:
    """Refuse a place where saving would replace anything but a prompt."""
    if folder.is_file() or (contents(folder) and not (folder / MANIFEST).is_file()):
        raise PGCLError(f"{folder} exists and is not a saved prompt. Choose another folder.")


def _describe(is_graph_set: bool, num_features: int, channels: int) -> str:
    kind = "a set of graphs" if is_graph_set else "a graph"
    return f"{kind} with {num_features:,} features and {channels:,} embedding channels"


def was_fitted_on(store: GraphStore, statistics: Statistics) -> bool | None:
    """Whether a prompt without landmarks was fitted on `store`. The features' means tell, if it kept them."""
    means = [value for name, value in statistics.items() if name.endswith(".shift")]
    return np.allclose(means[0], FeatureScaler.fit(store.x, "standard").shift, atol=1e-6) if means else None
