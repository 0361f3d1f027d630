"""The torch.compile back end does as eager PyTorch does, in autograd and in memory too."""

import copy
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import tomllib
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from twins import assert_close, small_batch, small_model

from argand.torch import TraceError
from argand.torch._backend.program import Program

# Compiles a function, or leaves it as it is.
Wrap = Callable[..., Any]


@pytest.fixture
def backend() -> Any:
    """What the entry point that pip installs names."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    torch.compiler.reset()
    return pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["argand"])


@pytest.fixture
def programs(monkeypatch: pytest.MonkeyPatch) -> list[list[str]]:
    """The operations of each program that Argand has compiled."""
    found: list[list[str]] = []
    record = Program._record

    def noting(program: Program, *arguments: Any) -> Any:
        found.append([step.op.overloadpacket.__name__ for step in program._steps])
        return record(program, *arguments)

    monkeypatch.setattr(Program, "_record", noting)
    return found


def leaf(*shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def grad(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def test_torch_compile_follows_eager(backend: Any) -> None:
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)).double()
    eager_model = copy.deepcopy(model)
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for size in (5, 5, 3):
        x, y = small_batch(size)
        losses = [F.mse_loss(forward(x), y) for forward in (compiled, eager_model)]
        sum(losses).backward()
        assert_close(*losses)
    assert_close([p.grad for p in model.parameters()], [p.grad for p in eager_model.parameters()])
    assert_close(model.state_dict(), eager_model.state_dict())
    with torch.no_grad():
        assert_close(compiled.eval()(x), eager_model.eval()(x))


def test_torch_compile_differentiates_the_dropout_that_it_drew(backend: Any) -> None:
    dropout = torch.compile(lambda x: F.dropout(x, 0.5), backend=backend)
    x = torch.ones(64, requires_grad=True)
    first, second = dropout(x), dropout(x)
    assert not torch.equal(first, second)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)


def test_a_derivative_in_the_loss(backend: Any) -> None:
    w, x = torch.tensor(1.0, requires_grad=True), torch.tensor(2.0, requires_grad=True)
    u = torch.compile(lambda w, x: w * x**2, backend=backend)(w, x)
    (u + grad(u, x) ** 2).backward()
    assert w.grad == 4 + 2 * 4 * 4


def test_a_view_that_crosses_a_graph_break(backend: Any) -> None:
    def function(x: Tensor) -> Tensor:
        u = 2 * x
        e = u[:1]
        if u.sum() > 0:
            e.zero_()
        return u.sum()

    assert torch.compile(function, backend=backend)(torch.ones(2)) == 2


def test_the_backward_pass_computes_no_forward_pass(backend: Any, programs: list[Any]) -> None:
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)).double()
    torch.compile(model, backend=backend)(small_batch()[0]).sum().backward()
    forward, backward = programs
    assert forward.count("addmm") == 2 and "tanh" in forward
    assert not {"addmm", "tanh"} & set(backward)


def test_a_float_that_changes_needs_no_new_program(backend: Any, programs: list[Any]) -> None:
    def function(x: Tensor, t: float) -> Tensor:
        return (x / (t + 1)).sum() * t

    compiled, x = torch.compile(function, backend=backend), torch.randn(3)
    for t in (0.5, 1.5, 2.5, 3.5, 4.5):
        torch.testing.assert_close(compiled(x, t), function(x, t))
    assert len(programs) == 2


SCRIPTS: dict[str, Callable[[Wrap], Any]] = {}


def script(function: Callable[[Wrap], Any]) -> None:
    """Its results must be the same whether or not `wrap` compiles."""
    SCRIPTS[function.__name__] = function


def attempt(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except RuntimeError as error:
        assert not isinstance(error, TraceError)
        return -1


@script
def fourth_order(wrap: Wrap) -> Any:
    model, x = nn.Sequential(nn.Linear(1, 3), nn.Tanh(), nn.Linear(3, 1)).double(), leaf(4, 1)
    derivatives = [wrap(model)(x)]
    for _ in range(3):
        derivatives.append(grad(derivatives[-1], x))
    sum(d.square().sum() for d in derivatives).backward()
    return derivatives, x.grad, [p.grad for p in model.parameters()]


@script
def complex_second_order(wrap: Wrap) -> Any:
    z, w = leaf(4, dtype=torch.complex128), leaf(4, dtype=torch.complex128)
    y = wrap(lambda z, w: torch.fft.fft(z * w.conj() / z.sin() * 1j).exp())(z.conj(), w)
    grad(y.abs(), z).abs().sum().backward()
    return y, z.grad, w.grad


@script
def second_order_after_the_input_is_overwritten(wrap: Wrap) -> Any:
    x = leaf(3)
    h = x * 2
    y = wrap(lambda h: (h + 1).sin())(h)
    h.mul_(5)
    return grad(grad(y, x), x)


@script
def one_result_differentiated_by_another(wrap: Wrap) -> Any:
    def function(x: Tensor) -> Any:
        h = x.sin()
        column = h[:, 0]
        return h, column, column.exp() + h.sum()

    h, column, y = wrap(function)(leaf(3, 2))
    h.retain_grad()
    by_column = grad(y, column)
    (y.sum() + by_column.sum()).backward()
    return by_column, h.grad


@script
def a_hook_on_a_gradient_that_another_comes_from(wrap: Wrap) -> Any:
    a, x = leaf(3), leaf(3)
    y = wrap(lambda a, x: torch.sin(a + 2 * x))(a, x)
    of_a, of_x = torch.autograd.grad(y.sum(), (a, x), create_graph=True)
    of_a.register_hook(lambda gradient: 3 * gradient)
    return grad(grad(of_a * of_x, x), a), grad(of_x, of_a)


@script
def a_hook_on_a_result_that_its_derivative_reads(wrap: Wrap) -> Any:
    x, w = leaf(3), leaf(3)
    y = wrap(lambda x, w: (x * w).tanh())(x, w)
    y.retain_grad()
    first = grad(y, x)
    second = grad(first, x)
    by_result = grad(first.square(), y)
    y.register_hook(lambda gradient: 3 * gradient)
    (first.square() + second.sin()).sum().backward()
    return by_result, y.grad, x.grad, w.grad


@script
def results_that_retain_their_gradients_through_a_write(wrap: Wrap) -> Any:
    x = leaf(3)
    results = wrap(torch.vmap(lambda x: (x.sin(), x.cos(), 2 * x)))(x)
    for i, result in enumerate(results):
        result.retain_grad()
        result.mul_(i + 2)
    torch.stack(results).prod().backward()
    return [result.grad for result in results], x.grad


@script
def a_retaining_result_is_written_after_the_backward_pass(wrap: Wrap) -> Any:
    x = leaf(3)
    _, y = wrap(lambda x: (x.detach().sum(), x.exp()))(x)
    y.retain_grad()
    y.square().sum().backward()
    return y.mul_(2), y.grad


@script
def gradients_that_retain_their_own_through_a_write(wrap: Wrap) -> Any:
    a, x = leaf(3), leaf(3)
    y = wrap(lambda a, x: (a * x).sin())(a, x)
    _, of_x = torch.autograd.grad(y.sum(), (a, x), create_graph=True)
    of_x.retain_grad()
    of_x.mul_(2).square().sum().backward()
    return of_x.grad, a.grad, x.grad


@script
def second_order_through_a_checkpointed_result(wrap: Wrap) -> Any:
    x = leaf(3)
    y = checkpoint(wrap(lambda x: x.sin().exp()), x, use_reentrant=False)
    return grad(grad(y, x), x)


@script
def a_derivative_after_a_graph_break(wrap: Wrap) -> Any:
    def residual(model: nn.Module, x: Tensor) -> Tensor:
        return grad(grad(model(x), x), x).square().sum()

    model = small_model()
    wrap(residual)(model, leaf(2, 4)).backward()
    return [p.grad for p in model.parameters()]


@script
def transforms_in_the_graph(wrap: Wrap) -> Any:
    def function(x: Tensor, w: Tensor) -> Tensor:
        def u(point: Tensor) -> Tensor:
            return (point @ w).tanh().sum()

        return torch.vmap(torch.func.hessian(u))(x).sum() + torch.func.jvp(u, (x[0],), (x[1],))[1]

    x, w = leaf(3, 2), leaf(2, 2)
    return torch.autograd.grad(wrap(function, fullgraph=True)(x, w), (x, w))


@script
def a_missing_tangent_beside_an_infinity(wrap: Wrap) -> Any:
    def function(x: Tensor, mask: Tensor, scale: Tensor) -> Any:
        return torch.func.jvp(lambda x: ((x + mask) * scale).exp(), (x,), (torch.ones_like(x),))

    mask = torch.tensor([0, -torch.inf], dtype=torch.float64)
    return wrap(function)(leaf(2).detach(), mask, leaf(2).detach().abs())


@script
def results_that_go_backward_in_turn(wrap: Wrap) -> Any:
    def function(x: Tensor, y: Tensor) -> Any:
        a, b = x.sin(), y.sin()
        return a.cos(), b.cos()

    x, y = leaf(2), leaf(2)
    first, second = wrap(function)(x, y)
    first.sum().backward()
    untouched = y.grad
    x.detach().add_(1)
    second.sum().backward()
    return untouched, x.grad, y.grad, attempt(lambda: second.sum().backward())


@script
def no_gradient_and_a_zero_gradient(wrap: Wrap) -> Any:
    def function(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor) -> Any:
        return a.detach() + b.floor() + (c > 0) + d.sign() + torch.ones_like(e), a.argmax()

    leaves = [leaf(2) for _ in range(5)]
    y, index = wrap(function)(*leaves)
    y.sum().backward()
    return [x.grad for x in leaves], index


@script
def gradients_share_no_memory(wrap: Wrap) -> Any:
    a, b, seed = leaf(2), leaf(2), torch.ones(2, dtype=torch.float64)
    wrap(lambda a, b: (a + b).sin())(a, b).backward(seed)
    a.grad.zero_()
    wrap(lambda a, b: a + b)(a, b).backward(seed)
    return a.grad, b.grad, seed


@script
def changes_between_forward_and_backward(wrap: Wrap) -> Any:
    changes = [
        lambda x: x.detach().add_(1),
        lambda x: x.data.add_(1),
        lambda x: setattr(x, "data", x.data + 1),
    ]
    function = wrap(lambda x, w, b, s, t: (F.linear(x, w, b) * s.exp()).tanh() * t)
    results = []
    for change in changes:
        for position in range(6):
            tensors = [leaf(2, 3), leaf(3, 3), leaf(3), leaf(3).detach(), leaf(3).detach()]
            tensors.append(function(*tensors))
            change(tensors[position])
            results.append(attempt(lambda t=tensors: torch.autograd.grad(t[5].sum(), t[:3])))
    return results


@script
def a_saved_result_is_overwritten(wrap: Wrap) -> Any:
    y = wrap(lambda x, w: (x @ w).relu_())(leaf(2, 2, 2), leaf(2, 2))
    y.add_(1)
    return attempt(lambda: y.sum().backward())


@script
def a_saved_tensor_is_overwritten_in_the_graph(wrap: Wrap) -> Any:
    y = wrap(lambda x: x.exp().add_(1))(leaf(2))
    return y, attempt(lambda: y.sum().backward())


@script
def buffers_that_two_forward_passes_change(wrap: Wrap) -> Any:
    first = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 6))
    model = nn.Sequential(first, nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.Linear(6, 1)).double()
    forward = wrap(model)
    (forward(small_batch()[0]).square().sum() + forward(small_batch()[0]).sin().sum()).backward()
    return [p.grad for p in model.parameters()], model.state_dict()


@script
def results_that_share_memory(wrap: Wrap) -> Any:
    def function(x: Tensor, y: Tensor) -> Any:
        u = (x * 2).t()
        return u, u[1:, ::2], u.detach(), u, x, x[0], y.expand(2, -1), x.t() + 1

    x, y = leaf(3, 2), leaf(2).detach()
    results = wrap(function)(x, y)
    results[1].mul_(3)
    y.add_(1)
    results[0].square().sum().backward()
    layouts = [(*r.stride(), r.storage_offset(), r.requires_grad, r._is_view()) for r in results]
    return results, layouts, results[0] is results[3], results[4] is x, x.grad


@script
def inputs_that_overlap(wrap: Wrap) -> Any:
    function = wrap(lambda a, b: (a.sub_(1) - b).sum())
    u, v = leaf(3).detach(), leaf(3).detach()
    array = v.numpy()
    results = [function(u[:2], v[:2]), function(u[:-1], u[1:]), function(u, u)]
    return results, function(torch.from_numpy(array[:-1]), torch.from_numpy(array[1:])), u, v


@script
def strided_inputs_that_are_written(wrap: Wrap) -> Any:
    function, x = wrap(lambda x: x.contiguous().mul_(2).sum() + x[0].add_(1).sum()), leaf(4, 4).data
    return [function(view) for view in (x, x.t(), x[::2, 1:])], x


@script
def a_write_through_an_expanded_view(wrap: Wrap) -> Any:
    def function(rows: Tensor) -> Tensor:
        rows[0] = rows[1] + 1
        return rows * 2

    x = leaf(1, 2).detach()
    return wrap(function)(x.expand(2, 2)), wrap(lambda x: function((x + 1).expand(2, 2)))(x), x


@script
def a_write_to_an_input_that_requires_grad(wrap: Wrap) -> Any:
    x, w, buffer = leaf(4), leaf(2), torch.zeros(2, dtype=torch.float64)
    h = x * 2
    y = wrap(lambda h, w, buffer: h.add_(w.sin()).cos() + buffer.add_(w))(h[1:3], w, buffer)
    (y.sum() + h.square().sum() + buffer.exp().sum()).backward()
    return h, x.grad, w.grad


@script
def a_graph_that_only_writes(wrap: Wrap) -> Any:
    def update(w: Tensor, step: Tensor) -> None:
        with torch.no_grad():
            w.sub_(step * 0.1)
        step.unsqueeze_(0)

    w, step = leaf(2), leaf(2).detach()
    y = w.sin()
    return wrap(update)(w, step), w, step, attempt(lambda: y.sum().backward())


@script
def dynamic_shapes(wrap: Wrap) -> Any:
    function = wrap(
        lambda x, p: (x.view(-1, 2).abs() ** p / x.size(0), x.size(0) + 1), dynamic=True
    )
    results = []
    for size, power in ((4, 1.5), (6, 1.5), (6, 2.5)):
        x = leaf(size)
        y, count = function(x, power)
        results += [y, count, grad(y, x)]
    return results


@script
def channels_last(wrap: Wrap) -> Any:
    layers = nn.Conv2d(2, 3, 2), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(*layers).double().to(memory_format=torch.channels_last)
    x = leaf(2, 5, 5, 2)
    y = wrap(model[:2])(x.permute(0, 3, 1, 2))
    wrap(model[2])(y).sum().backward()
    return y, y.stride(), x.grad, [p.grad for p in model.parameters()]


@script
def a_hook_in_the_graph(wrap: Wrap) -> Any:
    def function(x: Tensor) -> Tensor:
        h = x * 2
        h.register_hook(lambda gradient: gradient * 3)
        return h.sin()

    x = leaf(2)
    return torch.autograd.grad(wrap(function)(x).sum(), x)


@script
def a_branch_in_the_graph(wrap: Wrap) -> Any:
    function = wrap(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)).exp())
    x = leaf(2).detach()
    return function(x), function(-x)


@script
def without_gradients(wrap: Wrap) -> Any:
    model, x = small_model(), small_batch()[0]
    with torch.inference_mode():
        y = wrap(model)(x)
    return y, y.is_inference(), wrap(model)(x).requires_grad


class Doubling(torch.autograd.Function):
    """Its backward is not its derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return 2 * gradient * ctx.saved_tensors[0]


