"""compile_step does what the loop that it replaces does: memory, batches, results and options."""

import copy
import gc
import os
import threading
import weakref
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from twins import Twins, adam, assert_close, eager_step, mse, sgd, small_batch, small_model, traces

from argand.torch import compile_step


def test_compiling_takes_no_step_and_moves_no_memory() -> None:
    model = small_model()
    before, addresses = (
        copy.deepcopy(model.state_dict()),
        [p.data_ptr() for p in model.parameters()],
    )
    optimizer = adam(model)
    step = compile_step(model, optimizer, mse, small_batch())
    assert_close(model.state_dict(), before)
    assert not optimizer.state
    step(*small_batch())
    assert [p.data_ptr() for p in model.parameters()] == addresses
    assert not torch.equal(model[0].weight, before["0.weight"])


def test_edits_and_new_storage_are_followed_with_no_new_trace() -> None:
    twins = Twins(make_optimizer=adam)
    twins.check()
    for model in twins.models:
        model[0].weight.data.mul_(0.5)
        model[2].weight.data = model[2].weight.data.clamp(-0.1, 0.1)
    twins.check(steps=2)
    assert traces(twins.step) == 1


def test_a_step_runs_no_pytorch_kernel() -> None:
    class Log(TorchDispatchMode):
        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            seen.append(op)
            return op(*args, **kwargs or {})

    twins, seen = Twins(make_optimizer=adam), []
    twins.check()
    with Log():
        twins.step(*twins.batch)
    assert seen == [torch.ops.aten.empty.memory_format]


def test_a_backward_pass_that_saved_old_weights_is_refused() -> None:
    twins = Twins()
    loss = mse(twins.model, *twins.batch)
    twins.step(*twins.batch)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_strided_and_conjugated_inputs() -> None:
    def loss_fn(model: nn.Module, z: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (model(z).imag - y).square().mean()

    z, y = torch.randn(3, 3, dtype=torch.complex128), torch.randn(3, 2, dtype=torch.float64)
    twins = Twins(nn.Linear(3, 2, dtype=torch.complex128), adam, loss_fn, (z, y))
    twins.check(z.T, y[:1].expand(3, 2))
    twins.check(z.conj(), torch._neg_view(y))
    twins.check(torch.randn(7, 3, dtype=torch.complex128)[1::2], z.conj().imag[:, :2])
    assert traces(twins.step) == 1


def test_one_tensor_twice_in_the_example_makes_two_inputs() -> None:
    x, y = torch.randn(2, 3, 4, dtype=torch.float64)
    Twins(nn.Linear(4, 4).double(), batch=(x, x)).check(x, y)


def test_channels_last_tied_and_sliced_parameters() -> None:
    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = nn.Conv2d(2, 2, 3).double(), nn.Conv2d(2, 2, 3).double()
            self.second.weight = self.first.weight
            self.gain = nn.Parameter(torch.randn(4, dtype=torch.float64)[::2])

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.second(self.first(x)).flatten(1) * self.gain

    batch = torch.randn(3, 2, 5, 5, dtype=torch.float64), torch.randn(3, 2, dtype=torch.float64)
    twins = Twins(Model().to(memory_format=torch.channels_last), adam, batch=batch)
    twins.check(steps=3)
    assert not twins.model.first.weight.is_contiguous()


def test_nested_batches_metrics_and_lasting_results() -> None:
    def loss_fn(model: nn.Module, batch: dict[str, Any]) -> Any:
        prediction = model(batch["pair"][0])
        loss = F.mse_loss(prediction, batch["pair"][1]) * batch["weight"]
        return loss, {"prediction": prediction, "split": batch["split"]}

    model = small_model()
    eager_model, results, expected = copy.deepcopy(model), [], []
    batches = [{"pair": small_batch(), "weight": w, "split": "train"} for w in (0.5, 2.0, 0.25)]
    step = compile_step(model, sgd(model), loss_fn, batches[0])
    for batch in batches:
        results.append(step(batch))
        expected.append(loss_fn(eager_model, batch))
        eager_step(eager_model, sgd(eager_model), lambda m, b: loss_fn(m, b)[0], batch)
    for (loss, metrics), (expected_loss, expected_metrics) in zip(results, expected, strict=True):
        assert metrics["split"] == "train" and not loss.requires_grad
        assert_close((loss, metrics["prediction"]), (expected_loss, expected_metrics["prediction"]))
    assert traces(step) == 1


def test_a_float_in_the_batch_does_not_widen_the_loss() -> None:
    model, batch = nn.Linear(4, 2), (torch.randn(5, 4), torch.randn(5, 2), 0.5)
    step = compile_step(model, sgd(model), lambda m, x, y, w: w * mse(m, x, y), batch)
    assert step(*batch).dtype == torch.float32


def test_a_number_that_python_needs_selects_a_variant() -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor, n: int, w: float) -> Any:
        return w * sum(mse(model, x * i, y) for i in range(n))

    x, y = small_batch()
    twins = Twins(loss_fn=loss_fn, batch=(x, y, 1, 0.5))
    for n, w in ((1, 0.1), (2, 0.2), (1, 0.3)):
        twins.check(x, y, n, w)
    assert traces(twins.step) == 2


