"""Values that PyTorch's kernels reject fail the step too, at the user's line."""

import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from twins import Twins, adam, assert_close, eager_step, mse, sgd, small_batch, small_model

import argand
from argand.torch import compile_step, value_and_grad
from argand.torch._backend import backend

Function = Callable[[Tensor], Any]
HERE = r"test_value_checks.py:\d+: "


def table() -> Tensor:
    return torch.arange(6.0).view(3, 2)


def bags(offsets: Tensor) -> Tensor:
    return F.embedding_bag(torch.tensor([0, 2, 1]), table(), offsets, mode="sum")


def unpooled(index: Tensor) -> Tensor:
    return F.max_unpool1d(torch.ones(2, 1), index.view(2, 1), 2)


# A function, what it takes and what it rejects, and a part of the message.
VALUES: list[tuple[Function, Any, Any, str]] = [
    (lambda n: 7 // n, [2, -3], [2, 0], "divided by zero"),
    (lambda n: torch.arange(2) % n, [2, -3], [0, 1], "divided by zero"),
    (lambda n: torch.fmod(n + 1, n), 2, 0, "divided by zero"),
    (lambda n: (n + 5).div_(n, rounding_mode="trunc"), [2], [0], "divided by zero"),
    (lambda n: torch.ones(2, dtype=torch.uint8) // n, 3, 256, "divided by zero"),
    (lambda p: torch.bernoulli(p), [0.0, 1.0], [0.5, 1.5], "a probability"),
    (lambda p: torch.empty(2).bernoulli_(p), 1.0, math.nan, "a probability"),
    (lambda std: torch.normal(1.0, std), [0.0], [-1.0], "std must be"),
    (lambda p: F.binary_cross_entropy(p, torch.ones(2)), [0.5, 1.0], [0.5, -0.1], "the input"),
    (lambda y: F.binary_cross_entropy(y * 0 + 0.5, y), [0.0, 1.0], [0.0, 255.0], "the target"),
    (bags, [0, 3, 3], [1, 2, 3], "offsets"),
    (bags, [0, 2], [0, 4], "offsets"),
    (lambda m: torch.zeros(2).masked_scatter(m, torch.ones(1)), [False, True], [True] * 2, "mask"),
    (lambda m: torch.zeros(1).masked_scatter(m, torch.ones(0)), [False], [True], "mask"),
    (lambda v: table().half().masked_fill(table() > 2, v), -math.inf, -1e9, "overflow"),
    (lambda v: table().byte().index_fill(0, torch.arange(1), v), -1, 256, "overflow"),
    (lambda s: torch.searchsorted(table()[0], 0.5, sorter=s), [0, 1], [0, 2], "sorter"),
    (lambda q: table().quantile(q), [0.0, 1.0], [0.5, 50.0], "q must lie"),
    (lambda x: torch._assert_async(x > 0, "the mass is negative"), 1.0, -1.0, "mass is negative"),
    (lambda x: torch._assert_async(x), [2j], [0j], "nonzero"),
]
INDICES: list[tuple[Function, Any, Any, str]] = [
    (lambda i: table()[i], [-3, 2], [3, 0], "index 3 is outside"),
    (lambda i: F.embedding(i, table()), [2], [-1], "index -1 is outside"),
    (lambda i: F.cross_entropy(table(), i), [0, 1, -100], [0, 2, 1], "label 2 is outside"),
    (lambda i: table().index_copy(0, i, torch.ones(1, 2)), [2], [-1], "index -1 is outside"),
    (lambda i: F.multilabel_margin_loss(table()[0], i), [-1, 1], [-1, 2], "index 2 is outside"),
    (unpooled, [1, 0], [2, 0], "index 2 is outside"),
    # Simplifying removes the only use.
    (lambda i: torch.cat([table()[i], table()])[1:], [0], [5], "index 5 is outside"),
]


@pytest.mark.parametrize("used", [True, False])
@pytest.mark.parametrize(
    ("function", "good", "bad", "message", "error"),
    [(*case, RuntimeError) for case in VALUES] + [(*case, IndexError) for case in INDICES],
)
def test_what_eager_rejects_fails_the_step(
    function: Function, good: Any, bad: Any, message: str, error: type[Exception], used: bool
) -> None:
    def loss(w: Tensor, x: Tensor) -> tuple[Tensor, Any]:
        result = function(x)
        return w.sum(), result if used else None

    w, good, bad = torch.ones(2), torch.tensor(good), torch.tensor(bad)
    with pytest.raises((RuntimeError, error)):
        function(bad)
    compiled = value_and_grad(loss)
    torch.testing.assert_close(compiled(w, good)[0], loss(w, good))
    with pytest.raises(error, match=f"{HERE}.*{message}"):
        compiled(w, bad)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.long() // 0, "divided by zero"),
        (lambda x: x.byte() % 256, "divided by zero"),
        (lambda x: x.long() ** -3, "negative integer powers"),
        (lambda x: torch.empty_like(x).bernoulli_(1.5), "probability"),
        (lambda x: torch.empty_like(x).normal_(0, -1), "std"),
        (lambda x: torch.empty_like(x).uniform_(1, 0), "uniform"),
        (lambda x: torch.empty_like(x).exponential_(0), "lambda"),
        (lambda x: torch.randint_like(x, 3, 3), "randint|random_"),
        (lambda x: x.half().masked_fill(x > 0, -1e9), "overflow"),
        (lambda x: torch.full_like(x, 1e300), "overflow"),
        (lambda x: x.half().clamp(min=-1e9), "overflow"),
        (lambda x: x.add(x, alpha=1e300), "overflow"),
        (lambda x: x.addcmul(x, x, value=1e300), "overflow"),
        (lambda x: torch._assert_async(x), "one value"),
        (lambda x: torch._assert_scalar(0, "no mass"), "no mass"),
        (lambda x: torch.ops.aten._assert_tensor_metadata(x, [3]), "sizes"),
        (lambda x: torch.ops.aten._assert_tensor_metadata(x, dtype=torch.int64), "dtype"),
        (lambda x: torch.ops.aten._assert_tensor_metadata(x, device="cuda"), "device"),
    ],
)
def test_a_number_that_eager_rejects_fails_the_trace(function: Function, message: str) -> None:
    with pytest.raises(RuntimeError):
        function(torch.ones(2))
    with pytest.raises(RuntimeError, match=message):
        value_and_grad(lambda x: (x.sum(), function(x)))(torch.ones(2))


