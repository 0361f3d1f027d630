"""Nothing is lost, kept or hung in a long run: checkpoints, copies, names, memory and forks."""

import copy
import gc
import io
import os
import pathlib
import signal
import threading
import weakref
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn, optim
from twins import Twins, adam, assert_close, eager_step, mse, small_batch, small_model, traces

import argand
from argand.torch import compile_step, value_and_grad


def test_a_checkpoint_holds_every_head_and_its_moments(tmp_path: Path) -> None:
    def loss_fn(model: nn.Module, x: Tensor, head: str) -> Tensor:
        return model[head](x).square().mean()

    model = nn.ModuleDict({name: nn.Linear(4, 2) for name in ("a", "b", "never")}).double()
    model.register_buffer("codes", torch.tensor([-3, 4], dtype=torch.int8))
    x = small_batch()[0]
    twins = Twins(model, adam, loss_fn, (x, "a"))
    for head in "aba":
        twins.check(x, head)
    twins.step.save(tmp_path / "state")
    saved = load_file(tmp_path / "state")
    for name, tensor in twins.eager_model.state_dict().items():
        assert torch.allclose(saved[name].to(tensor), tensor, rtol=1e-9)
    assert_close(saved["b.bias.exp_avg"], twins.optimizer.state[model["b"].bias]["exp_avg"])
    assert [saved[f"{head}.bias.step"] for head in model] == [2, 1, 0]
    assert model["never"].bias not in twins.optimizer.state

    twins.step.export(tmp_path / "m.argand")
    loaded = argand.load(tmp_path / "m.argand", tmp_path / "state")
    assert loaded(x.numpy())["loss"] == pytest.approx(loss_fn(model, x, "a").item())
    loaded.state.save(tmp_path / "again")
    assert_close(load_file(tmp_path / "again")["b.weight"], model["b"].weight.detach())


def test_names_do_not_depend_on_the_mode(tmp_path: Path) -> None:
    noise, target = torch.randn(2, 4, dtype=torch.float64)
    table = {"shift": [torch.ones(2, dtype=torch.float64)]}

    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        return (model((x + noise if model.training else x) - target) + table["shift"][0]).sum()

    model, x = small_model(), small_batch()[0]
    step = compile_step(model, adam(model), loss_fn, x)
    step.export(tmp_path / "train.argand")
    model.eval()
    step.save(tmp_path / "state")
    compile_step(model, adam(model), loss_fn, x).export(tmp_path / "eval.argand")
    names = {name for name in load_file(tmp_path / "state") if name.startswith("closure.")}
    assert names == {"closure.noise", "closure.target", "closure.table['shift'][0]"}
    for mode in ("train", "eval"):
        loaded = argand.load(tmp_path / f"{mode}.argand", tmp_path / "state")
        expected = loss_fn(model.train(mode == "train"), x).item()
        assert loaded(x.numpy())["loss"] == pytest.approx(expected)


def test_the_first_releases_numbered_tensors_load(tmp_path: Path) -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        return model((x - shift) * gain).sum()

    model, x, shift, gain = nn.Linear(1, 1, bias=False), *torch.ones(3, 1)
    compile_step(model, None, loss_fn, x).export(tmp_path / "m.argand")
    stored = {"closure.2": 1.0, "closure.10": 3.0, "weight": [5.0]}
    save_file({name: torch.tensor([x]) for name, x in stored.items()}, tmp_path / "state")
    assert argand.load(tmp_path / "m.argand", tmp_path / "state")([2.0])["loss"] == 15


@pytest.mark.parametrize("stop", [2, 6])
@pytest.mark.parametrize(
    "make", [adam, lambda m: optim.SGD(m.parameters(), lr=0.1, momentum=0.9, dampening=0.5)]
)
def test_resuming_keeps_the_waiting_gradients(make: Any, stop: int) -> None:
    model, batches = small_model(), [small_batch() for _ in range(9)]
    eager_model = copy.deepcopy(model)
    optimizer, eager_optimizer = make(model), make(eager_model)
    step = compile_step(model, optimizer, mse, batches[0], accumulate=4)
    for i, batch in enumerate(batches):
        if i == stop:
            torch.save((model.state_dict(), optimizer.state_dict()), file := io.BytesIO())
            weights, moments = torch.load(io.BytesIO(file.getvalue()))
            model = small_model()
            model.load_state_dict(weights)
            (optimizer := make(model)).load_state_dict(moments)
            step = compile_step(model, optimizer, mse, batch, accumulate=4)
        step(*batch)
        (mse(eager_model, *batch) / 4).backward()
        if i % 4 == 3:
            eager_optimizer.step()
            eager_optimizer.zero_grad()
        assert_close(model.state_dict(), eager_model.state_dict())