def test_an_input_changed_in_place_is_changed_for_the_caller() -> None:
    model, (x, y) = small_model(), small_batch()
    step, doubled = compile_step(model, None, lambda m, x, y: mse(m, x.mul_(2), y), (x, y)), 2 * x
    assert_close(step(x, y), mse(model, doubled, y))
    assert_close(x, doubled)


def test_manual_seed_governs_dropout() -> None:
    model, x = nn.Linear(64, 64), torch.ones(64)

    def loss_fn(model: nn.Module, x: torch.Tensor) -> Any:
        kept = F.dropout(x, 0.5)
        return model(kept).sum(), kept

    step = compile_step(model, None, loss_fn, x)

    def masks(seed: int) -> torch.Tensor:
        torch.manual_seed(seed)
        return torch.stack([step(x)[1] for _ in range(2)])

    first = masks(1)
    assert set(first.unique().tolist()) == {0, 2}
    assert torch.equal(masks(1), first)
    assert not torch.equal(first[0], first[1]) and not torch.equal(masks(2), first)


def test_a_bad_index_raises_and_changes_nothing() -> None:
    x, labels = small_batch()[0], torch.tensor([0, 1, 1, 0, 1])
    twins = Twins(None, adam, lambda m, x, labels: F.cross_entropy(m(x), labels), (x, labels))
    twins.check()
    with pytest.raises(IndexError, match="test_step.py"):
        twins.step(x, labels * 7)
    twins.check()


def test_clipping_and_accumulation() -> None:
    model = small_model()
    eager_model = copy.deepcopy(model)
    optimizer = adam(eager_model)
    step = compile_step(model, adam(model), mse, small_batch(), clip_grad_norm=0.3, accumulate=3)
    for i, size in enumerate((5, 5, 3, 3, 5, 5, 5), start=1):
        batch = small_batch(size)
        loss = mse(eager_model, *batch)
        (loss / 3).backward()
        if i % 3 == 0:
            assert nn.utils.clip_grad_norm_(eager_model.parameters(), 0.3) > 0.3
            optimizer.step()
            optimizer.zero_grad()
        assert_close(step(*batch), loss)
        assert_close(model.state_dict(), eager_model.state_dict())


