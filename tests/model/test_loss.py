import pytest
import torch
import torch.nn.functional as F

from pgcl_dist.model import loss


def equation_12(z, augmented, temperature):
    similarity = F.cosine_similarity(z[:, None], augmented[None], dim=-1).div(temperature).exp()
    return -(similarity.diagonal() / similarity.sum(1)).log().mean()


@pytest.mark.parametrize("size", [37, 64])
@pytest.mark.parametrize("block_logits", [1 << 25, 700, 1])
def test_blocks_give_the_papers_loss_and_its_gradient(monkeypatch, block_logits, size):
    monkeypatch.setattr(loss, "BLOCK_LOGITS", block_logits)
    views = torch.randn(4, size, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    actual = loss.contrastive_losses(views, 0, size, 0.4)
    expected = torch.stack([equation_12(views[0], views[2], 0.4), equation_12(views[1], views[3], 0.4)])
    torch.testing.assert_close(actual, expected)
    weights = torch.tensor([1.0, 0.3])
    torch.testing.assert_close(*(torch.autograd.grad(value @ weights, views) for value in (actual, expected)))


def test_shares_of_the_rows_add_up():
    rows, columns = F.normalize(torch.randn(2, 2, 11, 8, generator=torch.Generator().manual_seed(0)), dim=-1)
    shares = [
        loss.nt_xent(rows[:, start:stop], columns, start, 1.0) for start, stop in [(0, 0), (0, 4), (4, 11)]
    ]
    torch.testing.assert_close(sum(shares), loss.nt_xent(rows, columns, 0, 1.0))
