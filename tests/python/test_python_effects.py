"""Whatever the loss function's Python does is repeated or refused, and never frozen."""

import bisect
import collections
import contextlib
import dataclasses
import datetime
import functools
import gc
import heapq
import importlib
import io
import itertools
import logging
import math
import os
import pickle
import random
import secrets
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from twins import Twins, assert_close, eager_step, mse, sgd, small_batch, small_model, traces

import argand
from argand.torch import TraceError, compile_step


def scaled_by(read: Callable[[], Any]) -> Callable[..., Tensor]:
    return lambda model, x, y: mse(model, x, y) * read()


def assert_refused(action: Callable[[], Any], message: str = "") -> None:
    line = action.__code__.co_firstlineno
    with pytest.raises(TraceError, match=f"test_python_effects.py:{line}: .*{message}"):
        compile_step(small_model(), None, scaled_by(action), small_batch())


def both(make: Callable[[], tuple[Callable[..., Tensor], Any]], calls: int = 4) -> int:
    """`make` gives a loss and the state that it changes. Gives the number of traces."""
    (loss_fn, state), (eager_fn, expected) = make(), make()
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(small_model())
    step = compile_step(models[0], sgd(models[0]), loss_fn, small_batch())
    assert_close(state, expected)
    for _ in range(calls):
        batch = small_batch()
        assert_close(step(*batch), eager_step(models[1], sgd(models[1]), eager_fn, *batch))
        assert_close(state, expected)
    return traces(step)


NUMPY, PYTHON, COUNT = np.random.default_rng(0), random.Random(0), itertools.count()
GENERATOR, FILE = (x for x in range(9)), io.StringIO("1\n2\n")
NOW, SOBOL = time.time, torch.quasirandom.SobolEngine(2)
UNREPEATABLE = [
    lambda: random.Random().random(),
    lambda: PYTHON.setstate(random.getstate()),
    lambda: np.random.default_rng().random(),
    lambda: secrets.randbits(3),
    lambda: next(COUNT),
    lambda: np.datetime64("now"),
    lambda: SOBOL.draw(2).sum(),
    lambda: next(GENERATOR),
    lambda: [x for x in GENERATOR][0],
    lambda: sum(itertools.islice(COUNT, 2)),
    lambda: next(map(next, [COUNT])),
    lambda: next(iter(time.time, 0)),
    lambda: functools.partial(time.perf_counter)(),
    lambda: NOW(),
    lambda: datetime.datetime.now().second,
    lambda: float(FILE.readline()),
    lambda: len(open(__file__).read()),  # noqa: SIM115
    lambda: os.path.getsize(__file__),
    lambda: threading.Thread(target=int).start(),
    lambda: torch.manual_seed(0),
    lambda: torch.random.fork_rng().__enter__(),
    lambda: torch.set_rng_state(torch.get_rng_state()),
    lambda: torch.default_generator.manual_seed(1),
    lambda: torch.set_default_dtype(torch.float64),
]


@pytest.mark.parametrize("action", UNREPEATABLE)
def test_what_cannot_be_repeated_is_refused_before_it_happens(action: Callable[[], Any]) -> None:
    def state() -> Any:
        generators = random.getstate(), PYTHON.getstate(), torch.initial_seed()
        return generators, repr(NUMPY.bit_generator.state), FILE.tell(), torch.get_default_dtype()

    before = state()
    assert_refused(action)
    assert state() == before and repr(COUNT) == "count(0)"


def test_draws_are_made_on_each_call_and_not_by_compiling() -> None:
    def make() -> Any:
        python, numpy = random.Random(0), np.random.default_rng(0)
        return scaled_by(lambda: python.gauss(0, 1) + python.uniform(0, 1) * numpy.normal()), []

    assert both(make) == 1


def test_a_refusal_that_the_code_catches_still_counts() -> None:
    def draw() -> float:
        try:
            return time.time()
        except Exception:
            return 1.0

    with pytest.raises(TraceError, match="time"):
        compile_step(small_model(), None, scaled_by(draw), small_batch())


def test_counters_count_with_one_variant() -> None:
    def make() -> Any:
        state, boxed, options, calls = {"n": 0}, [1.0], types.SimpleNamespace(t=0.0), 0

        def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
            nonlocal calls
            state["n"] += 1
            boxed[0] *= 0.5
            options.t += 0.25
            calls += 2
            state["seen"] = calls
            return mse(model, x, y) * min(1.0, state["n"] / 3) * math.cos(options.t) + boxed[-1]

        return loss_fn, (state, boxed, vars(options))

    assert both(make, calls=2) == 1


