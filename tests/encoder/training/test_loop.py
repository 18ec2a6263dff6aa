import signal

import pytest
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch_geometric.data import Data

from benchmarks.fast_paths import WITHOUT, ablate
from pgcl_dist import PGCLError, load_config
from pgcl_dist.config import with_defaults
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.checkpoint import CHECKPOINT, Observer, load_checkpoint
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.training import train, untrained_encoder
from pgcl_dist.graph.from_pyg import store_from_pyg


def configure(store, **pretrain):
    config = load_config(pretrain={"steps": 25, "batch_size": 32, "checkpoint_every": 7, **pretrain})
    return with_defaults(config, store.fixed_size, store.is_graph_set)


class Recorder(Observer):
    def __init__(self, after_checkpoint=lambda: None):
        self.records, self.after_checkpoint = [], after_checkpoint

    def on_steps(self, records):
        self.records += records

    def on_checkpoint(self, path, step):
        if step == 7:
            self.after_checkpoint()


def assert_same(one, other):
    assert one.loss == other.loss
    torch.testing.assert_close(one.encoder.state_dict(), other.encoder.state_dict(), rtol=0, atol=0)


def test_every_step_is_reported_and_the_loss_falls(sparse_store):
    recorder = Recorder()
    result = train(sparse_store, configure(sparse_store, contextual_weight=0.5, steps=60), observer=recorder)
    records = recorder.records
    assert [record.step for record in records] == list(range(1, 61))
    assert result.loss == pytest.approx(records[-1].semantic_loss + 0.5 * records[-1].contextual_loss)
    assert sum(r.loss for r in records[-10:]) < sum(r.loss for r in records[:10])


@pytest.mark.parametrize("kind", ["dense_store", "sparse_store", "set_store"])
def test_ctrl_c_saves_and_the_resumed_run_equals_an_unbroken_one(request, kind, tmp_path):
    store = request.getfixturevalue(kind)
    config, previous = configure(store), signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        train(store, config, tmp_path, observer=Recorder(lambda: signal.raise_signal(signal.SIGINT)))
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    resumed = train(store, config, tmp_path)
    assert resumed.resumed_from_step == 8
    assert_same(resumed, train(store, config))


def test_a_finished_run_repeats_and_can_grow(dense_store, tmp_path):
    first = train(dense_store, configure(dense_store, steps=9), tmp_path)
    assert_same(first, train(dense_store, configure(dense_store, steps=9), tmp_path))
    assert_same(
        train(dense_store, configure(dense_store), tmp_path), train(dense_store, configure(dense_store))
    )
    with pytest.raises(PGCLError, match=r"step 25, past pretrain\.steps=9"):
        train(dense_store, configure(dense_store, steps=9), tmp_path)


def test_a_non_finite_loss_stops_and_keeps_the_checkpoint(dense_store, tmp_path):
    train(dense_store, configure(dense_store, steps=7), tmp_path)
    good = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(PGCLError, match=r"non-finite at step 8\. The checkpoint of step 7 is kept"):
        train(dense_store, configure(dense_store, temperature=1e-45), tmp_path)
    assert (tmp_path / CHECKPOINT).read_bytes() == good


def test_a_checkpoint_that_is_cut_or_of_other_data_is_refused(dense_store, tmp_path):
    train(dense_store, configure(dense_store, steps=1), tmp_path)
    path = tmp_path / CHECKPOINT
    with pytest.raises(PGCLError, match="other data"):
        load_checkpoint(path, "another graph")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PGCLError, match="truncated"):
        train(dense_store, configure(dense_store), tmp_path)


def test_a_batch_larger_than_a_graph_without_edges():
    store = store_from_pyg(Data(x=torch.arange(15.0).view(5, 3).cos()))
    assert_same(train(store, configure(store, batch_size=999)), train(store, configure(store, batch_size=5)))


def test_the_callers_process_group_is_left_alone(dense_store, tmp_path):
    alone = train(dense_store, configure(dense_store))
    dist.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
    try:
        assert_same(train(dense_store, configure(dense_store), tmp_path), alone)
        assert (tmp_path / CHECKPOINT).exists()
        assert dist.get_rank() == 1
    finally:
        dist.destroy_process_group()


def test_one_node_is_too_few():
    store = store_from_pyg(Data(x=torch.ones(1, 3)))
    with pytest.raises(PGCLError, match="at least two"):
        train(store, configure(store))


def test_out_of_memory_names_the_setting(dense_store, monkeypatch):
    monkeypatch.setattr(Stepper, "backward", lambda *_: torch.empty(1 << 58))
    with pytest.raises(PGCLError, match=r"Out of memory\. Lower pretrain\.batch_size"):
        train(dense_store, configure(dense_store))


def test_the_default_model_streams_a_large_graph_and_learns_the_same(dense_store, monkeypatch):
    config = with_defaults(load_config("pretrain.steps=5"), dense_store.num_instances, False)
    expected = train(dense_store, config).loss
    monkeypatch.setattr(sampled, "STREAM_FROM_NODES", 1)
    stepper = Stepper(untrained_encoder(dense_store, config), dense_store, config, torch.device("cpu"))
    assert all(item.batch.stored for item in stepper.inputs(range(1)))
    assert train(dense_store, config).loss == pytest.approx(expected, rel=1e-5)


def test_the_benchmark_can_leave_out_each_fast_path(sparse_store):
    _, ratios = ablate(sparse_store, configure(sparse_store, batch_size=8), rounds=1)
    assert len(ratios) == len(WITHOUT)
