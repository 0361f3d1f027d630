"""How many threads a step on the CPU starts."""

import os

import pytest
import torch
from torch import nn

from argand import _runtime
from argand.torch import _devices, compile_step


@pytest.mark.parametrize(("asked", "usable", "expected"), [(7, 3, 3), (2, 5, 2)])
def test_a_step_takes_pytorchs_count_up_to_the_usable_cores(monkeypatch, asked, usable, expected):
    opened, open_cpu = [], _devices._open_cpu

    def note(threads, process):
        opened.append(threads)
        return open_cpu(threads, process)

    monkeypatch.setattr(_devices, "_open_cpu", note)
    monkeypatch.setattr(torch, "get_num_threads", lambda: asked)
    monkeypatch.setattr(_runtime, "usable_cores", lambda: usable)
    model, x = nn.Linear(2, 1), torch.ones(3, 2)
    step = compile_step(model, torch.optim.SGD(model.parameters()), lambda m, x: m(x).sum(), (x,))
    step(x)
    assert set(opened) == {expected}


def test_the_usable_cores_follow_the_affinity_mask():
    mask = os.sched_getaffinity(0)
    assert 1 <= _runtime.usable_cores() <= len(mask)
    os.sched_setaffinity(0, {min(mask)})
    try:
        assert _runtime.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, mask)