def test_a_branch_on_a_counter_has_a_variant_for_each_side() -> None:
    def make() -> Any:
        state = {"n": 0}

        def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
            state["n"] += 1
            return mse(model, x, y) * (3 if state["n"] % 3 == 0 else 1)

        return loss_fn, state

    assert both(make, calls=7) == 2


def test_appended_tensors_are_each_calls_own() -> None:
    def make() -> Any:
        history, recent, by_name = [], collections.deque(maxlen=2), collections.defaultdict(list)
        by_name["loss"] = []

        def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
            loss = mse(model, x, y)
            history.append(loss.detach())
            history.extend([{"twice": 2 * loss.detach()}, 1])
            recent.append(x)
            by_name["loss"].append(loss.detach())
            return loss

        return loss_fn, (history, recent, by_name)

    assert both(make) == 1


@pytest.mark.filterwarnings("ignore::argand.torch.RecompileWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.append(len(s)) or len(s),
        lambda s: s.pop(),
        lambda s: s.reverse() or s[0],
        lambda s: heapq.heappush(s, -len(s)) or s[0],
        lambda s: bisect.insort(s, len(s) / 2) or s[2],
        lambda s: s.__iadd__([2])[-3],
        lambda s: list.insert(s, 0, 7) or sum(s),
    ],
)
def test_any_change_to_a_list_is_repeated(change: Callable[[list[int]], int]) -> None:
    def make() -> Any:
        numbers = [1, 2, 3, 4]
        return scaled_by(lambda: change(numbers)), numbers

    both(make, calls=3)


def test_a_window_of_tensors_needs_no_more_traces() -> None:
    def make() -> Any:
        window = [torch.full((), i, dtype=torch.float64) for i in range(3)]

        def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
            loss = mse(model, x, y) * (1 + window[0] + 2 * window.pop(0) + window[-1]).sin()
            window.append(loss.detach())
            return loss

        return loss_fn, window

    assert both(make, calls=5) == 1


def test_a_replaced_tensor_keeps_its_value() -> None:
    class Counting(nn.Linear):
        def forward(self, x: Tensor) -> Tensor:
            self.before, self.h = self.h, self.h + 1
            return super().forward(x) * self.h

    model, kept = Counting(4, 2).double(), []
    model.h = torch.zeros((), dtype=torch.float64)
    twins = Twins(model)
    for _ in range(3):
        earlier = model.h
        twins.check()
        kept.append(model.h)
        assert model.before is earlier
    assert kept == [1, 2, 3] and traces(twins.step) == 1


def test_kept_views_share_their_memory() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        whole = x.T * 2
        model.kept = model[0].weight.detach()[1], whole, whole[0], x[1:, 2]
        return mse(model, x, y)

    twins = Twins(loss_fn=loss_fn)
    twins.check()
    for model in twins.models:
        model.kept[2].zero_()
    twins.batch[0].add_(1)
    assert_close(twins.model.kept, twins.eager_model.kept)


def test_objects_that_the_loss_makes_are_made_again() -> None:
    @dataclasses.dataclass
    class Record:
        loss: Tensor
        tags: list[str]

    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Any:
        loss = mse(model, x, y)
        records.append(Record(loss.detach(), ["a"]))
        model.prior = torch.distributions.Normal(loss.detach(), 1.0, validate_args=False)
        return loss, Record(2 * loss, [])

    records, model = [], small_model()
    step = compile_step(model, sgd(model), loss_fn, small_batch())
    results = [step(*small_batch()) for _ in range(2)]
    records[0].tags.append("b")
    assert [r.loss for r in records] == [loss for loss, _ in results] and records[1].tags == ["a"]
    assert results[1][1].loss == 2 * model.prior.mean and traces(step) == 1


def test_prints_logs_and_warnings_come_on_each_call(capsys: Any, caplog: Any) -> None:
    def loss_fn(model: nn.Module, x: Tensor, name: str) -> Tensor:
        print(name, x.sum(), sep="=")
        logger.warning("%s", name)
        warnings.warn("careful", stacklevel=1)
        return model(x).sum()

    logger = logging.getLogger(__name__)
    step = compile_step(nn.Linear(2, 1), None, loss_fn, (torch.ones(2), "a"))
    assert not capsys.readouterr().out and not caplog.messages
    for value, name in ((1, "b"), (2, "c")):
        with pytest.warns(UserWarning, match="careful"):
            step(torch.full((2,), float(value)), name)
    assert capsys.readouterr().out == "b=tensor(2.)\nc=tensor(4.)\n"
    assert caplog.messages == ["b", "c"] and traces(step) == 1


