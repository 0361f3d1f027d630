"""A change to what a trace assumed takes effect on the next call, and no other change retraces."""

import sys
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from torch import nn
from twins import Twins, adam, assert_close, mse, small_batch, small_model, traces

from argand import _runtime
from argand.torch import RecompileWarning, compile_step
from argand.torch._guards import guard

PENALTY = 0.1


def penalty(model: nn.Module) -> torch.Tensor:
    return PENALTY * model[0].weight.square().sum()


def test_shapes_and_modes_are_cached_variants_over_one_state() -> None:
    twins = Twins(nn.Sequential(nn.Linear(4, 2, bias=False), nn.BatchNorm1d(2)).double(), adam)
    for training, size in ((True, 5), (True, 3), (False, 5), (True, 5), (False, 5), (True, 3)):
        for model in twins.models:
            model.train(training)
        twins.check(*small_batch(size))
    assert traces(twins.step) == 3


def test_a_change_of_dtype() -> None:
    model, (x, y) = small_model(), small_batch()
    step = compile_step(model, adam(model), mse, (x, y))
    step(x, y)
    expected = mse(model.float(), x.float(), y.float())
    torch.testing.assert_close(step(x.float(), y.float()), expected)


def test_attributes_that_were_read_and_no_others() -> None:
    class Scaled(nn.Linear):
        power = 1

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return (super().forward(x) * self.scale) ** self.power + getattr(self, "shift", 0)

    model = Scaled(4, 2).double()
    model.scale = model.epoch = 1.0
    twins = Twins(model)
    for name, value, count in (
        ("epoch", 2.0, 1),
        ("scale", 0.5, 2),
        ("power", 2, 3),
        ("shift", 1, 4),
    ):
        for model in twins.models:
            setattr(model, name, value)
        twins.check()
        assert traces(twins.step) == count


@pytest.mark.filterwarnings("ignore::argand.torch.RecompileWarning")
def test_closures_globals_and_what_is_inside_them(monkeypatch: pytest.MonkeyPatch) -> None:
    @dataclass
    class Config:
        gain: float = 1.0
        epoch: int = 0

    weight, config, table, target = 1.0, Config(), {"terms": [0.0]}, torch.ones(()).double()

    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return weight * mse(model, x * config.gain, y * target + table["terms"][0]) + penalty(model)

    twins = Twins(loss_fn=loss_fn)
    config.epoch += 1
    target.mul_(2)
    weight = float("1.0")
    twins.check()
    assert traces(twins.step) == 1
    weight = 0.5
    twins.check()
    config.gain = 2.0
    twins.check()
    table["terms"][0] = 1.0
    twins.check()
    monkeypatch.setattr(sys.modules[__name__], "PENALTY", 0.3)
    twins.check()
    target = target + 1
    twins.check()


def test_replaced_layers_and_new_hooks() -> None:
    twins = Twins()
    twins.check()
    for model in twins.models:
        model[1] = nn.Sigmoid()
    twins.check()
    for model in twins.models:
        model[0].register_forward_hook(lambda module, inputs, output: output * 2)
    twins.check()


def test_frequent_recompiling_warns_and_names_the_cause() -> None:
    model = nn.Sequential(nn.Linear(4, 2), nn.LeakyReLU()).double()
    step = compile_step(model, None, mse, small_batch())
    with pytest.warns(RecompileWarning, match="'model.1.negative_slope' changed"):
        for i in range(4):
            model[1].negative_slope = i / 8
            step(*small_batch())
    with pytest.warns(RecompileWarning, match=r"shape \[2, 4\].*where it had.*\[5, 4\]"):
        step(*small_batch(2))


def test_assignments_to_modules_happen_on_each_call_and_not_before() -> None:
    class Remembering(nn.Linear):
        def __init__(self) -> None:
            super().__init__(4, 2, dtype=torch.float64)
            self.register_buffer("mean", torch.zeros(2, dtype=torch.float64))
            self.table = None

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            if self.table is None:
                self.table = x.mean(0)
            self.latest = super().forward(x - self.table)
            self.mean = 0.9 * self.mean + 0.1 * self.latest.detach().mean(0)
            return self.latest - self.mean

    twins = Twins(Remembering())
    assert twins.model.table is None and not hasattr(twins.model, "latest")
    for _ in range(4):
        twins.check(*small_batch())
        assert_close(twins.model.latest, twins.eager_model.latest)
    assert traces(twins.step) == 2


def test_a_counter_in_a_module_counts_calls() -> None:
    class WarmingUp(nn.Linear):
        calls = 0

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            self.calls += 1
            return super().forward(x) * self.calls

    twins = Twins(WarmingUp(4, 2).double())
    twins.check(steps=3)
    assert twins.model.calls == 3


def test_a_hook_that_keeps_features_in_a_dict_gets_real_ones() -> None:
    model, features = small_model(), {}
    model[0].register_forward_hook(lambda module, inputs, output: features.update(first=output))
    step = compile_step(model, None, mse, small_batch())
    assert not features
    for _ in range(3):
        x, y = small_batch()
        step(x, y)
        assert_close(features["first"], x @ model[0].weight.T + model[0].bias)