@pytest.mark.parametrize(
    ("precision", "start", "end"),
    [("64", torch.complex64, torch.complex128), ("32", torch.complex128, torch.complex64)],
)
def test_precision_converts_in_place(precision: str, start: torch.dtype, end: torch.dtype) -> None:
    def loss_fn(model: nn.Module, z: torch.Tensor) -> torch.Tensor:
        return (model(z).abs() * torch.linspace(0.25, 0.5, 2)).square().mean()

    model, z = nn.Linear(3, 2, dtype=start), torch.randn(4, 3, dtype=start)
    optimizer, weight = adam(model), model.weight
    eager_step(model, optimizer, loss_fn, z)
    eager_model = nn.Linear(3, 2, dtype=end)
    eager_model.load_state_dict(model.state_dict())
    eager_optimizer = adam(eager_model)
    eager_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    for state in eager_optimizer.state.values():
        state.update(exp_avg=state["exp_avg"].to(end), exp_avg_sq=state["exp_avg_sq"].to(end))

    step = compile_step(model, optimizer, loss_fn, z, precision=precision)
    assert (
        model.weight is weight and weight.dtype == optimizer.state[weight]["exp_avg"].dtype == end
    )
    expected = eager_step(eager_model, eager_optimizer, loss_fn, z.to(end))
    torch.testing.assert_close(step(z), expected)
    torch.testing.assert_close(model.state_dict(), eager_model.state_dict())


def test_precision_overrules_the_widths_that_the_code_names() -> None:
    model, x, mixing = nn.Linear(4, 2), torch.randn(5, 4), torch.randn(4, 4)

    def loss_fn(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
        return model(x.float() @ mixing + torch.ones(4, dtype=torch.float32) / 3).sum()

    step = compile_step(model, None, loss_fn, x, precision="64")
    assert_close(step(x), model(x.double() @ mixing.double() + 1 / 3).sum())


def test_a_step_trains_whatever_the_grad_mode() -> None:
    twins = Twins(make_optimizer=adam)
    for mode, batch in ((torch.inference_mode, small_batch(3)), (torch.no_grad, small_batch(2))):
        with mode():
            twins.step(*batch)
        eager_step(twins.eager_model, twins.eager_optimizer, mse, *batch)
    twins.check()


def test_bf16_mixed_keeps_float32_weights() -> None:
    model, batch = nn.Linear(16, 4), (torch.randn(8, 16), torch.randn(8, 4))
    exact = mse(model, *batch).detach()
    loss = compile_step(model, sgd(model), mse, batch, precision="bf16-mixed")(*batch)
    assert model.weight.dtype == torch.float32
    assert 1e-6 < abs(loss / exact - 1) < 2e-2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "16"}, "precision must be"),
        ({"accumulate": 0}, "accumulate must be"),
        ({"clip_grad_norm": float("nan")}, "must be positive"),
        ({"loss_fn": lambda m, x, y: m(x)}, r"one real floating-point number.*\[5, 2\]"),
        ({"loss_fn": lambda m, x, y: None}, "must return a loss"),
        ({"loss_fn": lambda m, x, y: x.sum()}, "reads no parameter"),
        ({"example_batch": (object(), 1)}, "this one has a object"),
        ({"example_batch": (torch.zeros(5, 4, dtype=torch.int16), 1)}, "'x' is torch.int16"),
    ],
)
def test_mistakes_are_named(options: dict[str, Any], message: str) -> None:
    model = small_model()
    arguments = {"loss_fn": mse, "example_batch": small_batch(), **options}
    with pytest.raises((TypeError, ValueError), match=message):
        compile_step(model, sgd(model), **arguments)


def test_threads_may_share_a_step() -> None:
    twins = Twins()
    threads = [threading.Thread(target=twins.step, args=twins.batch) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
        eager_step(twins.eager_model, twins.eager_optimizer, mse, *twins.batch)
    twins.check()


def test_a_child_of_fork_can_step_and_free_the_step() -> None:
    twins = Twins()
    twins.check()
    expected = mse(twins.model, *twins.batch).item()
    if (child := os.fork()) == 0:
        try:
            loss = twins.step(*twins.batch).item()
            del twins
            gc.collect()
            os._exit(0 if loss == pytest.approx(expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_model_that_holds_its_step_is_collected() -> None:
    model = small_model()
    model.step = compile_step(model, adam(model), mse, small_batch())
    model.step(*small_batch())
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
