"""The steps that `predict` and `rank` share, around the fitting and the scoring in which they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.answers.predictions import Answers
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.saved_encoder import Address
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.workflows.additions import Additions
from pgcl_dist.workflows.opening import chosen_rows, open_pipeline, outputs_of
from pgcl_dist.workflows.rounds import log_prompt, model_tracking, record_round


@dataclass(frozen=True)
class Destinations:
    """Where the user wants the results."""

    out: Address | None
    report: Address | None
    save_prompt: Address | None
    log_model: str | None
    overwrite: bool


class Round:
    """One `predict` or `rank`. Call `prepare`, fit a prompt on `pipeline`, answer `asked`, then `record`."""

    def __init__(
        self,
        encoder: Address,
        sources: Sequence[Any],
        settings: Mapping[str, Any],
        type_name: str | None,
        tables: list[Source],
        reading: dict[str, Any],
        saved: FittedPrompt | None,
        saved_in: Address | None,
        ids: Source,
        as_of: object,
    ) -> None:
        """Open the encoder for label `tables` with the options `reading`, or for a `saved` prompt."""
        type_name = type_name or (saved.settings.type if saved else None)
        self.opened, self.pipeline = open_pipeline(
            encoder, sources, settings, type_name, tables, ids, as_of, saved, **reading
        )
        if saved:
            self.opened.frozen.check_tuned_on(saved.encoder_key, Path(str(saved_in)).expanduser())
        self._tables, self._saved_in, self._ids = tables, saved_in, ids
        self._reading = {name: reading[name] for name in ("encoding", "drop_unknown")}

    def prepare(
        self,
        places: Destinations,
        new_tables: tuple[Source, Source, Source],
        other_inputs: Sequence[Source] = (),
    ) -> None:
        """Check where the results go, and read which rows are asked for, before any long work.

        `new_tables` are the new nodes, edges and features.
        """
        inputs = [*self._tables, *other_inputs, ids := self._ids]
        outputs = outputs_of(self.opened, places.overwrite, inputs, new_tables, self._saved_in)
        self.table, self._page = outputs.table(places.out), outputs.report(places.report)
        self._folder = outputs.prompt(places.save_prompt, [self.table, self._page])
        name = places.log_model
        self._tracking = None if name is None else model_tracking(self.opened.config, name)
        self._new = Additions.read(self.pipeline, *new_tables, ids, **self._reading)
        self._rows = self._new.rows if self._new else chosen_rows(self.pipeline, ids, **self._reading)

    def check_some_unlabelled(self, labels: LabelRows) -> None:
        if (is_labelled := np.isin(self._rows, labels.rows)).all():
            noun = self.pipeline.task.noun
            raise PGCLError(f"All {len(self._rows):,} {noun} have labels, so there is nothing to rank.")
        if self._ids is not None and is_labelled.any():
            say(f"Left out {counted(is_labelled.sum(), 'row')} of --ids, as only unlabelled ones are ranked.")

    def asked(self, labels: LabelRows | None) -> tuple[Pipeline, np.ndarray, LabelRows | None]:
        """The pipeline that answers, with the rows asked for and `labels` in its numbering."""
        if not self._new:
            return self.pipeline, self._rows, labels
        nearby = NearbyPipeline(self.pipeline, self._new.grown, self._rows, labels)
        return nearby, nearby.rows, nearby.labels

    def record(
        self, stage: str, answers: Answers, labels: LabelRows | None, params: Mapping[str, object]
    ) -> dict[str, Any]:
        """Save the prompt, write the report, and log the round and the model. Returns where each went."""
        opened, pipeline, prompt, model = self.opened, self.pipeline, answers.prompt, None
        if self._folder:
            self._folder.write(prompt.save)
        run_id = record_round(opened, pipeline, stage, answers, labels, self._page, params)
        if self._tracking:
            model = log_prompt(pipeline, prompt, self._tracking, opened.run_id, answers.estimate)
        return {
            "report": self._page and self._page.path,
            "run_id": run_id,
            "prompt": self._folder and self._folder.path,
            "model": model,
            "new": self._new and self._new.counts,
        }
