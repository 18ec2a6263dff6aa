"""`info`: describe the installation, a graph or an encoder."""

from dataclasses import dataclass
from typing import Annotated, Any

from rich.table import Table
from rich.text import Text

from pgcl_dist.commands.shared_options import Sources
from pgcl_dist.options import Argument, command


@dataclass(frozen=True)
class Summary:
    """What `info` returns."""

    facts: dict[str, Any]
    """The facts by name, such as `num_nodes`. Related ones are grouped in nested dicts."""

    def to_dict(self) -> dict[str, Any]:
        """The same as `facts`."""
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
            "A dataset's name, a graph store, or an encoder's folder or address.",
            "[DATASET or ENCODER]",
            python="It may also be a PyG graph.",
        ),
    ] = None,
    *sources: Sources,
    **settings: Any,
) -> Summary:
    """Describe a graph, an encoder or this installation.

    With no argument, it lists the versions of the libraries, the devices, the usable sampler back ends and
    the folders for data and the cache.

    Returns:
        A `Summary`, whose `facts` is a dict.

    Example:
        >>> info("Cora").facts["num_nodes"]
        2708
        >>> info().facts["backends"]
    """
    from pgcl_dist.workflows.summary import facts_about

    return Summary(facts_about(subject, sources, settings))
