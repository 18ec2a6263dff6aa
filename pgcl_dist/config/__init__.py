"""One typed tree of settings."""

from pgcl_dist.config.defaults import PromptSettings, with_defaults
from pgcl_dist.config.loading import ConfigSource, fields, flatten, load_config
from pgcl_dist.config.pretraining import DataConfig, ModelConfig, PretrainConfig, RowOrder, SamplerConfig
from pgcl_dist.config.prompting import PromptConfig, TaskConfig
from pgcl_dist.config.search import SweepConfig
from pgcl_dist.config.services import ClusterConfig, TrackingConfig
from pgcl_dist.config.tree import Config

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
