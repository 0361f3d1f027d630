"""A trace changes nothing for eager code in another thread, such as a data loader's."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from twins import traces

from argand import _graph
from argand.torch import compile_step
from argand.torch._precision import working_precision
from argand.torch.tracing import Trace


def dtypes() -> Any:
    made = torch.ones(1), torch.tensor(0.1), torch.Tensor([0.1]), torch.arange(2) / 3
    return torch.get_default_dtype(), nn.Linear(1, 1).weight.dtype, [x.dtype for x in made]


def switches() -> Any:
    cuda = torch.backends.cuda
    libraries = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled
    attention = cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()
    return libraries, attention, torch.backends.mha.get_fastpath_enabled()


def kernels() -> Any:
    q = torch.ones(1, 1, 2, 4, requires_grad=True)
    results = F.scaled_dot_product_attention(q, q, q), nn.LSTM(4, 2)(q[0])[0]
    return [y.grad_fn.name() for y in results], torch.compiler.is_compiling()


def saved_tensor_hooks() -> Any:
    x = torch.ones(2, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t * 3, lambda t: t):
        y = x.square()
    z = x.square()
    z.grad_fn._raw_saved_self.register_hooks(lambda t: t * 5, lambda t: t)
    return torch.autograd.grad((y + z).sum(), x)[0].tolist()


def checkpoints() -> Any:
    x, calls = torch.ones(2, requires_grad=True), []
    for reentrant in (False, True):
        y = checkpoint(lambda x: calls.append(0) or x.sin(), x, use_reentrant=reentrant)
        y.sum().backward()
    return len(calls), x.grad.tolist()


class DoubleInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * torch.tensor(0.1) * (torch.ones(()) / 3)


def hooks_and_dirty_views() -> Any:
    x, layer, calls = torch.ones(2, requires_grad=True), nn.Tanh(), []
    layer.register_backward_hook(lambda *_: calls.append("module"))
    y = layer(DoubleInPlace.apply((x + 1)[:1]))
    y.grad_fn.register_hook(lambda *_: calls.append("node"))
    y.backward()
    return calls, x.grad.tolist()


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook")
@pytest.mark.parametrize(
    "observe", [dtypes, switches, kernels, saved_tensor_hooks, checkpoints, hooks_and_dirty_views]
)
def test_another_thread_sees_no_trace(observe: Callable[[], Any]) -> None:
    expected = observe()
    with ThreadPoolExecutor(1) as other:
        trace = Trace(_graph.Program(), lambda _: pytest.fail("nothing is read"))
        with trace, working_precision("64"):
            found = other.submit(observe).result()
    assert found == expected == observe()


def with_another_default() -> Tensor:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    torch.set_default_dtype(before)
    return torch.ones(2) / 3


def a_module() -> Tensor:
    return nn.LayerNorm(3, eps=0.1)(torch.arange(3) * 0.1).detach()


def counts() -> Tensor:
    return torch.arange(1, 4)


DEFAULTED: dict[str, Callable[[], Tensor]] = {
    "factories": lambda: torch.cat(
        [torch.full([1], 0.1), torch.linspace(0, 0.1, 3), torch.eye(1)[0]]
    ),
    "arange": lambda: torch.arange(0.1, 0.35, 0.1),
    "window": lambda: torch.hann_window(5),
    "literals": lambda: torch.cat(
        [torch.tensor([0.1]), torch.as_tensor([0.2]), torch.asarray([0.3])]
    ),
    "legacy": lambda: torch.Tensor([0.1, 1]) + torch.Tensor(2).zero_(),
    "complex": lambda: torch.tensor([0.1j]) + torch.full([1], 0.1j) + counts() * 0.1j,
    "times a float": lambda: counts() * 0.1,
    "division": lambda: counts() / (counts() + 6),
    "reciprocal": lambda: 0.1 / counts(),
    "function": lambda: counts().sqrt() + (counts() > 1).sin(),
    "power": lambda: 0.1 ** counts() + counts() ** 0.1,
    "where": lambda: torch.where(counts() > 1, 0.1, counts()),
    "comparison": lambda: counts() + 2**30 > 2**30 + 1.5,
    "fft": lambda: torch.fft.fft(counts()),
    "integers": lambda: counts().masked_fill(counts() > 1, 2.5) // 2 + torch.tensor([1]),
    "asked for": lambda: torch.tensor(torch.finfo(torch.get_default_dtype()).eps),
    "result_type": lambda: torch.tensor(torch.result_type(counts(), 0.5).itemsize),
    "module": a_module,
    "set and put back": with_another_default,
}


def test_the_trace_itself_has_the_working_precision_as_its_default() -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> dict[str, Tensor]:
        made = {name: make() for name, make in DEFAULTED.items()}
        return {"loss": DoubleInPlace.apply(model(x) + 1).sum(), **made}

    model, x = nn.Linear(1, 1), torch.ones(1)
    step = compile_step(model, None, loss_fn, x, precision="64")
    found = step(x), model.weight.grad.clone()
    assert traces(step) == 1
    assert torch.get_default_dtype() == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        results = loss_fn(model, x.double())
        expected = results, torch.autograd.grad(results["loss"], model.weight)[0]
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, expected, rtol=1e-13, atol=1e-14)
