"""argand.torch.compile: a whole training step, as its user wrote it."""

import copy
import functools
import inspect
import os
import types
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import torch
from torch import nn

from argand import _runtime
from argand.torch import _batch, _written_steps
from argand.torch._checkpoint import state_of_whole_step
from argand.torch._dispatch import Dispatcher, FailedInTrace, RecompileWarning, Restless
from argand.torch._export import EntrySource, entry_recorders, with_variables, write_export
from argand.torch._names import StateNames
from argand.torch._plain_runs import Closures, PlainRun, learning_rates, move_counts_to_device
from argand.torch._report import Report, report_on
from argand.torch._training import Options, Training
from argand.torch._variant import Fault, Variant
from argand.torch._whole_step import Call, Searches, WholeStep
from argand.torch.arguments import variables
from argand.torch.tracing.problems import line_of, refusal
from argand.torch.watching.kinds import Wrapper
from argand.torch.watching.places import Place

# As arguments, these are the same objects on each call, and not its data.
_OWNERS = (nn.Module, nn.Parameter, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_TENSORS = {torch.Tensor}


def _call_for(function: Callable[..., Any], batch: Sequence[Any]) -> Call:
    last = batch[-1].value if batch and type(batch[-1]) is _batch.ByIdentity else None
    keywords = [*last, ""] if type(last) is _written_steps.Keywords else []
    names = _batch.argument_names(function, len(batch) - len(keywords))
    return _written_steps.with_keywords(function, bool(keywords)), [*names, *keywords]


class CompiledFunction(Wrapper):
    """A training step. Make one with argand.torch.compile."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plain, self._strict = function, strict
        self._whole = WholeStep(functools.partial(_call_for, function))
        self._dispatcher = Dispatcher(self._whole.record, may_give_up=True)
        self._closures = Closures(functools.partial(CompiledFunction, strict=strict))
        self._keywords: dict[tuple[str, ...], _batch.ByIdentity] = {}
        # The arguments that are not data, by their ids.
        self._objects: dict[int, _batch.ByIdentity] = {}
        # By its position, the latest list of those that the step appends to.
        self._logs: dict[int, list[Any]] = {}
        self._last_batch: tuple[Any, ...] | None = None
        self._is_compiled, self._takes_only_data = True, False
        # A step that has gone back to PyTorch has said so for its closures too.
        self._is_quiet = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._is_compiled:
            with self._closures.compiling():
                return self.plain(*args, **kwargs)
        if self._takes_only_data and not kwargs and _TENSORS.issuperset(map(type, args)):
            batch: Any = args
        elif (batch := self._batch_for(args, kwargs)) is None:
            return self._call_first(args, kwargs)
        self._last_batch = batch
        try:
            return self._dispatcher(batch)
        except Restless as restless:
            self._give_up(str(restless))
            return self(*args, **kwargs)
        except Searches:
            self._is_compiled = False
            return self(*args, **kwargs)
        except Fault:
            error = None
        except FailedInTrace as failure:
            error = failure.__cause__
        # The plain function leaves behind what it had done before it raised.
        result = self.plain(*args, **kwargs)
        if error is None:
            return result
        raise refusal(
            f"fails only when it is traced, with {error!r}. This call has run in PyTorch",
            line_of(error),
        ) from error

    def report(self, target: str | None = None, architecture: str = "") -> Report:
        """Counts for the last call. The target is "cpu" or "cuda", and need not be present."""
        return report_on(self._variant(), self._name(), target, architecture)

    def export(
        self,
        path: str | os.PathLike[str],
        target: str | None = None,
        architecture: str = "",
        *,
        entries: Mapping[str, EntrySource] | None = None,
        cubins: bool = True,
    ) -> None:
        """Writes the step for the last call's arguments as an .argand file, as compile_step's."""
        latest, batch = self._variant().recording, self._example()
        self._whole.names = names = self._state_names()
        others: list[Any] = []
        if entries and len(names.models) != 1:
            raise ValueError(
                "entry points are functions of the model, so the step must use just one"
            )
        if entries:
            training = Training(names.models[0], None, self.plain, Options("", None, 1))
            data = tuple(x for x in batch if type(x) is not _batch.ByIdentity)
            others = entry_recorders(training, entries, data)
        step = with_variables(self._whole.record, latest.variables), batch
        write_export(path, step, others, target, architecture, cubins)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the state of the step's modules and optimizers as safetensors, for argand-run."""
        variants = [self._variant(), *self._dispatcher.variants()]
        _runtime.write_safetensors(
            os.fspath(path), state_of_whole_step(self._state_names(), variants)
        )

    def expect_variables(self, places: Iterable[Place]) -> None:
        """Spares the trace that would follow the first change of each of these numbers."""
        known = self._dispatcher.expected_variables
        self._dispatcher.expected_variables = variables.joined(known, places)

    def __reduce__(self) -> Any:
        """A decorated function is found by its name, as any other."""
        found: Any = inspect.getmodule(self.plain)
        for part in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, part, None)
        return self.__qualname__ if found is self else (type(self), (self.plain, self._strict))  # type: ignore[attr-defined]

    def __deepcopy__(self, memo: dict[int, Any]) -> "CompiledFunction":
        return type(self)(copy.deepcopy(self.plain, memo), self._strict)

    def _state_names(self) -> StateNames:
        variants = [self._variant(), *self._dispatcher.variants()]
        owners = {id(x): (label, x) for each in variants for label, x in each.recording.owners}
        return StateNames(list(owners.values()))

    def _name(self) -> str:
        return str(getattr(self.plain, "__name__", type(self.plain).__name__))

    def _example(self) -> tuple[Any, ...]:
        if self._last_batch is None:
            raise RuntimeError(
                f"call '{self._name()}' first: its arguments decide what is compiled"
            )
        return self._last_batch

    def _variant(self) -> Variant:
        if not self._is_compiled and (closure := self._closures.latest) is not None:
            return closure._variant()  # type: ignore[no-any-return]
        if not self._is_compiled:
            raise refusal(f"'{self._name()}' runs in PyTorch, since it would be traced for ever")
        try:
            return self._dispatcher.latest or self._dispatcher.variant_for(self._example())
        except FailedInTrace as failure:
            raise failure.__cause__ or failure from None

    def _batch_for(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
        """None for a first call: the function's, or the first with some module or optimizer."""
        if self._last_batch is None:
            return None
        self._follow_logs(given := [*args, *kwargs.values()])
        values = [self._objects.get(id(x), x) for x in given]
        if any(isinstance(x, _OWNERS) for x in values):
            return None
        if kwargs:
            names = _written_steps.Keywords(kwargs)
            values.append(self._keywords.setdefault(names, _batch.ByIdentity(names)))
        return tuple(values)

    def _follow_logs(self, given: list[Any]) -> None:
        """A list that comes twice in a log's place, as a new epoch's does, is the log from then."""
        for position, last in self._logs.items():
            now = given[position] if position < len(given) else None
            if now is last and id(now) not in self._objects:
                self._objects[id(now)] = _batch.ByIdentity(now)
            elif now is not last and isinstance(now, list):
                self._objects.pop(id(last), None)
                self._logs[position] = now

    def _call_first(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """It runs in PyTorch, so that what is made lazily is there for the trace."""
        values = [*args, *kwargs.values()]
        sizes = [len(x) if isinstance(x, (list, dict)) else None for x in values]
        with PlainRun(self._closures) as run:
            result = self.plain(*args, **kwargs)
        trained = {
            id(p) for each in run.optimizers for group in each.param_groups for p in group["params"]
        }
        for position, (value, size) in enumerate(zip(values, sizes, strict=True)):
            if has_grown := size is not None and isinstance(value, list) and len(value) > size:
                self._logs[position] = value
            if has_grown or isinstance(value, _OWNERS) or id(value) in trained:
                self._objects[id(value)] = _batch.ByIdentity(value)
        self.expect_variables(learning_rates(run.optimizers))
        for optimizer in run.optimizers:
            move_counts_to_device(optimizer)
        self._last_batch = ()
        self._last_batch = self._batch_for(args, kwargs)
        self._is_compiled = not run.has_searched
        self._takes_only_data = not (self._objects or self._logs)
        return result

    def _give_up(self, cause: str) -> None:
        code = getattr(inspect.unwrap(self.plain), "__code__", None)
        line = (code.co_filename, code.co_firstlineno) if code else None
        what = f"'{self._name()}' would be traced again and again, because {cause}"
        # Ranks could not agree on the call from which to communicate in PyTorch's way.
        if self._strict or self._whole.ranks:
            raise refusal(what, line) from None
        self._is_compiled, self._last_batch = False, ()
        self._closures = Closures(_quietly_compiled)
        message = f"{line[0]}:{line[1]}: {what}" if line else what
        if not self._is_quiet:
            warnings.warn(
                f"{message}. It runs in PyTorch from now on", RecompileWarning, stacklevel=3
            )


def _quietly_compiled(closure: Callable[..., Any]) -> CompiledFunction:
    compiled = CompiledFunction(closure, strict=False)
    compiled._is_quiet = True
    return compiled


@overload
def compile(function: Callable[..., Any], strict: bool = False) -> CompiledFunction: ...


@overload
def compile(*, strict: bool = False) -> Callable[[Callable[..., Any]], CompiledFunction]: ...


def compile(function: Callable[..., Any] | None = None, strict: bool = False) -> Any:
    """Compiles a whole training step: forward, backward, optimizers and all else that it does.

    The result takes the same arguments, and has the same results and effects. Its first call runs
    in PyTorch. It is also a decorator, with or without `strict`.

    Args:
        strict: A step that would be traced for ever raises TraceError. By default it runs in
            PyTorch, after one warning.
    """
    if function is None:
        return functools.partial(compile, strict=strict)
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"argand.torch.compile takes a function, but got {function!r}")
    return CompiledFunction(function, strict)
