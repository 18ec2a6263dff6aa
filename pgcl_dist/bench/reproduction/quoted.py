"""The paper's own figures, and whom the datasets are from."""

from dataclasses import dataclass
from importlib.resources import files

import yaml

PGCL = "PGCL"


@dataclass(frozen=True, eq=False)
class PaperTable:
    title: str
    kind: str
    datasets: list[str]
    figures: dict[str, dict[str, list[float]]]
    """Metric, then method, then one figure per dataset."""
    shots: int | None = None


TABLES = [PaperTable(**table) for table in yaml.safe_load((files(__package__) / "quoted.yaml").read_bytes())]


CREDITS: dict[str, str] = yaml.safe_load((files(__package__) / "credits.yaml").read_bytes())


def paper_table(kind: str, dataset: str, shots: int) -> PaperTable | None:
    fitting = (table for table in TABLES if table.kind == kind and table.shots in (None, shots))
    return next((table for table in fitting if dataset in table.datasets), None)
