import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist.encoder import loss
from pgcl_dist.ops import dense


def equation_12(z, augmented, temperature):
    similarity = F.cosine_similarity(z[:, None], augmented[None], dim=-1).div(temperature).exp()
    return -(similarity.diagonal() / similarity.sum(1)).log().mean()


@pytest.mark.parametrize("size", [37, 64])
@pytest.mark.parametrize("max_logits", [1 << 25, 700, 1])
def test_chunks_give_the_papers_loss_and_its_gradient(monkeypatch, max_logits, size):
    monkeypatch.setattr(loss, "MAX_LOGITS", max_logits)
    views = torch.randn(4, size, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    actual, _ = loss.contrastive_losses(views, loss.BatchLayout(size), [loss.ChannelGroup(0.4)])
    expected = torch.stack([equation_12(views[0], views[2], 0.4), equation_12(views[1], views[3], 0.4)])
    torch.testing.assert_close(actual, expected)
    weights = torch.tensor([1.0, 0.3])
    torch.testing.assert_close(*(torch.autograd.grad(value @ weights, views) for value in (actual, expected)))


def test_shares_of_the_rows_add_up():
    rows, columns = F.normalize(torch.randn(2, 2, 11, 8, generator=torch.Generator().manual_seed(0)), dim=-1)
    shares = [
        loss.nt_xent(rows[:, start:stop], columns, start, loss.ChannelGroup(1.0))
        for start, stop in [(0, 0), (0, 4), (4, 11)]
    ]
    torch.testing.assert_close(sum(shares), loss.nt_xent(rows, columns, 0, loss.ChannelGroup(1.0)))


@pytest.mark.parametrize("max_logits", [1 << 25, 100])
def test_soft_positives_and_the_cross_view_anchor_equal_their_plain_form(monkeypatch, max_logits):
    monkeypatch.setattr(loss, "MAX_LOGITS", max_logits)
    views = torch.randn(4, 13, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    z = F.normalize(views, dim=-1)
    target = 0.7 * torch.eye(13) + 0.3 * (z[1] @ z[3].T / 0.2).softmax(1).detach()
    expected = torch.stack([F.cross_entropy(z[1] @ columns.T / 0.4, target) for columns in z[2:]])
    actual, _ = loss.contrastive_losses(
        views, loss.BatchLayout(13), [loss.ChannelGroup(0.4, soft_share=0.3)], cross_view=True
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), views) for value in (actual, expected)))
    assert not loss.nt_xent(z[:2, :0], z[2:], 13, loss.ChannelGroup(0.4, soft_share=0.3)).any()


@pytest.mark.parametrize("has_kernels", [True, False])
def test_two_scales_with_partners_equal_their_plain_form(monkeypatch, has_kernels):
    monkeypatch.setattr(dense, "uses_cpu_kernels", lambda _: has_kernels)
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
    actual, _ = loss.contrastive_losses(
        views, loss.BatchLayout(13), parts, cross_view=True, partners=partners
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), views) for value in (actual, expected)))


def test_blocks_are_batches_of_their_own_and_workers_with_whole_blocks_need_no_group():
    generator, parts = torch.Generator().manual_seed(0), [loss.ChannelGroup(0.5, 0.3, 0.5)]
    views = torch.randn(4, 22, 8, generator=generator, requires_grad=True)
    partners = torch.randint(5, (22,), generator=generator)

    def figures(rows, layout):
        rows = slice(rows.start, rows.stop)
        losses, rank = loss.contrastive_losses(views[:, rows], layout, parts, True, None, partners[rows])
        return torch.cat([losses, rank[None]])

    blocks = range(5), range(5, 11), range(11, 16), range(16, 22)
    expected = sum(len(block) / 22 * figures(block, loss.BatchLayout(len(block))) for block in blocks)
    for workers in (1, 2, 4):
        layouts = [loss.BatchLayout(22, 4, rank, workers) for rank in range(workers)]
        actual = sum(figures(layout.share, layout) for layout in layouts)
        torch.testing.assert_close(actual, expected)
        gradients = (
            torch.autograd.grad(one[:2].sum(), views, retain_graph=True) for one in (actual, expected)
        )
        torch.testing.assert_close(*gradients)


@given(size=st.integers(2, 60), limit=st.integers(2, 70), workers=st.integers(1, 9))
def test_a_worker_reads_just_the_blocks_that_hold_its_share(size, limit, workers):
    blocks = loss.BatchLayout(size, -(-size // limit)).blocks
    assert [row for block in blocks for row in block] == list(range(size))
    assert max(map(len, blocks)) <= limit
    for layout in (loss.BatchLayout(size, len(blocks), rank, workers) for rank in range(workers)):
        rows = set(layout.share) or {layout.share.start}
        assert layout.blocks == [block for block in blocks if rows & set(block)]
        assert layout.splits_blocks or layout.span == layout.share


def test_the_effective_rank_counts_the_directions_in_use():
    z = torch.randn(4000, 5, generator=torch.Generator().manual_seed(0))
    assert loss.effective_rank(F.pad(z, (0, 20), value=3.0)) == pytest.approx(5, abs=0.05)
    assert loss.effective_rank(torch.ones(9, 4)) == 0