def test_offsets_must_not_fall() -> None:
    """Whether eager raises or gives nonsense depends on its dtype, its mode and its threads."""
    with pytest.raises(RuntimeError, match=f"{HERE}.*offsets"):
        value_and_grad(lambda offsets: bags(offsets).sum())(torch.tensor([0, 2, 1]))


def test_what_is_known_to_be_good_is_not_checked(tmp_path: Path) -> None:
    def loss(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        torch.ops.aten._assert_tensor_metadata(x, x.shape, x.stride(), x.dtype, device=x.device)
        n = x.long() // 2 + x.long() % torch.full([4], 3) + x // (x - x)
        n = n + torch.bernoulli(torch.full_like(x, 0.5)) + torch.normal(x, torch.ones_like(x))
        return mse(model, F.dropout(x) + n, y)

    def checks(loss_fn: Callable[..., Tensor]) -> bool:
        model = small_model()
        compile_step(model, sgd(model), loss_fn, small_batch()).export(tmp_path / "m.argand")
        return b"require: " in (tmp_path / "m.argand").read_bytes()

    assert not checks(loss)
    assert checks(lambda model, x, y: mse(model, torch.bernoulli(x), y))


def classified(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.binary_cross_entropy(model(x).sigmoid(), y)


def recomputed(model: nn.Sequential, x: Tensor, y: Tensor) -> Tensor:
    return checkpoint(classified, model[1], model[0](x), y, use_reentrant=False)


class Guarded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        torch._assert_async((gradient.abs() < 5).all(), "the target is far off")
        return gradient


def guarded(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(Guarded.apply(model(x)), y)


@pytest.mark.parametrize("loss", [classified, recomputed, guarded])
def test_a_failed_step_changes_nothing(loss: Callable[..., Tensor]) -> None:
    x, y = small_batch()[0], torch.eye(5, 2, dtype=torch.float64)
    twins = Twins(nn.Sequential(nn.BatchNorm1d(4), small_model()).double(), adam, loss, (x, y))
    twins.check()
    with pytest.raises(RuntimeError, match=f"{HERE}.*the target"):
        twins.step(x, y * 255)
    twins.check()


def test_a_backward_that_does_not_run_checks_nothing() -> None:
    class Never(Guarded):
        @staticmethod
        def backward(ctx: Any, gradient: Tensor) -> Tensor:
            torch._assert_async(torch.zeros(()))
            return gradient

    (_, metric), _ = value_and_grad(lambda x: (x.sum(), Never.apply(x) * 2))(torch.ones(()))
    assert metric == 2


def test_the_back_end_raises() -> None:
    divide = torch.compile(lambda a, b: (a // b, a + 1)[1], backend=backend)
    assert divide(torch.tensor([7]), torch.tensor([2])) == 8
    with pytest.raises(RuntimeError, match="divided by zero"):
        divide(torch.tensor([7]), torch.tensor([0]))


def test_a_check_belongs_to_one_entry_point(tmp_path: Path) -> None:
    model, (x, y) = small_model(), small_batch()
    step = compile_step(model, sgd(model), classified, (x, y))
    step.export(tmp_path / "m.argand", entries={"predict": lambda model, x: model(x)})
    step.save(tmp_path / "state")
    loaded = argand.load(tmp_path / "m.argand", tmp_path / "state")
    with pytest.raises(RuntimeError, match=f"{HERE}.*the target"):
        loaded.step(x, y * 255)
    assert_close(loaded.predict(x)["output"], model(x).detach().numpy())


ON_A_GPU = """
import argand, numpy, sys
model = argand.load("m.argand", state="state")
def state():
    return {name: value.tolist() for name, value in model.state.items()}
x, before = numpy.ones((5, 4)), state()
for y, n in ((255, 1), (1, 0)):
    try:
        model.step(x, numpy.full((5, 2), y), numpy.arange(n, n + 3000)[::-1])
    except RuntimeError as error:
        print(error)
    assert state() == before
model.step(x, numpy.ones((5, 2)), numpy.arange(1, 3001))
assert state() != before
"""


def test_a_failed_step_on_a_gpu(tmp_path: Path, stand_in_environment: dict[str, str]) -> None:
    def loss(model: nn.Module, x: Tensor, y: Tensor, n: Tensor) -> Tensor:
        torch.floor_divide(7, n)
        return classified(model, x, y)

    model = small_model()
    step = compile_step(model, sgd(model), loss, (*small_batch(), torch.ones(3000).long()))
    step.export(tmp_path / "m.argand", target="cuda")
    step.save(tmp_path / "state")
    command = [sys.executable, "-c", ON_A_GPU]
    said = subprocess.check_output(command, cwd=tmp_path, env=stand_in_environment, text=True)
    target, divisor = said.splitlines()
    assert "test_value_checks.py" in target and "the target must lie between 0 and 1" in target
    assert "test_value_checks.py" in divisor and "divided by zero" in divisor


UNWRITTEN: list[Function] = [
    torch.empty_like,
    lambda x: x.new_empty(64, dtype=torch.int32),
    lambda x: torch.empty_strided([8, 8], [16, 2]),
    lambda x: torch.empty_permuted([8, 8], [1, 0]),
    lambda x: torch.empty(0).resize_(64),
    lambda x: torch.Tensor(64),
    lambda x: x.new(64),
]


@pytest.mark.parametrize("make", UNWRITTEN)
def test_memory_that_was_never_written_holds_zeros(make: Function) -> None:
    compiled = value_and_grad(lambda x: (x.exp().cumsum(0).sum(), make(x), make(x) + 0))
    for _ in range(3):
        (_, made, copied), _ = compiled(torch.ones(64))
        assert not made.any() and not copied.any()
        made.fill_(7)


@pytest.mark.parametrize("make", UNWRITTEN)
def test_the_deterministic_mode_fills_such_memory(make: Function) -> None:
    torch.use_deterministic_algorithms(True)
    try:
        (_, made), _ = value_and_grad(lambda x: (x.sum(), make(x)))(torch.ones(64))
        torch.testing.assert_close(made, make(torch.ones(64)), equal_nan=True)
    finally:
        torch.use_deterministic_algorithms(False)


HALVES, BYTES = torch.tensor([0, 0.001, -2]).half(), torch.tensor([0, 44, 200], dtype=torch.uint8)


@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (lambda s: HALVES * s, (2.0, 65536.0)),
        (lambda s: HALVES * s, (torch.tensor(2.0), torch.tensor(65536.0))),
        (lambda n: HALVES * 1e4 / n, (3, 70000)),
        (lambda n: HALVES * 1e4 / n, (torch.tensor(3), torch.tensor(70000))),
        (lambda n: BYTES.clamp(1, n), (255, 256)),
        (lambda n: BYTES.clamp_min(n), (50, -1)),
    ],
)
def test_a_number_beyond_a_narrow_dtype_is_not_narrowed(function: Function, numbers: Any) -> None:
    step = argand.torch.compile(function, strict=True)
    for number in numbers * 2:
        torch.testing.assert_close(step(number), function(number), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "fitting", "large"),
    [
        (lambda n: BYTES.add(BYTES, alpha=n), 3, 300),
        (lambda n: HALVES.add(HALVES, alpha=n), 3.0, 1e5),
        (lambda n: table().clamp(max=n), 3.0, 1e39),
        (lambda n: table().masked_fill(table() > 1, n), -math.inf, -1e39),
    ],
)
def test_a_live_number_that_pytorch_cannot_convert(
    function: Function, fitting: Any, large: Any
) -> None:
    step = argand.torch.compile(function, strict=True)
    for _ in range(2):
        assert_close(step(fitting), function(fitting))
    with pytest.raises(RuntimeError, match="without overflow"):
        step(large)


def test_a_power_of_a_tensors_value_is_pythons() -> None:
    step = argand.torch.compile(lambda k: k * (k.item() ** 70 % 5), strict=True)
    assert [step(torch.tensor(k)) for k in (1, 1, 2)] == [1, 1, 2 * (2**70 % 5)]


@pytest.mark.filterwarnings("ignore:Anomaly Detection", "ignore:Error detected in")
@pytest.mark.parametrize("is_whole", [False, True])
def test_anomaly_detection_finds_a_nan_in_a_gradient(is_whole: bool) -> None:
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    loss_fn, optimizer = lambda m, x: m(x).sqrt().sum(), sgd(model)
    step: Any = compile_step(model, optimizer, loss_fn, torch.ones(1))
    if is_whole:
        step = argand.torch.compile(lambda x: eager_step(model, optimizer, loss_fn, x))
    for _ in range(2):
        step(torch.ones(1))
    with torch.autograd.detect_anomaly():
        step(torch.ones(1))
        with pytest.raises(RuntimeError, match=r"(?i)\bnan\b"):
            step(torch.zeros(1))
    assert model.weight.isfinite()
