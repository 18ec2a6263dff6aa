"""A class for each graph of a set."""

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.tasks.classification import Classification


class GraphTask(Classification):
    noun = "graphs"
    metrics = ("balanced_accuracy", "accuracy", "macro_f1")

    def check_settings(self, settings: PromptSettings) -> None:
        if settings.diffusion:
            raise PGCLError(
                "prompt.diffusion runs over the edges between instances; a set of graphs has none."
            )