def test_a_stream_is_written_on_each_call_and_housekeeping_passes(tmp_path: Any) -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        log.write(f"{datetime.timedelta(seconds=len(x))}\n")
        log.flush()
        gc.collect(0)
        torch.cuda.empty_cache()
        return mse(model, x, y)

    with open(tmp_path / "log", "w") as log:
        step = compile_step(small_model(), None, loss_fn, small_batch())
        for _ in range(2):
            step(*small_batch())
        assert (tmp_path / "log").read_text() == "0:00:05\n" * 2


def test_changes_to_the_batchs_containers_reach_the_caller() -> None:
    def loss_fn(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        batch["x"] = batch["x"] * 2
        return mse(model, batch["x"], batch.pop("y"))

    x, y = small_batch()
    step = compile_step(small_model(), None, loss_fn, batch := {"x": x, "y": y})
    step(batch)
    assert_close(batch, {"x": 2 * x})
    assert step.report().launches


@pytest.mark.parametrize("read", [torch.from_numpy, torch.as_tensor, torch.tensor])
def test_a_large_array_is_read_where_it_lies(read: Callable[[Any], Tensor]) -> None:
    points = np.random.default_rng(0).normal(size=(500, 4))
    twins = Twins(loss_fn=lambda model, x, y: model(read(points)).square().mean())
    for _ in range(2):
        twins.check()
        points *= 3
    assert traces(twins.step) == 1


def test_no_size_turns_a_guard_off() -> None:
    array, numbers, nested = np.ones(5000), [1.0] * 5000, [1.0]
    deep = functools.reduce(lambda inner, _: {"next": [inner]}, range(20), nested)

    def read() -> Any:
        inner = deep
        while isinstance(inner, dict):
            inner = inner["next"][0]
        return np.sqrt(array[::2]).mean() * torch.tensor(numbers).mean() * inner[0]

    twins = Twins(loss_fn=scaled_by(read))
    for container in (array, numbers, nested):
        container[-2:] = [900.0] * 2
        twins.check()
    assert_refused(lambda: np.add(array, 1, out=array)[0], "changes the array 'array'")
    assert array[0] == 1


def test_no_folder_turns_a_guard_off(tmp_path: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed.py").write_text("GAIN = 1.0\ndef gain(power=1): return GAIN ** power\n")
    monkeypatch.syspath_prepend(folder)
    installed = importlib.import_module("installed")
    monkeypatch.delitem(sys.modules, "installed")
    twins = Twins(loss_fn=scaled_by(installed.gain))
    installed.GAIN = 2.0
    twins.check()
    installed.gain.__defaults__ = (2,)
    twins.check()


def test_code_behind_pytorchs_decorators_is_followed() -> None:
    @torch.no_grad()
    def scale(model: nn.Module, options: dict[str, float] = {"gain": 1.0}) -> Tensor:  # noqa: B006
        return model[0].weight.abs().sum() * options["gain"]

    twins = Twins(loss_fn=lambda model, x, y: mse(model, x, y) * scale(model))
    scale.__wrapped__.__defaults__[0]["gain"] = 2.0
    twins.check()


def test_attributes_of_tensors() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return mse(model, x, y) * getattr(x, "gain", 1.0) * table.gain

    table = torch.ones(2)
    table.gain = 1.0
    twins = Twins(loss_fn=loss_fn)
    table.gain = 2.0
    twins.check()
    twins.batch[0].gain = 3.0
    twins.check()


def test_state_that_is_never_read_costs_no_trace() -> None:
    data = {"gain": 2.0, "epoch": 0, "log": []}
    twins = Twins(loss_fn=scaled_by(lambda: data["gain"] * data.get("gain") * ("log" in data)))
    for i in range(3):
        data["epoch"], data["log"], data[i] = i, [i], i
        twins.check()
    assert traces(twins.step) == 1


WEIGHT = torch.full((), 3.0, dtype=torch.float64)


@pytest.mark.parametrize(
    "read",
    [
        lambda x, t: torch.tensor([t, 1.0]).sum(),
        lambda x, t: torch.tensor([[x[0, 0], 2], [t, WEIGHT]]).prod(),
        lambda x, t: x.new_tensor([x.sum(), t])[0] + torch.as_tensor(t),
        lambda x, t: torch.DoubleTensor([x[0, 1], t]).sum(),
        lambda x, t: nn.Parameter(x).sum() + nn.Parameter(WEIGHT),
        lambda x, t: x.as_subclass(Tensor).sum() + WEIGHT.as_subclass(Tensor),
        lambda x, t: torch.full((2,), t).sum() + x.clamp(-t, 0.5).sum() + x.lerp(x * x, t).sum(),
        lambda x, t: isinstance(t, float) + (type(t) is float) + (type(x) is Tensor) + t,
    ],
)
def test_tensors_and_numbers_inside_new_tensors(read: Callable[[Tensor, float], Any]) -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor, t: float) -> Tensor:
        return mse(model, x, y) * read(x, t)

    twins = Twins(loss_fn=loss_fn, batch=(*small_batch(), 0.5))
    for t in (3.0, 0.25):
        WEIGHT.add_(1)
        twins.check(*small_batch(), t)
    assert traces(twins.step) == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda: torch.ones(2).data_ptr(),
        lambda: torch.ones(2).untyped_storage(),
        lambda: torch.ones(2).apply_(abs),
        lambda: torch.from_dlpack(WEIGHT),
        lambda: torch.randn(2).numpy().fill(0),
        lambda: pickle.dumps(WEIGHT),
    ],
)
def test_no_path_leads_to_a_tensors_memory(read: Callable[[], Any]) -> None:
    assert_refused(read)


