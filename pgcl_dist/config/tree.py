"""The whole config."""

from typing import Literal

from pydantic import ConfigDict, Field, PositiveInt

from pgcl_dist.config.pretraining import DataConfig, ModelConfig, PretrainConfig, SamplerConfig
from pgcl_dist.config.prompting import PromptConfig, TaskConfig
from pgcl_dist.config.search import SweepConfig
from pgcl_dist.config.section import Section
from pgcl_dist.config.services import ClusterConfig, TrackingConfig


class Config(Section):
    """All settings, as one immutable tree. `load_config` makes one from files and `key=value` words.

    Args:
        seed, device, workers, out: The run's own settings.
        data, sampler, model, pretrain: What decides the encoder.
        task, prompt: What is predicted with it, and how.
        sweep, tracking, cluster: The search, MLflow and Ray. Any section may be given as a mapping.

    Example:
        >>> config = Config(seed=1, model={"hidden_channels": 64})
        >>> config.model.hidden_channels, config.model.backbone
        (64, 'gcn')
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the encoder's initial weights, its batches and its augmentations."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where there is one; on a cluster it looks at the cluster, not at the driver."""
    workers: PositiveInt = 1
    """Training processes. Above one, or inside a Ray job, Ray Train runs them."""
    out: str | None = None
    """The run's folder or S3 address. Unset: `runs/<dataset>-<config hash>`."""

    data: DataConfig = DataConfig()
    sampler: SamplerConfig = SamplerConfig()
    model: ModelConfig = ModelConfig()
    pretrain: PretrainConfig = PretrainConfig()
    task: TaskConfig = TaskConfig()
    prompt: PromptConfig = PromptConfig()
    sweep: SweepConfig = SweepConfig()
    tracking: TrackingConfig = TrackingConfig()
    cluster: ClusterConfig = ClusterConfig()
