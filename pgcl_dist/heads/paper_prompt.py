"""The paper's prompts (eq. 17-19), one for each task of a batch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pgcl_dist.config import PromptSettings


class PaperPrompt(nn.Module):
    """A linear map of `CONCAT(semantic, contextual)` that starts as the identity, but for alpha."""

    def __init__(self, settings: PromptSettings, examples: Tensor) -> None:
        """`examples`, `[tasks, n, channels]`, are what attention looks at."""
        super().__init__()
        tasks, _, width = examples.shape
        self.num_tasks, self.half_width = tasks, width // 2
        self.matrix = (
            nn.Parameter(torch.eye(width).repeat(tasks, 1, 1)) if settings.kind == "linear" else None
        )
        self.vectors = nn.Parameter(torch.ones(tasks, 1, width)) if settings.kind == "vectors" else None
        self.query = None
        if isinstance(settings.alpha, str):
            self.query = nn.Parameter(torch.zeros(tasks, self.half_width))
            semantic, contextual = (
                F.layer_norm(z, z.shape[-1:]).tanh().mean(1) for z in examples.chunk(2, -1)
            )
            self.key_gap = (contextual - semantic) / self.half_width**0.5
        else:
            self.fixed_alpha = torch.full((tasks,), settings.alpha)

    @property
    def parameters_per_task(self) -> int:
        return sum(parameter[0].numel() for parameter in self.parameters())

    def alpha(self) -> Tensor:
        """With attention, the ratio of the two views' softmax weights."""
        return self.fixed_alpha if self.query is None else (self.query * self.key_gap).sum(1).exp()

    def view_weights(self) -> Tensor:
        """`[tasks, 2]`: each view's share of the similarity."""
        share = 1 / (1 + self.alpha().square())
        return torch.stack([share, 1 - share], 1)

    def diagonal(self) -> Tensor:
        """`[tasks, 1, channels]`: the vectors of eq. 18 with the alpha of eq. 19."""
        alpha = self.alpha()[:, None, None].expand(-1, 1, self.half_width)
        scale = torch.cat([torch.ones_like(alpha), alpha], 2)
        return scale if self.vectors is None else scale * self.vectors

    def forward(self, z: Tensor) -> Tensor:
        """From `[tasks, n, channels]`, or rows that all tasks share, to prompted rows of length 1."""
        z = z * self.diagonal()
        return F.normalize(z if self.matrix is None else z @ self.matrix.mT, dim=-1)

    def transposed(self, prompted: Tensor) -> Tensor:
        """Rows whose dot product with a plain `z` is that of `prompted` with the prompted `z`."""
        return (prompted if self.matrix is None else prompted @ self.matrix) * self.diagonal()


class BestEpoch:
    """Keeps each task's parameters from the epoch with its best validation score."""

    def __init__(self, prompt: PaperPrompt) -> None:
        self.parameters = [parameter.detach() for parameter in prompt.parameters()]
        self.best = [parameter.clone() for parameter in self.parameters]
        self.scores = torch.full((prompt.num_tasks,), -torch.inf)

    def offer(self, scores: Tensor) -> None:
        improved = scores > self.scores
        self.scores = torch.where(improved, scores, self.scores)
        for best, parameter in zip(self.best, self.parameters, strict=True):
            torch.where(improved.view(-1, *[1] * (best.ndim - 1)), parameter, best, out=best)

    def restore(self) -> None:
        for best, parameter in zip(self.best, self.parameters, strict=True):
            parameter.copy_(best)