def test_a_write_to_a_tensors_array_is_refused_even_if_its_error_is_caught() -> None:
    def read() -> float:
        with contextlib.suppress(ValueError):
            torch.randn(2).numpy().fill(0)
        return 1.0

    with pytest.raises(TraceError, match="write to a copy"):
        compile_step(small_model(), None, scaled_by(read), small_batch())


def test_a_float_keeps_all_its_digits(tmp_path: Any) -> None:
    def loss_fn(model: nn.Module, x: Tensor, t: float) -> Tensor:
        return (model.weight * x).sum() * 0 + (t - 1.7e9)

    step = compile_step(nn.Linear(2, 1), None, loss_fn, (torch.ones(2), 0.0))
    assert step(torch.ones(2), 1.7e9 + 5) == 5 and traces(step) == 1
    step.export(tmp_path / "m.argand")
    step.save(tmp_path / "state")
    assert argand.load(tmp_path / "m.argand", tmp_path / "state")([1, 1], 1.7e9 + 7)["loss"] == 7


def test_pythons_own_rules_hold_for_numbers() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor, n: int, w: float) -> Tensor:
        x = x.clone()
        alias = x
        x += w
        return mse(model, alias, y) * (1 / n if n else 2**-n) * (w if w > 0 else -1)

    x, y = small_batch()
    twins = Twins(loss_fn=loss_fn, batch=(x, y, 1, 0.5))
    for n, w in ((2, 0.1), (3, 0.2), (0, 0.3), (4, -1.0), (5, -2.0)):
        twins.check(x, y, n, w)
    assert traces(twins.step) == 3


def test_numbers_raise_what_python_and_pytorch_raise() -> None:
    def loss_fn(model: nn.Module, x: Tensor, n: int) -> Tensor:
        return model(x).sum() * (x.long() ** n).sum() * (6 // n)

    step = compile_step(nn.Linear(2, 1), None, loss_fn, (x := torch.ones(2), 2))
    for n, error in ((0, ZeroDivisionError), (-1, RuntimeError)):
        with pytest.raises(error):
            step(x, n)


def test_an_export_refuses_what_changes_from_call_to_call(tmp_path: Any) -> None:
    state = {"n": 0}

    def count() -> int:
        state["n"] += 1
        return state["n"]

    step = compile_step(small_model(), None, scaled_by(count), small_batch())
    with pytest.raises(TraceError, match="which an export cannot follow"):
        step.export(tmp_path / "m.argand")


@pytest.mark.parametrize("effect", ["count", "append", "replace", "cache", "none"])
def test_a_change_that_a_recomputation_would_repeat_is_refused(effect: str) -> None:
    state: dict[str, Any] = {"n": 0, "log": [], "h": torch.ones(2), "size": None, "calls": 0}

    def part(model: nn.Module, x: Tensor) -> Tensor:
        if effect == "count":
            state["n"] += 1
        elif effect == "append":
            state["log"].append(x.detach())
        elif effect == "replace":
            state["h"] = state["h"] + 1
        elif effect == "cache" and state["size"] is None:
            state["size"] = len(x)
        return model(x).sin()

    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        state["calls"] += 1
        return checkpoint(part, model, x, use_reentrant=False).sum()

    x = torch.ones(2)
    if effect in ("cache", "none"):
        compile_step(nn.Linear(2, 2), None, loss_fn, (x,))(x)
        assert (state["calls"], state["size"]) == (1, 2 if effect == "cache" else None)
    else:
        with pytest.raises(TraceError, match="again as it recomputes"):
            compile_step(nn.Linear(2, 2), None, loss_fn, (x,))
        assert (state["n"], state["log"], state["h"].tolist()) == (0, [], [1, 1])
