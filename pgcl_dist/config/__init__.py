"""One typed tree of settings."""

from pgcl_dist.config.defaults import PromptSettings, with_defaults
from pgcl_dist.config.loading import ConfigSource, fields, flatten, load_config
from pgcl_dist.config.settings import (
    ClusterConfig,
    Config,
    DataConfig,
    ModelConfig,
    PretrainConfig,
    PromptConfig,
    RowOrder,
    SamplerConfig,
    SweepConfig,
    TaskConfig,
    TrackingConfig,
)

__all__ = [
    "ClusterConfig",
    "Config",
    "ConfigSource",
    "DataConfig",
    "ModelConfig",
    "PretrainConfig",
    "PromptConfig",
    "PromptSettings",
    "RowOrder",
    "SamplerConfig",
    "SweepConfig",
    "TaskConfig",
    "TrackingConfig",
    "fields",
    "flatten",
    "load_config",
    "with_defaults",
]
