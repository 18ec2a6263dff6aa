"""Settings of tracking and of the cluster. None changes a result."""

from pgcl_dist.config.section import Section


class TrackingConfig(Section):
    enabled: bool = True
    """Whether runs are logged to MLflow."""
    uri: str | None = None
    """The MLflow store. Unset: `$MLFLOW_TRACKING_URI`, else a local sqlite file."""


class ClusterConfig(Section):
    pass