def test_any_name_may_be_used_twice(tmp_path: Path) -> None:
    def loss_fn(model: nn.Module, mean: Tensor, y: dict[Any, Tensor]) -> dict[str, Tensor]:
        loss = (model.transient(mean - model.mean) * model.random.seed - y[1] * y["1"]).sum()
        return {"loss": loss, "mean": 2 * mean, "y.1": y[1], "transient.bias": loss + 1, "": loss}

    model = nn.Module()
    model.transient, model.random = nn.Linear(4, 2), nn.ParameterDict({"seed": torch.ones(2)})
    model.register_buffer("mean", torch.ones(4))
    batch = torch.randn(4), {1: torch.ones(2), "1": torch.randn(2)}
    step = compile_step(model, adam(model), loss_fn, batch)
    step.export(tmp_path / "m.argand")
    step.save(tmp_path / "state")
    loaded = argand.load(tmp_path / "m.argand", tmp_path / "state")
    outputs, expected = loaded(batch[0], *batch[1].values()), loss_fn(model, *batch)
    torch.testing.assert_close(step(*batch), expected)
    assert (outputs["mean"] == expected["mean"].numpy()).all()
    loaded.state.save(tmp_path / "state")
    torch.testing.assert_close(
        load_file(tmp_path / "state")["model.transient.bias"], model.transient.bias.detach()
    )


@pytest.mark.parametrize("cls", [optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad])
def test_a_copied_optimizer_takes_its_own_steps(cls: type) -> None:
    twins = Twins(make_optimizer=lambda model: cls(model.parameters(), lr=0.01, foreach=True))
    twins.check(steps=2)
    model, optimizer = copy.deepcopy((twins.model, twins.optimizer))
    eager_step(model, optimizer, mse, *twins.batch)
    twins.check()
    assert_close(model.state_dict(), twins.eager_model.state_dict())


def reloaded(model: nn.Module) -> nn.Module:
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_the_copy_of_a_model_has_a_step_of_its_own(duplicate: Any) -> None:
    twins = Twins(make_optimizer=adam)
    twins.model.step = twins.step
    twins.check()
    other = duplicate(twins.model)
    other.step(*twins.batch)
    twins.check()
    assert_close(other.state_dict(), twins.eager_model.state_dict())


def test_a_model_is_saved_even_if_its_loss_cannot_be() -> None:
    model = small_model()
    model.step = compile_step(model, None, lambda m, x, y: mse(m, x, y), small_batch())
    other = reloaded(model)
    assert_close(other.state_dict(), model.state_dict())
    with pytest.raises(RuntimeError, match="saved without its loss function"):
        other.step(*small_batch())


class Halved(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x / 2)
    backward = staticmethod(lambda context, gradient: gradient / 2)


def test_a_dropped_step_frees_its_model_at_once(tmp_path: Path) -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor, w: float) -> Tensor:
        model.calls += 1
        model.last = Halved.apply(model(x)) + model.last.detach()
        model.last = model.last.detach()
        return mse(model, x, y) * w

    adam(small_model())  # PyTorch's first optimizer leaves frames behind.
    gc.collect()
    gc.disable()
    try:
        model = nn.Sequential(small_model(), nn.BatchNorm1d(2).double())
        model.calls, model.last = 0, torch.zeros(5, 2, dtype=torch.float64)
        step = compile_step(model, adam(model), loss_fn, (*small_batch(), 1.0), accumulate=2)
        for _ in range(2):
            step(*small_batch(), 0.5)
        step.report()
        step.save(tmp_path / "state")
        value_and_grad(lambda x, model=model: model(x).sum())(small_batch()[0])
        alive = [weakref.ref(x) for x in (model, *model.parameters(), *model.buffers())]
        del model, step
        assert not any(reference() is not None for reference in alive)
    finally:
        gc.enable()


def test_what_the_loss_never_reads_costs_no_trace() -> None:
    def loss_fn(model: nn.Module, batch: dict[str, Any], source: str) -> Any:
        batch = {k: x.double() if k in "xy" else x for k, x in batch.items()}
        loss = mse(model, batch["x"], batch["y"]) * (2 if batch["split"] == "train" else 1)
        return loss, batch["names"][0], source

    def batch_of(i: int) -> dict[str, Any]:
        unread = {"path": pathlib.Path(f"{i}.png"), "any": object(), "boxes": torch.ones(i, 4)}
        unread |= {"words": ["w"] * i, "codes": torch.ones(2, dtype=torch.int16)}
        return dict(zip("xy", small_batch(), strict=True), split="train", names=[f"{i}"], **unread)

    model = small_model()
    step = compile_step(model, None, loss_fn, (batch_of(0), "s"))
    for i in range(1, 4):
        loss, name, source = step(batch := batch_of(i), f"s{i}")
        assert_close(loss, loss_fn(model, batch, "")[0])
        assert (name, source) == (f"{i}", f"s{i}") and type(name) is str
    assert traces(step) == 1
    assert_close(step(batch | {"split": "test"}, "")[0], loss / 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_can_step_though_it_was_forked_during_a_step() -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        return model.first.sum() + model.second.sum() + 0 * (x @ x).sum()

    model = nn.ParameterDict({name: torch.zeros(100_000) for name in ("first", "second")})
    x, is_done = torch.ones(200, 200), threading.Event()
    step = compile_step(model, optim.SGD(model.parameters(), lr=1), loss_fn, x)

    def train() -> None:
        while not is_done.is_set():
            step(x)

    step(x)
    (thread := threading.Thread(target=train)).start()
    try:
        for _ in range(10):
            if (child := os.fork()) == 0:
                try:
                    signal.alarm(60)
                    step(x)
                    counts = {*model.first.tolist(), *model.second.tolist()}
                    os._exit(0 if len(counts) == 1 else 1)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        is_done.set()
        thread.join()
