"""Each rank of a torchrun job runs the scenarios that the arguments name; see test_ranks.py."""

import copy
import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

import argand.torch
from argand.torch import compile_step
from argand.torch._ranks import timeout_of


class Network(nn.Module):
    def __init__(self, dtype, width=16):
        super().__init__()
        self.first, self.second = nn.Linear(6, width, dtype=dtype), nn.Linear(width, 3, dtype=dtype)

    def forward(self, x):
        return self.second(torch.sin(self.first(x)))


def squared_error(model, x, y):
    return (model(x) - y).abs().square().mean()


def batches(dtype, count, size=8):
    generator = torch.Generator().manual_seed(1)
    draw = lambda width: torch.randn(size, width, dtype=dtype, generator=generator)  # noqa: E731
    return [(draw(6), draw(3)) for _ in range(count)]


def eager_step(model, optimizer, loss_fn, batch, clip=None):
    optimizer.zero_grad()
    loss = loss_fn(model, *batch)
    loss.backward()
    if clip:
        nn.utils.clip_grad_norm_(model.parameters(), clip)
    optimizer.step()
    return loss.detach()


def own_half(batch):
    return tuple(x.chunk(2)[dist.get_rank()] for x in batch)


def assert_same_bits(tensors):
    everyones = [None, None]
    dist.all_gather_object(everyones, [x.detach().numpy().tobytes() for x in tensors])
    assert everyones[0] == everyones[1]


def follows_one_process():
    for dtype in (torch.float32, torch.complex64):
        whole = Network(dtype)
        model = DistributedDataParallel(copy.deepcopy(whole))
        whole.load_state_dict(model.module.state_dict())
        optimizers = [torch.optim.Adam(m.parameters(), 0.01) for m in (whole, model)]
        data = batches(dtype, 6)
        step = compile_step(model, optimizers[1], squared_error, own_half(data[0]), None, 0.5)
        for batch in data:
            expected = squared_error(whole, *own_half(batch)).detach()
            torch.testing.assert_close(step(*own_half(batch)), expected)
            eager_step(whole, optimizers[0], squared_error, batch, clip=0.5)
        torch.testing.assert_close(model.module.state_dict(), whole.state_dict())
        assert_same_bits(model.parameters())
        # The padding between four tensors is under 16 bytes each.
        payload = sum(p.nbytes for p in whole.parameters())
        assert payload <= step.report().bytes_communicated < payload + 48
        assert step.report(target="cuda").bytes_communicated == step.report().bytes_communicated


def follows_the_wrapper_with_batch_norm_and_uneven_batches():
    layers = nn.Linear(6, 200), nn.BatchNorm1d(200), nn.Linear(200, 700), nn.Linear(700, 3)
    plain = nn.Sequential(*layers).double()
    models = [DistributedDataParallel(copy.deepcopy(plain)) for _ in range(2)]
    optimizers = [torch.optim.SGD(m.parameters(), 0.01, momentum=0.9) for m in models]

    def loss_fn(model, x, y):
        return squared_error(model, x, y) + 0.1 * model.module[0].weight.square().sum()

    step = compile_step(models[1], optimizers[1], loss_fn, own_half(batches(torch.float64, 1)[0]))
    # At 7 only rank 1 meets a new shape, and traces again.
    for size in (8, 7, 8):
        batch = own_half(batches(torch.float64, 1, size)[0])
        expected = eager_step(models[0], optimizers[0], loss_fn, batch)
        torch.testing.assert_close(step(*batch), expected)
    assert_same_bits(models[1].state_dict().values())
    if dist.get_rank() == 0:
        torch.testing.assert_close(models[1].state_dict(), models[0].state_dict())


def starts_from_rank_zero_and_draws_its_own_masks():
    model = DistributedDataParallel(Network(torch.float32))
    optimizer = torch.optim.Adam(model.parameters())

    def loss_fn(model, x, y):
        mask = F.dropout(torch.ones(64))
        return squared_error(model, x, y) * mask.mean(), mask

    batch = batches(torch.float32, 1)[0]
    step = compile_step(model, optimizer, loss_fn, batch)
    # As if only rank 0 had loaded a checkpoint.
    if dist.get_rank() == 0:
        eager_step(model.module, optimizer, squared_error, batch)
    torch.manual_seed(0)
    masks = [None, None]
    dist.all_gather_object(masks, step(*batch)[1])
    assert not torch.equal(*masks)
    assert_same_bits([*model.parameters(), *(s["step"] for s in optimizer.state.values())])


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(Network(torch.float64, width) for width in (4, 4, 5))

    def forward(self, x, head):
        return self.heads[head](x)


