"""`python -m harness.steps DEVICE NAME...` runs the functions check_NAME.

They compare compile_step on the device with eager PyTorch on the CPU.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch_models import Workload

from argand.torch import compile_step

# About half a second of an H100's clock.
_BUSY_CYCLES = 10**9


class Classifier(nn.Module):  # type: ignore[misc]
    """Has work for each of NVIDIA's libraries, a complex parameter and running statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(4, 8, 5, bias=False, dtype=torch.float64)
        self.norm = nn.BatchNorm1d(8, dtype=torch.float64)
        self.filter = nn.Parameter(torch.randn(8, 65, dtype=torch.complex128))
        self.head = nn.Linear(8 * 128, 10, dtype=torch.float64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.fft.irfft(torch.fft.rfft(self.norm(self.convolution(x))) * self.filter)
        return self.head(x.tanh().flatten(1))


def _classifier(optimizer: bool = True) -> Workload:
    def loss_fn(model: nn.Module, x: torch.Tensor, labels: torch.Tensor, weight: float) -> Any:
        return weight * F.cross_entropy(model(x), labels)

    model = Classifier()
    batch = torch.randn(32, 4, 132, dtype=torch.float64), torch.randint(10, (32,)), 0.5
    return Workload(
        model, torch.optim.Adam(model.parameters()) if optimizer else None, loss_fn, batch
    )


def _moved(batch: tuple[Any, ...], device: str) -> tuple[Any, ...]:
    return tuple(x.to(device) if isinstance(x, torch.Tensor) else x for x in batch)


def _build(make: Callable[[], Workload], device: str) -> Workload:
    torch.manual_seed(0)
    w = make()
    w.model.to(device)
    w.batch = _moved(w.batch, device)
    return w


def _keep_busy(device: str) -> None:
    """Queues work that the host is far ahead of."""
    if device == "cuda":
        torch.cuda._sleep(_BUSY_CYCLES)


def assert_close(actual: Any, expected: Any) -> None:
    torch.testing.assert_close(actual, expected, rtol=1e-8, atol=1e-9, check_device=False)


@contextmanager
def _raises(kind: type[Exception], text: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"there was no {kind.__name__}")


def _eager_step(w: Workload, batch: tuple[Any, ...]) -> torch.Tensor:
    w.model.zero_grad()
    loss = w.loss_fn(w.model, *_moved(batch, "cpu"))
    loss.backward()
    if w.optimizer is not None:
        w.optimizer.step()
    return loss.detach()


class Twins:
    """A compiled step trains one model, and eager PyTorch its copy on the CPU."""

    def __init__(self, device: str, make: Callable[[], Workload] = _classifier) -> None:
        self.both = self.ours, self.eager = _build(make, device), _build(make, "cpu")
        w = self.ours
        self.step = compile_step(w.model, w.optimizer, w.loss_fn, w.batch)

    def check(self, *batch: Any) -> None:
        """Takes three steps, and only then reads their results."""
        batch = batch or self.ours.batch
        losses = [self.step(*batch) for _ in range(3)]
        expected = [_eager_step(self.eager, batch).item() for _ in losses]
        assert_close([loss.item() for loss in losses], expected)
        self.compare_state()

    def compare_state(self) -> None:
        assert_close(*(w.model.state_dict() for w in self.both))
        assert_close(*(w.optimizer.state_dict()["state"] for w in self.both))


def check_it_follows_the_learning_rate_and_the_batch(device: str) -> None:
    twins = Twins(device)
    x, labels, _ = twins.ours.batch
    for rate in (1e-3, 1e-2, 1e-4):
        for w in twins.both:
            w.optimizer.param_groups[0]["lr"] = rate
        twins.check(torch.randn_like(x), labels.flip(0), 100 * rate)


def check_it_takes_strided_and_misaligned_tensors(device: str) -> None:
    def misaligned(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.new_empty(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)

    twins = Twins(device)
    x, labels, weight = twins.ours.batch
    twins.check(x.mT.contiguous().mT, misaligned(labels), weight)
    head = twins.ours.model.head
    head.weight.data, head.bias.data = head.weight.data.clone(), misaligned(head.bias.data)
    twins.check()


def check_it_is_ordered_with_the_current_stream(device: str) -> None:
    twins, streams = Twins(device), getattr(torch, device)
    twins.check()
    x, labels, weight = twins.ours.batch
    side = streams.Stream()
    side.wait_stream(streams.current_stream())
    with streams.stream(side):
        late = torch.zeros_like(x)
        _keep_busy(device)
        twins.check(late.copy_(x), labels, weight)


def check_it_notices_evaluation_mode(device: str) -> None:
    twins = Twins(device)
    for training in (True, False, True):
        for w in twins.both:
            w.model.train(training)
        twins.check()


def check_it_shares_its_state_with_the_optimizer(device: str) -> None:
    twins = Twins(device)
    twins.check()
    _eager_step(twins.eager, twins.eager.batch)
    for ours, eager in zip(*(w.model.parameters() for w in twins.both), strict=True):
        ours.grad = eager.grad.to(device)
    twins.ours.optimizer.step()
    twins.ours.model.norm.load_state_dict(twins.eager.model.norm.state_dict())
    twins.check()
    twins.ours.optimizer.load_state_dict(copy.deepcopy(twins.eager.optimizer.state_dict()))
    twins.check()


def check_it_reports_a_bad_index_and_changes_nothing(device: str) -> None:
    twins = Twins(device)
    twins.check()
    x, labels, weight = twins.ours.batch
    with _raises(IndexError, "steps.py"):
        float(twins.step(x, labels + 10, weight))
    twins.compare_state()
    twins.check()


def check_a_call_only_queues(device: str) -> None:
    twins = Twins(device)
    # A rate that lies on the device must stay there.
    twins.ours.optimizer.param_groups[0]["lr"] = torch.tensor(1e-3, dtype=torch.float64).to(device)
    twins.check()
    total = torch.zeros((), dtype=torch.float64, device=device)
    total += 0 * twins.step(*twins.ours.batch)
    _eager_step(twins.eager, twins.eager.batch)
    _keep_busy(device)
    for _ in range(10):
        total += twins.step(*twins.ours.batch)
    assert device == "cpu" or not torch.cuda.current_stream().query(), "a call waited"
    assert_close(
        total.item(), sum(_eager_step(twins.eager, twins.eager.batch).item() for _ in range(10))
    )
    twins.compare_state()


def check_a_bad_index_holds_back_later_calls(device: str) -> None:
    twins = Twins(device)
    x, labels, weight = twins.ours.batch
    bad, short = (x, labels + 10, weight), (x[:8], labels[:8], weight)
    twins.check(*short)
    twins.check()
    _keep_busy(device)
    with _raises(IndexError, "steps.py"):
        losses = [twins.step(*batch) for batch in (bad, twins.ours.batch, short)]
        sum(losses).item()
    twins.compare_state()
    twins.check()


def check_its_memory_comes_from_pytorch(device: str) -> None:
    model = nn.Sequential(nn.Linear(8, 4096), nn.Tanh(), nn.Linear(4096, 4096)).to(device)
    x = torch.ones(256, 8, device=device)
    before = torch.cuda.memory_allocated() if device == "cuda" else 0
    step = compile_step(model, None, lambda model, x: model(x).square().mean(), x)
    assert (
        device == "cpu" or torch.cuda.memory_allocated() - before >= step.report().arena_bytes > 0
    )
    expected = copy.deepcopy(model).cpu()(x.cpu()).square().mean()
    torch.testing.assert_close(step(x).item(), expected.item(), rtol=1e-4, atol=0)


def check_recurrent_layers(device: str) -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor) -> Any:
        x = model["gru"](model["lstm"](x)[0])[0]
        return model["gru_cell"](model["lstm_cell"](x[-1])[0]).square().mean()

    def make() -> Workload:
        kinds = {"lstm": nn.LSTM, "gru": nn.GRU, "lstm_cell": nn.LSTMCell, "gru_cell": nn.GRUCell}
        model = nn.ModuleDict({name: kind(6, 6) for name, kind in kinds.items()}).double()
        x = torch.randn(3, 4, 6, dtype=torch.float64)
        return Workload(model, torch.optim.SGD(model.parameters(), 0.1), loss_fn, (x,))

    Twins(device, make).check()


def check_it_sets_gradients_without_an_optimizer(device: str) -> None:
    ours, eager = (_build(lambda: _classifier(optimizer=False), d) for d in (device, "cpu"))
    loss = compile_step(ours.model, None, ours.loss_fn, ours.batch)(*ours.batch)
    assert_close(loss, _eager_step(eager, eager.batch))
    assert_close(*([p.grad for p in w.model.parameters()] for w in (ours, eager)))


def check_it_draws_dropout_from_the_seed(device: str) -> None:
    model = nn.ParameterDict({"weight": torch.ones(2**14)}).to(device)
    x = torch.ones(1, device=device)
    step = compile_step(model, None, lambda model, x: F.dropout(model["weight"] * x).mean(), x)

    def kept() -> torch.Tensor:
        step(x)
        return model["weight"].grad != 0

    torch.manual_seed(1)
    first, second = kept(), kept()
    torch.manual_seed(1)
    assert kept().equal(first) and not second.equal(first)
    # Five standard deviations.
    assert abs(first.double().mean() - 0.5) < 0.02


if __name__ == "__main__":
    for name in sys.argv[2:]:
        globals()[f"check_{name}"](sys.argv[1])