@torch.compiler.allow_in_graph
class WholeDoubling(Doubling):
    pass


@script
def custom_functions(wrap: Wrap) -> Any:
    x = leaf(2)
    wrap(lambda x: Doubling.apply(x) * x)(x).sum().backward()
    return x.grad, grad(grad(wrap(lambda x: WholeDoubling.apply(x) * x)(x), x), x)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gives_what_it_gives_in_eager(
    name: str, backend: Any, programs: list[Any]
) -> None:
    expected = SCRIPTS[name](lambda function, **_: function)
    torch.manual_seed(0)
    found = SCRIPTS[name](lambda f, **options: torch.compile(f, backend=backend, **options))
    assert_close(found, expected)
    assert bool(programs) == (name != "a_saved_tensor_is_overwritten_in_the_graph")


def test_a_checkpoint_draws_the_same_numbers_again(backend: Any) -> None:
    def drop(x: Tensor) -> Tensor:
        return F.dropout(x * 3, 0.5)

    compiled, x = torch.compile(drop, backend=backend), leaf(64)
    inside = torch.compile(lambda x: checkpoint(drop, x, use_reentrant=False), backend=backend)
    for y in (inside(x), checkpoint(compiled, x, use_reentrant=False)):
        assert_close(torch.autograd.grad(y.sum(), x)[0] * x, y)


