"""Machines whose GPUs torch cannot use, as torch describes them; and the CPU's reused buffers."""

import pytest
import torch

import pgcl_dist
from pgcl_dist import PGCLError, load_config
from pgcl_dist.ops.devices import empty_rows, fall_back_to_cpu, usable_gpus
from pgcl_dist.runs.devices import local_device


@pytest.fixture
def machine(monkeypatch):
    def set_up(generations, has_driver=True, is_built=True):
        fall_back_to_cpu.cache_clear()
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
        monkeypatch.setattr("shutil.which", lambda _: "nvidia-smi" if generations else None)
        answers = {
            "device_count": lambda: len(generations) * is_built,
            "is_available": lambda: bool(generations) and has_driver and is_built,
            "get_device_capability": lambda gpu: (generations[gpu], 0),
            "get_device_name": lambda gpu: "Tesla",
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    return set_up


@pytest.mark.parametrize(
    ("gpus", "reason"),
    [
        ({"generations": [9], "has_driver": False}, "driver 580"),
        ({"generations": [6]}, "no kernels for the Tesla"),
        ({"generations": [9], "is_built": False}, "without CUDA"),
    ],
)
def test_auto_says_once_why_it_takes_the_cpu_and_cuda_is_refused(machine, capsys, gpus, reason):
    machine(**gpus)
    assert usable_gpus() == 0
    assert [local_device(load_config()).type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count(reason) == 1
    assert reason in pgcl_dist.info().facts["devices"]["no_gpu"]
    with pytest.raises(PGCLError, match=f"device=cuda, but .*{reason}"):
        local_device(load_config(device="cuda"))


@pytest.mark.parametrize(("generations", "usable"), [([], 0), ([8, 9, 13], 3), ([9, 6], 1)])
def test_auto_is_silent_where_nothing_is_amiss(machine, capsys, generations, usable):
    machine(generations)
    assert usable_gpus() == usable
    assert local_device(load_config()).type == ("cuda" if usable else "cpu")
    assert not capsys.readouterr().err


def test_a_buffer_is_reused_only_when_nothing_shares_it():
    rows = empty_rows(1000, 128).fill_(1)
    address, view = rows.data_ptr(), rows[5:].numpy()
    del rows
    other = empty_rows(1000, 128).fill_(2)
    assert (view == 1).all()
    del view
    assert empty_rows(990, 128).data_ptr() == address != other.data_ptr()
    assert torch.all(other == 2)
