"""Settings of tracking and of the cluster. None changes a result."""

import os
import re
from typing import Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pgcl_dist.config.section import Section
from pgcl_dist.storage.jobs import in_ray_job


class TrackingConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    enabled: bool = True
    """Whether runs are logged to MLflow."""
    uri: str | None = None
    """The MLflow store. Unset: `$MLFLOW_TRACKING_URI`, else `mlflow.db` in the working directory."""
    experiment: str = Field("pgcl", min_length=1, max_length=256)
    """The MLflow experiment that new runs go to."""
    register_as: str | None = None
    """`NAME` or `NAME@ALIAS`: adds the encoder to the model registry, to load as `models:/NAME@ALIAS`."""
    max_graph_mb: NonNegativeFloat = 2000.0
    """The largest graph store, in megabytes, that is copied to MLflow with its encoders. An encoder of a
    larger one answers only where the store can be read. With 0, no graph is sent."""

    @field_validator("register_as")
    @classmethod
    def _name_and_alias(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"\w[\w.-]*(@(?!(latest|v\d+)$)[\w-]+)?", text, re.I):
            raise ValueError(
                "write NAME or NAME@ALIAS in letters, digits, - and _; MLflow reserves `latest` and `v<n>`"
            )
        return text

    @model_validator(mode="after")
    def _registry_needs_tracking(self) -> Self:
        if self.register_as and not self.enabled:
            raise ValueError("register_as needs enabled=true")
        return self


class ClusterConfig(Section):
    address: str | None = None
    """`HOST:PORT` of a Ray head to join, or `auto` for one on this machine. Unset: the Ray job's cluster
    or `$RAY_ADDRESS`, else a private Ray on loopback."""
    cpus_per_worker: PositiveFloat | None = None
    """Cores reserved for each worker, and its threads. Unset: 1, or an even share of a private Ray."""
    max_failures: NonNegativeInt = 3
    """How often the workers restart from the last checkpoint before the run gives up."""
    wait_seconds: PositiveFloat = 30.0
    """How long to wait for busy or missing workers. Raise it on a cluster that autoscales."""
    spread_embedding_from: PositiveInt = 200_000
    """From this many nodes the workers share embedding, views, scoring and link search. The driver does a
    smaller graph sooner."""

    @field_validator("address")
    @classmethod
    def _head_address(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"auto|[^/]+:\d{1,5}", address):
            raise ValueError("write the head's HOST:PORT (port 6379 by default), or auto")
        return address


def cluster_address(config: ClusterConfig) -> str | None:
    """The Ray cluster to join, if any."""
    inherited = os.environ.get("RAY_ADDRESS", "")
    if in_ray_job():
        return inherited or "auto"
    # An http:// address is there for `ray job submit`, and a driver cannot join through it.
    return config.address or (
        inherited if inherited not in ("", "local") and "://" not in inherited else None
    )
