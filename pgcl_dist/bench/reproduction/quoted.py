"""Figures copied from Tables 1 to 5 of the paper (arXiv 2310.10362). None of them was measured here."""

from dataclasses import dataclass

PGCL = "PGCL"


@dataclass(frozen=True)
class PaperTable:
    title: str
    kind: str
    shots: int | None
    datasets: tuple[str, ...]
    figures: dict[str, dict[str, tuple[float, ...]]]
    """Metric, then method, then one figure per dataset."""


TABLES = (
    PaperTable(
        "Citation graphs",
        "node",
        1,
        ("Cora", "CiteSeer", "PubMed", "DBLP"),
        {
            "accuracy": {
                PGCL: (57.51, 48.12, 59.94, 49.07),
                "MVGRL": (56.02, 46.25, 54.29, 45.14),
                "GPPT": (51.63, 42.89, 50.98, 39.48),
            }
        },
    ),
    PaperTable(
        "Web graphs",
        "node",
        1,
        ("Chameleon", "Cornell", "Texas", "Wisconsin"),
        {
            "accuracy": {
                PGCL: (30.45, 39.52, 40.17, 47.48),
                "H2GCN": (26.95, 28.38, 34.37, 35.21),
                "MVGRL": (26.45, 26.23, 24.55, 25.82),
                "GPPT": (25.05, 27.57, 22.96, 30.44),
            }
        },
    ),
    PaperTable(
        "Sets of graphs",
        "graph",
        5,
        ("PROTEINS", "ENZYMES", "COX2", "BZR"),
        {"accuracy": {PGCL: (67.16, 26.27, 63.99, 65.13), "InfoGraph": (54.12, 20.90, 54.04, 57.57)}},
    ),
    PaperTable(
        "Links",
        "link",
        None,
        ("Cora", "CiteSeer", "PubMed"),
        {
            "auc": {
                PGCL: (92.70, 94.53, 94.86),
                "PGCL with no prompt": (84.56, 75.13, 88.25),
                "MVGRL": (88.21, 89.95, 91.43),
            },
            "ap": {
                PGCL: (92.81, 94.62, 94.74),
                "PGCL with no prompt": (85.62, 77.38, 89.67),
                "MVGRL": (89.61, 89.37, 94.66),
            },
        },
    ),
)

PARAMETERS = {
    PGCL: (256, 256, 256, 256),
    "GCN": (18_430, 474_752, 64_384, 210_304),
    "GRACE": (896, 1_536, 768, 1_024),
    "MVGRL": (3_584, 3_072, 1_536, 2_048),
}
"""Table 5, for the citation graphs. The count for GCN on Cora is as printed."""


def paper_table(kind: str, dataset: str, shots: int) -> PaperTable | None:
    fitting = (table for table in TABLES if table.kind == kind and table.shots in (None, shots))
    return next((table for table in fitting if dataset in table.datasets), None)