def test_overridden_and_replaced_methods_and_custom_backwards() -> None:
    settings = {"gain": 1.0}

    class Reverse(torch.autograd.Function):
        strength = 1.0
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: -Reverse.strength * gradient)

    class Base(nn.Linear):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return super().forward(x) * settings["gain"]

    class Derived(Base):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return Reverse.apply(super().forward(x))

    twins = Twins(Derived(4, 2).double())
    twins.check()
    settings["gain"] = 2.0
    twins.check()
    Reverse.strength = 3.0
    twins.check()
    Derived.forward = nn.Linear.forward
    twins.check()


def test_arrays_deques_and_global_hooks() -> None:
    weights, recent = np.ones(4), deque([1.0], maxlen=1)
    twins = Twins(loss_fn=lambda m, x, y: mse(m, x * torch.from_numpy(weights), y) * recent[0])
    twins.check(steps=2)
    assert traces(twins.step) == 1
    weights[0] = 3
    twins.check()
    recent.append(2.0)
    twins.check()
    with nn.modules.module.register_module_forward_hook(lambda module, inputs, output: 2 * output):
        twins.check()


def test_a_carried_state_leaves_the_tensor_that_it_started_from_alone() -> None:
    class Recurrent(nn.Linear):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            y = super().forward(x) + self.state + self.start
            self.state = y.detach()
            return y

    model = Recurrent(4, 2).double()
    model.state = model.start = torch.ones(5, 2, dtype=torch.float64)
    twins = Twins(model)
    for _ in range(2):
        twins.check(steps=2)
        for each in twins.models:
            each.state = each.start
    assert traces(twins.step) == 2


def test_a_carried_tuple_needs_no_more_traces() -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        output, state = model(x, getattr(model, "state", None))
        model.state = tuple(part.detach() for part in state)
        return (output * y).sum()

    twins = Twins(nn.LSTM(4, 2).double(), loss_fn=loss_fn, batch=small_batch(1))
    twins.check(steps=4)
    assert traces(twins.step) == 2


def test_attributes_that_come_later_and_those_of_a_dict() -> None:
    class Options(dict[str, Any]):
        pass

    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss, options = mse(model, x, y), model.options
        options.mean = 0.9 * getattr(options, "mean", 1.0) + loss.detach()
        return loss * getattr(options, "gain", 1.0) / options.mean

    model = small_model()
    model.options = Options()
    twins = Twins(model, loss_fn=loss_fn)
    twins.check(steps=3)
    for each in twins.models:
        each.options.gain = 2.0
    twins.check()


def test_a_parameter_that_the_loss_passed_over_and_a_mode_that_it_set() -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = mse(model.eval(), x, y)
        return loss + sum(p.square().sum() for p in model.train().parameters() if p.requires_grad)

    model = nn.Sequential(small_model(), nn.Dropout())
    model.extra = nn.Parameter(torch.ones(2, dtype=torch.float64), requires_grad=False)
    twins = Twins(model, loss_fn=loss_fn)
    twins.check()
    for each in twins.models:
        each.extra.requires_grad_()
    twins.check()
    model.eval()
    twins.check()
    assert model[1].training


def test_a_read_that_comes_again_after_a_write_is_guarded_anew() -> None:
    class Settings:
        scale = 2.0

    settings = Settings()
    settings.scale = 3.0

    def loss_fn(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        for trip in range(3):
            if trip == 2:
                own = vars(settings).pop("scale")
            x = x * settings.scale
        settings.scale = own
        return mse(model, x, y)

    twins = Twins(loss_fn=loss_fn)
    twins.check()
    Settings.scale = 0.5
    twins.check()


def test_what_a_custom_backward_reads_in_the_middle_of_the_loss() -> None:
    settings = {"gain": 2.0}

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
            return x.clone()

        @staticmethod
        def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
            return gradient * settings["gain"]

    twins = Twins(loss_fn=lambda model, x, y: (Scaled.apply(model(x)) - y).square().sum())
    twins.check()
    settings["gain"] = -1.0
    twins.check()


def test_an_item_is_followed_by_its_key_wherever_it_moves() -> None:
    settings = {"gain": 2.0, "other": 3.0}
    twins = Twins(small_model(), loss_fn=lambda m, x, y: settings["gain"] * mse(m, x, y))
    for contents, count in (
        ({"gain": 2.0, "other": 3.0}, 1),
        ({"other": 3.0, "gain": 2.0}, 1),
        ({"other": 2.0, "gain": 3.0}, 2),
    ):
        settings.clear()
        settings.update(contents)
        twins.check(*small_batch())
        assert traces(twins.step) == count


def test_a_guard_sees_the_stores_that_python_has_specialised():
    class Settings:
        pass

    def store(value):
        settings.gain = table["gain"] = value

    settings, table = Settings(), {}
    for value in range(1000):
        store(value)
        for subject in (vars(settings), table):
            guards = _runtime.Guards([guard(_runtime.GuardKind.ITEM, subject, "gain")])
            assert [guards.first_broken() for _ in range(3)] == [None] * 3
            store(-1)
            assert guards.first_broken() == 0
            store(value)
            assert guards.first_broken() is None
