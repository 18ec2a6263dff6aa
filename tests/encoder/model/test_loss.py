import pytest
import torch
import torch.nn.functional as F

from pgcl_dist.encoder import loss


def equation_12(z, augmented, temperature):
    similarity = F.cosine_similarity(z[:, None], augmented[None], dim=-1).div(temperature).exp()
    return -(similarity.diagonal() / similarity.sum(1)).log().mean()


@pytest.mark.parametrize("size", [37, 64])
@pytest.mark.parametrize("block_logits", [1 << 25, 700, 1])
def test_blocks_give_the_papers_loss_and_its_gradient(monkeypatch, block_logits, size):
    monkeypatch.setattr(loss, "BLOCK_LOGITS", block_logits)
    views = torch.randn(4, size, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    actual, _ = loss.contrastive_losses(views, 0, size, [loss.ChannelGroup(0.4)])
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


@pytest.mark.parametrize("block_logits", [1 << 25, 100])
def test_soft_positives_and_the_cross_view_anchor_equal_their_plain_form(monkeypatch, block_logits):
    monkeypatch.setattr(loss, "BLOCK_LOGITS", block_logits)
    views = torch.randn(4, 13, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    z = F.normalize(views, dim=-1)
    target = 0.7 * torch.eye(13) + 0.3 * (z[1] @ z[3].T / 0.2).softmax(1).detach()
    expected = torch.stack([F.cross_entropy(z[1] @ columns.T / 0.4, target) for columns in z[2:]])
    actual, _ = loss.contrastive_losses(
        views, 0, 13, [loss.ChannelGroup(0.4, soft_share=0.3)], cross_view=True
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), views) for value in (actual, expected)))
    assert not loss.nt_xent(z[:2, :0], z[2:], 13, 0.4, soft_share=0.3).any()


def test_two_scales_with_partners_equal_their_plain_form():
    generator = torch.Generator().manual_seed(0)
    views = torch.randn(4, 13, 8, generator=generator, requires_grad=True)
    partners = torch.randint(13, (13,), generator=generator)
    parts = [loss.ChannelGroup(0.5, 0.3, 0.5, slice(0, 3)), loss.ChannelGroup(0.2, 0.0, 0.25, slice(3, 8))]
    expected = 0
    for part in parts:
        z, own = F.normalize(views[..., part.channels], dim=-1), torch.eye(13)
        soft_targets = (z[1] @ z[3].T / 0.2).softmax(1).detach()
        target = own.lerp(own[partners], part.walk_share).lerp(soft_targets, part.soft_share)
        expected += torch.stack([F.cross_entropy(z[1] @ one.T / part.temperature, target) for one in z[2:]])
    actual, _ = loss.contrastive_losses(views, 0, 13, parts, cross_view=True, partners=partners)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), views) for value in (actual, expected)))


def test_the_effective_rank_counts_the_directions_in_use():
    z = torch.randn(4000, 5, generator=torch.Generator().manual_seed(0))
    assert loss.effective_rank(F.pad(z, (0, 20), value=3.0)) == pytest.approx(5, abs=0.05)
    assert loss.effective_rank(torch.ones(9, 4)) == 0