def averages_parameters_that_only_some_ranks_use():
    def loss_fn(model, x, y, head):
        return F.mse_loss(model(x, head), y)

    plain, data = Heads(), batches(torch.float64, 7)
    models = [
        DistributedDataParallel(copy.deepcopy(plain), find_unused_parameters=True) for _ in range(3)
    ]
    optimizers = [torch.optim.SGD(m.parameters(), 0.1, weight_decay=0.1) for m in models]
    whole = argand.torch.compile(lambda *b: eager_step(models[1], optimizers[1], loss_fn, b))
    for batch, heads in zip(data, ["00", "01", "00", "12", "20", "01", "22"], strict=True):
        own = *own_half(batch), int(heads[dist.get_rank()])
        torch.testing.assert_close(whole(*own), eager_step(models[0], optimizers[0], loss_fn, own))
        torch.testing.assert_close(*([(p, p.grad) for p in m.parameters()] for m in models[:2]))

    step = compile_step(models[2], optimizers[2], loss_fn, (*own_half(data[0]), 0))
    models[0].load_state_dict(models[2].state_dict())
    step(*own_half(data[0]), 0)
    with pytest.raises(RuntimeError, match="the ranks have used different parameters"):
        step(*own_half(data[0]), dist.get_rank())
    eager_step(models[0], optimizers[0], loss_fn, (*own_half(data[0]), 0))
    torch.testing.assert_close(models[2].state_dict(), models[0].state_dict())


def skips_a_bad_label_together():
    model = DistributedDataParallel(Network(torch.float32))
    before = copy.deepcopy(model.state_dict())
    x, labels = torch.randn(4, 6), torch.tensor([0, 1, 2, 0])
    loss_fn = lambda model, x, labels: F.cross_entropy(model(x), labels)  # noqa: E731
    step = compile_step(model, torch.optim.SGD(model.parameters(), 0.1), loss_fn, (x, labels))
    with pytest.raises(IndexError, match="label (7|on another rank) is outside"):
        step(x, labels + torch.tensor([0, 0, 0, 7 * dist.get_rank()]))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    step(x, labels)
    assert_same_bits(model.parameters())


def refuses_what_it_cannot_do():
    model, batch = DistributedDataParallel(Network(torch.float32)), batches(torch.float32, 1)[0]
    with pytest.raises(RuntimeError, match="rank 1 has a different program from rank 0"):
        compile_step(model, None, squared_error, batch, clip_grad_norm=dist.get_rank() or None)
    with pytest.raises(ValueError, match="wrap the whole model"):
        compile_step(nn.Sequential(model), None, squared_error, batch)
    step = compile_step(model, None, squared_error, batch)
    with model.no_sync(), pytest.raises(ValueError, match="no_sync"):
        step(*batch)
    model.register_comm_hook(None, fp16_compress_hook)
    with pytest.raises(ValueError, match="communication hooks"):
        step(*batch)


def times_out_on_a_rank_that_stops():
    group = dist.new_group(timeout=timedelta(seconds=100))
    model = DistributedDataParallel(Network(torch.float32), process_group=group)
    batch = batches(torch.float32, 1)[0]
    step = compile_step(model, torch.optim.SGD(model.parameters(), 0.1), squared_error, batch)
    step(*batch)
    before = copy.deepcopy(model.state_dict())
    # What a GPU's own collectives are held to.
    assert timeout_of(group, torch.device("cpu")) == 100
    group._get_backend(torch.device("cpu"))._set_default_timeout(timedelta(seconds=1))
    assert timeout_of(group, torch.device("cpu")) == 1
    if dist.get_rank() == 0:
        with pytest.raises(RuntimeError, match=r"raise the `timeout` of init_process.*Timed out"):
            step(*batch)
        with tempfile.TemporaryDirectory() as folder:
            step.save(Path(folder) / "state")
            saved = load_file(Path(folder) / "state")
        for name, tensor in before.items():
            assert torch.equal(saved[name.removeprefix("module.")], tensor)
    dist.barrier()


def outlives_a_rank():
    model, batch = DistributedDataParallel(Network(torch.float32)), batches(torch.float32, 1)[0]
    step = compile_step(model, torch.optim.SGD(model.parameters(), 0.1), squared_error, batch)
    step(*batch)
    before = copy.deepcopy(model.state_dict())
    dist.barrier()
    # With status 0, torchrun leaves it to the other rank to notice.
    if dist.get_rank() == 1:
        os._exit(0)
    with pytest.raises(RuntimeError, match="the process group failed"):
        step(*batch)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    folder, rank = Path(sys.argv[1]), dist.get_rank()
    torch.manual_seed(rank)
    torch.set_num_threads(2)
    for name in sys.argv[2:]:
        globals()[name]()
        (folder / f"{name}.{rank}").touch()