def test_a_backward_operation_that_argand_lacks_runs_in_pytorch(backend: Any) -> None:
    def function(x: Tensor) -> Tensor:
        return torch.nn.functional.pad(x[None], (1, 0), "replicate")[0, :-1] * x.sin()

    x = leaf(3)
    with pytest.warns(UserWarning, match="replication_pad1d_backward runs in PyTorch"):
        found = grad(grad(torch.compile(function, backend=backend)(x), x), x)
    assert_close(found, grad(grad(function(x), x), x))


def test_a_subclass_keeps_its_say(backend: Any) -> None:
    class Tagged(Tensor):
        pass

    x = torch.ones(2).as_subclass(Tagged)
    with pytest.warns(UserWarning, match="given a Tagged"):
        y = torch.compile(lambda x: x * 2, backend=backend)(x)
    assert type(y) is Tagged and y.tolist() == [2, 2]


def test_a_graph_that_reads_values_runs_in_pytorch(backend: Any) -> None:
    function = torch.compile(lambda x: x[x > 0].sum(), backend=backend, fullgraph=True)
    with pytest.warns(UserWarning, match="needs a tensor's values"):
        assert function(torch.tensor([1.0, -2.0, 3.0])) == 4
    assert function(torch.tensor([-1.0, 2.0, -3.0])) == 2


