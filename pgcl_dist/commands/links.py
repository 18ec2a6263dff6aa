"""`links`: each node's best missing or next links, or the scores of given pairs."""

from dataclasses import dataclass
from typing import Annotated, Any

from rich.console import Group

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import Output, TableResult, line
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, column, command, files

DEFAULT_TOP = 10

EndTypes = Annotated[
    str | None, Option("The types of the source and the target nodes, if the graph has several.", "TYPE:TYPE")
]
Probes = Annotated[
    int | None,
    Option(
        "Use the approximate index, and score about 128 x N candidates for each node. A larger N is slower "
        "and misses fewer links. Default: enough to find 95% of the best.",
        "N",
    ),
]


@dataclass(frozen=True)
class LinksResult(TableResult):
    """What `links` returns. Its table has the columns `source`, `target` and `score`."""

    is_approximate: bool
    """Whether the links came from the approximate index."""
    estimated_recall: float = 1.0
    """The share of the exact best links that the search finds, measured on a sample of the nodes."""

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "approximate": self.is_approximate,
            "estimated_recall": self.estimated_recall,
        }

    def __rich__(self) -> Group:
        note = line(
            f"They come from an approximate index, which finds about {self.estimated_recall:.0%} of the best "
            "links. Pass --exact to find them all."
        )
        return Group(self._headline("link"), *([note] if self.is_approximate else []))


@command()
def links(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: shared.Out = None,
    type: EndTypes = None,
    top: Annotated[
        int | None, Option(f"How many links to write for each node. Default: {DEFAULT_TOP}.", "K")
    ] = None,
    pairs: Annotated[
        Any,
        files(
            "Score the pairs of ids in this table, instead of finding the best links.",
            "It may also be a DataFrame or a list.",
        ),
    ] = None,
    ids: shared.Ids = None,
    as_of: shared.AsOf = None,
    exact: Annotated[
        bool, Option("Score every pair, even on a graph so large that an approximate index is the default.")
    ] = False,
    probes: Probes = None,
    source_column: Annotated[str | None, column("The column of --pairs that holds the source ids.")] = None,
    target_column: Annotated[str | None, column("The column of --pairs that holds the target ids.")] = None,
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> LinksResult:
    """Find each node's likeliest missing links, or score given pairs.

    It needs no labels, as it learns from the graph's own edges. If the edges have times, it finds the links
    that are likeliest to come next. Those may include pairs that were linked before.

    Returns:
        A `LinksResult`. Its `to_pandas()` has the columns `source`, `target` and `score`.

    Example:
        >>> links("model", top=5, ids=["P1000"]).to_pandas()
    """
    from pgcl_dist.answers.link_search import MAX_PROBES, MAX_TOP
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.linking import best_links, open_for_links, scored_pairs
    from pgcl_dist.workflows.opening import check_count, outputs_of

    if pairs is not None and not (top is None and ids is None):
        raise PGCLError("--pairs scores the pairs that you give, so it takes neither --top nor --ids.")
    count = DEFAULT_TOP if top is None else top
    check_count(count, "--top", MAX_TOP)
    if probes is not None:
        if exact or pairs is not None:
            raise PGCLError(
                "--probes sets up the approximate index, which neither --exact nor --pairs uses. Leave it "
                "out."
            )
        check_count(probes, "--probes", MAX_PROBES)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}

    with keeping_workers():
        opened = open_for_links(encoder, sources, settings, type, as_of)
        table = outputs_of(opened, overwrite, [pairs, ids]).table(out)
        if pairs is None:
            found = best_links(opened, ids, count, exact, probes, **reading)
        else:
            columns = {"source_column": source_column, "target_column": target_column}
            found = scored_pairs(opened, pairs, **columns, **reading)
        return LinksResult(Output.of(found.tables, table), found.is_approximate, found.recall)
