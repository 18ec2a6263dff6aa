"""`reproduce`: PGCL and the baselines on the same tasks, written out as a page."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeGuard

from pgcl_dist.commands.shared_options import FilePath
from pgcl_dist.options import Argument, Option, command

if TYPE_CHECKING:
    from pgcl_dist.bench.reproduce import Reproduction
    from pgcl_dist.config import Config

DEFAULT_OUT, SEEDS, SPLITS = "runs/reproduce", 3, 5


@command()
def reproduce(
    *sources: Annotated[
        Any,
        Argument(
            "A config file for each dataset, or folders of them. KEY=VALUE settings override those of "
            "every file.",
            "CONFIG_OR_FOLDER... [KEY=VALUE]...",
            required=True,
            python="A labelled PyG graph may take the place of the files. Further keywords are settings.",
        ),
    ],
    page: Annotated[
        FilePath | None,
        Option("The Markdown page to write. Default: results.md in the `out` folder.", "FILE", Path),
    ] = None,
    only: Annotated[
        Sequence[str],
        Option(
            "Measure only this part: pgcl, baselines, ablation, shots, or the name of one method. `none` "
            "only writes the page. May be repeated.",
            "PART",
            list[str],
        ),
    ] = (),
    seeds: Annotated[int, Option("How many times PGCL is pre-trained, each with another seed.", "N")] = SEEDS,
    splits: Annotated[int, Option("How many random edge splits each link task is scored on.", "N")] = SPLITS,
    **settings: Any,
) -> "Reproduction":
    """Compare PGCL with the baselines on the same tasks.

    It writes the results as a page of tables. Each result is kept in the `out` folder, so repeating the
    command measures only what is missing.

    Returns:
        A `Reproduction`, with the path of the `page`. Its `to_dict()["rows"]` holds the figures.

    Example:
        >>> result = reproduce("data.name=Cora", only=["default", "gcn"], seeds=1, out="comparison")
        >>> result.page, result.to_dict()["rows"]
    """
    from pgcl_dist.bench.page import check_page
    from pgcl_dist.bench.reproduce import check_request, measure_and_write, read_columns
    from pgcl_dist.storage.jobs import lasting_path
    from pgcl_dist.workflows.arguments import split_sources

    paths = [Path(source).expanduser() for source in sources if _is_path(source)]
    overrides, graph = split_sources((source for source in sources if not _is_path(source)), settings)
    only = [only] if isinstance(only, str) else only
    check_request(overrides, only, seeds, splits)
    out = lasting_path(overrides.out or DEFAULT_OUT)
    page_path = lasting_path(page or out / "results.md")
    check_page(page_path)

    columns = read_columns(paths, overrides, splits, graph)
    shown = _shell_command(paths, overrides, page, seeds, splits)
    return measure_and_write(columns, overrides, seeds, only, out, page_path, shown)


def _is_path(source: Any) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(source, str):
        return "=" not in source or os.path.exists(source)  # noqa: PTH110 (false, not an error, if too long)
    return isinstance(source, os.PathLike)


def _shell_command(paths: list[Path], overrides: "Config", page: object, seeds: int, splits: int) -> str:
    """The command that gives these figures, without the settings that change none."""
    from pgcl_dist.config import flatten

    chosen = overrides.model_dump(
        mode="json", exclude_unset=True, exclude={"out": True, "tracking": True, "data": {"root"}}
    )
    words = [*map(str, paths), *(f"{key}={value}" for key, value in flatten(chosen).items())]
    for option, value, default in (("seeds", seeds, SEEDS), ("splits", splits, SPLITS), ("page", page, None)):
        words += [] if value == default else [f"--{option}", str(value)]
    return shlex.join(["pgcl", "reproduce", *words])
