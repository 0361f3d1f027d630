"""Python state that the loss reads indirectly: a change takes effect on the next call."""

import argparse
import contextvars
import dataclasses
import operator
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from twins import Twins, assert_close, mse, small_batch, small_model, traces

from argand.torch import compile_step
from argand.torch.tracing import TraceError

GAIN = 1.0
# A name that no code mentions.
NAME = "".join(["gai", "n"])


@dataclasses.dataclass
class Record:
    gain: float = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: float = 1.0


def scaled_by(read: Callable[[], Any]) -> Twins:
    twins = Twins(loss_fn=lambda model, x, y: mse(model, x, y) * read())
    twins.check(steps=2)
    assert traces(twins.step) == 1
    return twins


def users_module() -> types.ModuleType:
    module = types.ModuleType("settings")
    module.__file__ = __file__
    return module


HOLDERS: dict[str, Callable[[], Any]] = {
    "dataclass": Record,
    "argparse": argparse.Namespace,
    "namespace": types.SimpleNamespace,
    "class": lambda: type("Config", (), {"__module__": __name__}),
    "python_module": users_module,
    "torch_module": nn.Identity,
    "thread_local": threading.local,
}
READERS: dict[str, Callable[[Any], float]] = {
    "vars": lambda holder: vars(holder)[NAME],
    "dict": lambda holder: holder.__dict__.get(NAME),
    "getattr": lambda holder: getattr(holder, NAME),
    "attrgetter": lambda holder: operator.attrgetter(NAME)(holder),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", HOLDERS)
def test_an_attribute_that_the_code_does_not_name(kind: str, reader: str) -> None:
    holder, read = HOLDERS[kind](), READERS[reader]
    holder.gain = 1.0
    twins = scaled_by(lambda: read(holder))
    holder.gain = 2.0
    twins.check()


@pytest.mark.parametrize("kind", HOLDERS)
def test_an_attribute_that_comes_later(kind: str) -> None:
    holder = HOLDERS[kind]()
    twins = scaled_by(lambda: getattr(holder, NAME, 1.0))
    holder.gain = 2.0
    twins.check()


@pytest.mark.parametrize("holder", [Record(), Slotted()])
def test_fields_that_a_library_reads(holder: Any) -> None:
    twins = scaled_by(lambda: dataclasses.astuple(holder)[0])
    holder.gain = 2.0
    twins.check()


def test_a_computed_name_watches_no_other_attribute_and_leaves_no_spy() -> None:
    record, options = Record(), types.SimpleNamespace(gain=1.0, epoch=0)
    record.epoch = 0
    twins = scaled_by(lambda: getattr(record, NAME) * getattr(options, NAME))
    record.epoch = options.epoch = 1
    twins.check()
    assert traces(twins.step) == 1
    assert "__getattribute__" not in vars(Record) and "getattr" not in globals()


def test_vars_of_a_module_that_keeps_its_result() -> None:
    class Keeping(nn.Linear):
        def forward(self, x: Tensor) -> Tensor:
            self.latest = super().forward(x) * vars(self).get(NAME, 1.0)
            return self.latest

    twins = Twins(Keeping(4, 2).double())
    twins.check(steps=4)
    assert traces(twins.step) == 1
    for model in twins.models:
        model.gain = 2.0
    twins.check()


def test_class_attributes_and_operators(monkeypatch: pytest.MonkeyPatch) -> None:
    class Factor:
        def __rmul__(self, x: Tensor) -> Tensor:
            return x * GAIN

    class Scaled(nn.Linear):
        power = 1

        def forward(self, x: Tensor) -> Tensor:
            return (super().forward(x) * factor) ** type(self).power

    factor = Factor()
    twins = Twins(Scaled(4, 2).double())
    twins.check()
    Scaled.power = 2
    twins.check()
    monkeypatch.setitem(globals(), "GAIN", 0.5)
    twins.check()


def test_a_schedulers_rate() -> None:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    twins = scaled_by(lambda: scheduler.get_last_lr()[0])
    optimizer.step()
    scheduler.step()
    twins.check()


def test_weak_references_and_long_chains() -> None:
    first, second, last = Record(), Record(), Record()
    proxy, reference, chain = weakref.proxy(first), weakref.ref(second), last
    for _ in range(10):
        chain = Record(chain)

    def read() -> float:
        link = chain
        while isinstance(link, Record):
            link = link.gain
        return proxy.gain * reference().gain * link

    twins = scaled_by(read)
    for record in (first, second, last):
        record.gain = 0.5
        twins.check()


@pytest.mark.filterwarnings("ignore::argand.torch.RecompileWarning")
def test_state_of_the_process(monkeypatch: pytest.MonkeyPatch) -> None:
    variable, settings, history = contextvars.ContextVar("v"), users_module(), [0] * 2000
    settings.gain = 1.0
    monkeypatch.setitem(sys.modules, "settings", settings)

    def read() -> float:
        from settings import gain

        scale = float(os.environ.get("LOSS_SCALE", "1")) * globals()["GAIN"]
        return gain * scale * variable.get(1.0) * 2000 / len(history)

    twins = scaled_by(read)
    for change in (
        lambda: monkeypatch.setenv("LOSS_SCALE", "0.5"),
        lambda: monkeypatch.setitem(globals(), "GAIN", 0.5),
        lambda: variable.set(2.0),
        lambda: setattr(settings, NAME, 2.0),
        lambda: history.append(0),
    ):
        change()
        twins.check()


def test_an_attribute_of_a_parameter() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        decayed = [p for p in model.parameters() if not hasattr(p, "no_decay")]
        return mse(model, x, y) + sum(p.square().sum() for p in decayed)

    twins = Twins(loss_fn=loss_fn)
    twins.check()
    for model in twins.models:
        model[0].bias.no_decay = True
    twins.check()


def test_a_tensor_that_is_only_stored_in_an_object() -> None:
    def loss_fn(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        record.gain = loss = mse(model, x, y)
        return loss

    record = Record()
    step = compile_step(small_model(), None, loss_fn, small_batch())
    assert record.gain == 1
    loss = step(*small_batch())
    assert_close(record.gain, loss)


@pytest.mark.parametrize(
    "read",
    [
        lambda t: t.shape[0],
        len,
        lambda t: torch.numel(input=t),
        lambda t: t.data.size(0),
        lambda t: torch.ones(()).expand_as(t).sum(),
        lambda t: t.element_size(),
    ],
)
def test_a_tensor_whose_elements_were_not_read(read: Callable[[Tensor], Any]) -> None:
    tensor = torch.ones(2)
    twins = scaled_by(lambda: read(tensor))
    tensor.data = torch.zeros(2)
    twins.check()
    assert traces(twins.step) == 1
    tensor.data = torch.ones(3, dtype=torch.float64)
    twins.check()


class Double(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: gradient * 2)


def negate(gradients: tuple[Tensor, ...], *_: Any) -> tuple[Tensor, ...]:
    return tuple(-gradient for gradient in gradients)


@pytest.mark.parametrize(
    "hook",
    [
        lambda y: y.grad_fn.register_hook(negate),
        lambda y: y.grad_fn.register_prehook(negate),
        lambda y: y.grad_fn.next_functions[0][0].register_prehook(negate),
        lambda y: Double.apply(y).grad_fn.register_hook(negate),
        lambda y: y.grad_fn._raw_saved_mat1.register_hooks(torch.clone, torch.neg),
    ],
)
def test_a_hook_that_the_loss_puts_on_a_node_is_refused(hook: Callable[[Tensor], Any]) -> None:
    def loss_fn(model: nn.Module, x: Tensor) -> Tensor:
        hook(y := model(x))
        return y.sum()

    line = hook.__code__.co_firstlineno
    with pytest.raises(TraceError, match=f"test_reads.py:{line}: .*hook.* would not run"):
        compile_step(small_model(), None, loss_fn, small_batch()[0])


def test_a_hook_on_a_parameters_accumulator_is_refused_while_it_is_there() -> None:
    twins = Twins()
    twins.check()
    node = torch.autograd.graph.get_gradient_edge(twins.model[0].bias).node
    message = f"test_reads.py:{negate.__code__.co_firstlineno}: .*'0.bias' would not run"
    with node.register_prehook(negate):
        for _ in range(2):
            with pytest.raises(TraceError, match=message):
                twins.step(*twins.batch)
    twins.check()


@pytest.mark.parametrize(
    "hook", [lambda t: t.register_hook(torch.neg), lambda t: t.grad_fn.register_hook(negate)]
)
def test_a_hook_on_an_earlier_view_of_a_parameter_is_refused(hook: Callable[[Tensor], Any]) -> None:
    model = small_model()
    hook(row := model[0].weight[0])
    with pytest.raises(TraceError, match="has a gradient hook"):
        compile_step(model, None, lambda _, x: (x @ row).sum(), small_batch()[0])
