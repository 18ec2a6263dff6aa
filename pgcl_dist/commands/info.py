"""`info`: describe the installation, a graph or an encoder."""

from dataclasses import dataclass
from typing import Annotated, Any

from rich.table import Table
from rich.text import Text

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import Argument, command


@dataclass(frozen=True)
class Summary:
    facts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return self.facts

    def __rich__(self) -> Table:
        from pgcl_dist.config import flatten

        table = Table(show_header=False, box=None)
        table.add_column(style="bold")
        table.add_column(overflow="fold")
        for key, value in flatten(self.facts).items():
            if value is not None:
                table.add_row(Text(key), Text(f"{value:,}" if type(value) is int else str(value)))
        return table


@command()
def info(
    subject: Annotated[
        Any,
        Argument(
            "A dataset's name, a store, or an encoder's folder or address.",
            "[DATASET or ENCODER]",
            python="It may also be a PyG graph.",
        ),
    ] = None,
    *sources: Sources,
    **settings: Any,
) -> Summary:
    """Summarise a dataset or an encoder; with neither, the versions, devices and usable back ends.

    Example:
        >>> info("Cora").facts["num_nodes"]
        2708
        >>> info().facts["backends"]
    """
    from pgcl_dist.workflows.summary import facts_about

    return Summary(facts_about(subject, sources, settings))