def test_a_pytorch_that_cannot_unpack_one_saved_tensor(
    backend: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delattr(torch._C._autograd.SavedTensor, "unpack", raising=False)
    x = leaf(2)
    assert_close(grad(grad(torch.compile(lambda x: x.sin(), backend=backend)(x), x), x), -x.sin())


def test_autocast(backend: Any) -> None:
    def function(x: Tensor, w: Tensor) -> Any:
        with torch.autocast("cpu"):
            low = x @ w
        return low, x @ w

    x, w = torch.ones(2, 2), torch.full((2, 2), 1.001, requires_grad=True)
    found, expected = torch.compile(function, backend=backend)(x, w), function(x, w)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(grad(found[0], w), grad(expected[0], w))
    assert not torch.is_autocast_enabled("cpu")


def test_what_cannot_be_right_is_refused(backend: Any) -> None:
    x = leaf(2)
    with pytest.raises(TraceError, match="allow_in_graph"):
        grad(torch.compile(lambda x: Doubling.apply(x), backend=backend)(x), x)
    sine = torch.compile(lambda x: x.sin(), backend=backend)
    with pytest.raises(TraceError, match="a batch of gradients"):
        torch.autograd.functional.jacobian(sine, x, vectorize=True)
    y = sine(x)
    with pytest.raises(TraceError, match="within a torch.func transform"):
        torch.vmap(lambda seed: torch.autograd.grad(y, x, seed))(torch.eye(2, dtype=x.dtype))
