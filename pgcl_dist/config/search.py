"""Settings of `pgcl sweep`."""

from pydantic import PositiveInt

from pgcl_dist.config.section import Section


class SweepConfig(Section):
    datasets: tuple[str, ...] = ()
    """The datasets to search, one after another. Empty: `data.name`."""
    num_samples: PositiveInt = 50
    """Trials per dataset."""
