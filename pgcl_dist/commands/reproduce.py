"""`reproduce`: PGCL and the baselines on the same tasks, written out as a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pgcl_dist.commands.shared_options import FilePath
from pgcl_dist.options import Argument, Option, command

if TYPE_CHECKING:
    from pgcl_dist.bench.reproduce import Reproduction


@command()
def reproduce(
    *sources: Annotated[
        Any,
        Argument(
            "A config file for each dataset, or folders of them. Settings apply to every PGCL row.",
            "CONFIG_OR_FOLDER... [KEY=VALUE]...",
            required=True,
            python="A labelled PyG graph may take the place of the files. Further keywords are settings.",
        ),
    ],
    page: Annotated[
        FilePath | None, Option("The Markdown page. Default: results.md in out.", "FILE", Path)
    ] = None,
    only: Annotated[
        Sequence[str],
        Option(
            "Measure only this: pgcl, baselines, ablation, shots, a row's name, or none. May be repeated.",
            "PART",
            list[str],
        ),
    ] = (),
    seeds: Annotated[int, Option("Pre-training seeds of each PGCL row.", "N")] = 3,
    splits: Annotated[int, Option("Edge splits of each link task.", "N")] = 5,
    **settings: Any,
) -> "Reproduction":
    """Score PGCL and the baselines on the same tasks, and write the results tables.

    Cells are kept in `out`, so the same command measures only what is missing.

    Example:
        >>> result = reproduce("data.name=Cora", only=["default", "gcn"], seeds=1, out="comparison")
        >>> result.page, result.to_dict()["rows"]
    """
    from pgcl_dist.bench.reproduce import reproduce

    return reproduce(*sources, page=page, only=only, seeds=seeds, splits=splits, **settings)
