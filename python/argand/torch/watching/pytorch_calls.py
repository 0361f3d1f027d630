"""Calls into PyTorch that the tracer below would not see, or would see too late."""

import functools
import inspect
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch

from argand import _runtime
from argand.torch import _live
from argand.torch._live import Live
from argand.torch.tracing import Trace
from argand.torch.tracing.problems import user_line
from argand.torch.tracing.replacements import fused, lists
from argand.torch.tracing.tensors import DTYPES, NO_MEMORY, tensors_in
from argand.torch.tracing.threads import suspended

from . import scalars
from .draws import Draws
from .indexing import Indexing
from .invoking import UNCHANGED, invoke, map_nested
from .kinds import Code, code_in, is_a, is_within, package_of
from .ledger import Ledger
from .objects import Depth, Objects
from .readings import READING_METHODS, Readings
from .scripts import Scripts, is_script

Function = Callable[..., Any]

# The position of the nested lists that these read, with no operation for any tensor inside.
_CONSTRUCTORS = {"tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1, "new": 1}
_GRIDS = (torch.linspace, torch.logspace, torch.fft.fftfreq, torch.fft.rfftfreq)
# These give their arguments to the user's own functions.
_PASS_ON = (
    *("torch.autograd.function.", "torch._functorch.", "torch.utils.", "torch._compile."),
    *("torch._dynamo.eval_frame.", "torch.amp.autocast_mode."),
)

_DRAWS = "the generator's state is not followed: seed it, or fork it, around the call of the step"
_READS_FILE = "a file is not read again on each call: pass its contents in the batch"
_SAVES = "a compiled step writes no file: return the values, and save them after the call"
_REFUSED: dict[Any, str] = {
    **dict.fromkeys((torch.manual_seed, torch.seed, torch.random.fork_rng), _DRAWS),
    **dict.fromkeys((torch.get_rng_state, torch.set_rng_state, torch.initial_seed), _DRAWS),
    **dict.fromkeys((torch.cuda.manual_seed, torch.cuda.manual_seed_all, torch.cuda.seed), _DRAWS),
    **dict.fromkeys((torch.cuda.get_rng_state, torch.cuda.set_rng_state), _DRAWS),
    **dict.fromkeys((torch.from_dlpack, torch.to_dlpack, torch.frombuffer), NO_MEMORY),
    **dict.fromkeys(
        (torch.Tensor.untyped_storage, torch.Tensor.storage, torch.Tensor.data_ptr), NO_MEMORY
    ),
    **dict.fromkeys((torch.from_file, torch._C.PyTorchFileReader), _READS_FILE),
    torch._C.PyTorchFileWriter: _SAVES,
}
# By their names in any of PyTorch's modules. Its C code opens the file, unseen.
_WITH_FILES = {"load": _READS_FILE, "save": _SAVES}
# Importing PyTorch's compiler wraps some of them.
_REFUSED = {inspect.unwrap(function): reason for function, reason in _REFUSED.items()}
_WITH_RULES = {*_REFUSED, torch.Tensor._make_subclass, torch.Tensor.as_subclass}
_WITH_RULES |= {getattr(torch.Tensor, name) for name in READING_METHODS}
_METHODS_WITH_RULES = {"as_subclass", "untyped_storage", "data_ptr", *READING_METHODS}
_DTYPE_NAMES = {str(dtype).removeprefix("torch.") for dtype in DTYPES} - {"bfloat16"}
_CHANGES_SETTING = (
    "changes a setting of PyTorch's with {}, which a compiled step would not repeat: "
    "change it between calls"
)
_TEMPORARY_SETTINGS = {
    "set_default_dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "set_num_threads": (torch.get_num_threads, torch.set_num_threads),
}
_GETTERS = ("get_", "is_", "are_")
# The trace itself decides these.
_NOT_SETTINGS = {
    "get_default_dtype",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "_get_tracing_state",
    "_is_tracing",
}


def _reason_against(function: Any) -> str | None:
    module = getattr(function, "__module__", None)
    if module == "torch.cuda.memory" and function is not torch.cuda.empty_cache:
        return "the step's own use of memory comes later: call it between steps"
    if package_of(module) == "torch" and getattr(function, "__name__", "") in _WITH_FILES:
        return _WITH_FILES[function.__name__]
    return _REFUSED.get(inspect.unwrap(function) if hasattr(function, "__globals__") else function)


def _is_dynamic(value: Any) -> bool:
    if is_a(value, (tuple, list)):
        return any(map(_is_dynamic, value))
    return is_a(value, (Live, torch.Tensor))


def _blank(value: Any) -> Any:
    """Nested lists of the same shape and types, with zeros for what is not known yet."""
    if is_a(value, (tuple, list)):
        return [_blank(x) for x in value]
    if is_a(value, torch.Tensor):
        return torch.zeros(value.shape, dtype=value.dtype, device="cpu")
    return value.__class__(0) if type(value) is Live and _live.is_number(value) else value


def _assemble(value: Any, like: torch.Tensor) -> torch.Tensor:
    value = _live.as_tensor(value, [like])
    if is_a(value, torch.Tensor):
        return value.detach().to(like, copy=True).reshape(())
    if _is_dynamic(value):
        return torch.stack([_assemble(x, like) for x in value])
    return torch.tensor(value, dtype=like.dtype, device=like.device)


class PyTorchCalls:
    def __init__(
        self,
        ledger: Ledger,
        objects: Objects,
        trace: Trace,
        readings: Readings,
        draws: Draws,
        indexing: Indexing,
    ) -> None:
        self._ledger, self._objects, self._trace = ledger, objects, trace
        self._readings, self._draws, self._indexing = readings, draws, indexing
        # Those that the code has set, each with its first value and the line.
        self._settings: dict[str, tuple[Any, tuple[str, int]]] = {}
        self.scripts = Scripts(ledger, objects)
        self._shared: dict[int, torch.Tensor] = {}
        # The ids of those tensors, which lie in an array's memory.
        self.shared_tensors: set[int] = set()

    def has_rule(self, function: Any) -> bool:
        if is_script(function):
            return True
        if is_a(function, type):
            is_tensor = type(function).__name__ == "tensortype" or function is torch.Tensor
            return is_tensor or (
                type(function).__name__ == "pybind11_type" and function in _REFUSED
            )
        if is_a(function, types.FunctionType):
            return _reason_against(function) is not None
        kinds = types.BuiltinFunctionType, types.MethodDescriptorType
        return is_a(function, kinds) and function in _WITH_RULES

    def is_operation(self, function: Any, operands: Sequence[Any]) -> bool:
        """Whether the tracer sees all that the call does with these tensors and constants."""
        if is_a(function, types.FunctionType):
            return package_of(function.__globals__.get("__name__")) in ("torch", "argand")
        if function is torch._C._is_tracing:
            return True  # Every module asks, on every call.
        if lists.is_foreach(function) or (scalars.is_scaled(function) and len(operands) > 2):
            return False
        owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
        is_method = owner is torch._C.TensorBase
        is_bound = is_a(owner, torch.Tensor) and function.__name__ not in _METHODS_WITH_RULES
        has_tensor = any(is_a(x, torch.Tensor) for x in operands)
        is_native = is_a(function, types.BuiltinFunctionType) and has_tensor
        return is_method or is_bound or (is_native and package_of(function.__module__) == "torch")

    def call(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if is_script(function):
            return self.scripts.call(function, args, kwargs)
        owner = getattr(function, "__self__", None)
        if is_a(owner, torch.Tensor):
            function, args = getattr(torch.Tensor, name), (owner, *args)
        if (setting := name.lstrip("_")) in _TEMPORARY_SETTINGS:
            self._settings.setdefault(setting, (_TEMPORARY_SETTINGS[setting][0](), user_line()))
        if self.has_rule(function) and (reason := _reason_against(function)):
            raise self._objects.refuse(f"calls {name}, but {reason}")
        if name in ("_make_subclass", "as_subclass"):
            return self._as_subclass(name, *args, **kwargs)
        if name in READING_METHODS and args and is_a(args[0], torch.Tensor):
            return self._readings.read(name, *args, **kwargs)
        if kwargs.get("generator") is not None and not is_a(function, types.FunctionType):
            return self._draws.tensor(function, name, args, kwargs)
        if name == "from_numpy" or name in _CONSTRUCTORS or self.has_rule(function):
            return self._construct(function, name, args, kwargs)
        self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS, is_trusted=True)
        if not (is_a(function, (types.FunctionType, type)) or tensors_in((args, kwargs))):
            self._note_setting(function, name, args, kwargs)
        if (found := self._with_live_places(function, args, kwargs)) is not UNCHANGED:
            return found
        if lists.is_foreach(function):
            return lists.for_each(function, args, kwargs, self.call)
        if name.startswith("_fused_") and function in fused.FUSED:
            wide = [torch.empty((), dtype=torch.float64, device="cpu")]
            kwargs = {key: _live.as_tensor(value, wide) for key, value in kwargs.items()}
        given, (function, args, kwargs) = (
            function,
            scalars.with_tensors(function, name, args, kwargs),
        )
        if function is not given:
            return function(*args, **kwargs)
        module = getattr(function, "__globals__", {}).get("__name__", "")
        passes_on = is_within(module, _PASS_ON) and code_in(module) is Code.TRUSTED
        if not (passes_on or is_a(owner, torch.autograd.function.FunctionMeta)):
            args, kwargs = map_nested(_live.pin, (args, kwargs))
        return invoke(function, args, kwargs)

    def restore_settings(self) -> None:
        """At the end. The code may change some for a while, as a framework does around a step."""
        for name, (before, line) in self._settings.items():
            get, put = _TEMPORARY_SETTINGS[name]
            if get() != before:
                put(before)
                self._trace.problems.add(_CHANGES_SETTING.format(name), line)

    def _with_live_places(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is torch.roll or function is torch.Tensor.roll:
            return self._indexing.roll(*args, **kwargs)
        is_grid = any(function is each for each in _GRIDS)
        return self._indexing.grid(function, args, kwargs) if is_grid else UNCHANGED

    def _note_setting(self, function: Any, name: str, args: Any, kwargs: Any) -> None:
        if name.lstrip("_").startswith("set_") and name.lstrip("_") not in _TEMPORARY_SETTINGS:
            raise self._objects.refuse(_CHANGES_SETTING.format(name))
        if name.lstrip("_").startswith(_GETTERS) and name not in _NOT_SETTINGS and not kwargs:
            read = functools.partial(function, *args)
            if _runtime.is_same(read(), read()):
                self._ledger.read_result(read, function, args, f"torch.{name}()")

    def _construct(self, function: Function, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        position = _CONSTRUCTORS.get(name, 0)
        if len(args) == position and (key := next((k for k in ("data", "obj") if k in kwargs), "")):
            args = (*args, kwargs.pop(key))
        data = args[position] if len(args) > position else None
        if (shared := self._tensor_over(data)) is not None:
            if name not in ("from_numpy", *_CONSTRUCTORS):
                like = function([])
                return shared.to(like.device, like.dtype, copy=shared.dtype != like.dtype).detach()
            if name == "from_numpy":
                return shared.detach()
            if name in ("as_tensor", "asarray"):
                return function(shared.detach(), *args[1:], **kwargs)
            kwargs.setdefault("dtype", args[0].dtype if position else shared.dtype)
            device = kwargs.get("device") or (args[0].device if position else None)
            copy = shared.to(device, kwargs["dtype"], copy=True)
            return copy.requires_grad_(kwargs.get("requires_grad", False))
        self._objects.use((args, kwargs), Depth.NESTED_ELEMENTS)
        takes_sizes = name == "new" or name not in _CONSTRUCTORS
        if type(data) is Live and (takes_sizes or not _live.is_number(data)):
            data = _live.pin(data)
        if is_a(data, torch.Tensor) or not _is_dynamic(data):
            result = invoke(function, *map_nested(_live.pin, (args, kwargs)))
            may_share = name not in ("tensor", "new_tensor") and not kwargs.get("copy")
            is_alike = type(data) is numpy.ndarray and str(result.dtype) == f"torch.{data.dtype}"
            if may_share and is_alike and result.is_cpu:
                self._objects.copies.add(result, data)
            return result
        # PyTorch's own checks the shape, and chooses the dtype.
        flag = kwargs.pop("requires_grad", False)
        with suspended():
            blank = _blank(data)
        like = function(*args[:position], blank, *args[position + 1 :], **kwargs)
        return _assemble(data, like).requires_grad_(flag)

    def _tensor_over(self, array: Any) -> torch.Tensor | None:
        """The step reads the array where it lies, so new contents need no new trace."""
        if _live.is_array(array) and array.dtype.name in _DTYPE_NAMES:
            batch, source = self._objects.batch, _live.position_of(array)
            batch.tape.protect(batch.tape.values[source], _live.label_of(array))
            with suspended():
                position = batch.tape.step(_from_numpy, [source])
            return batch.input_at(position, _live.label_of(array))
        if not (_is_shareable(array) and self._ledger.is_outer(array)):
            return None
        label = self._ledger.label_of(array)
        self._ledger.read_result(functools.partial(_place_of, array), array, "place", label)
        if id(array) not in self._shared:
            with suspended():
                self._shared[id(array)] = torch.from_numpy(array)
            self._ledger.mark(self._shared[id(array)], label)
            self.shared_tensors.add(id(self._shared[id(array)]))
        return self._shared[id(array)]

    def _as_subclass(self, name: str, first: Any, second: Any, *flags: bool, **named: Any) -> Any:
        cls, tensor = (first, second) if name == "_make_subclass" else (second, first)
        if cls not in (torch.Tensor, torch.nn.Parameter):
            raise self._objects.refuse(
                f"makes a {cls.__name__}, but subclasses of Tensor are not followed: "
                "use a plain tensor"
            )
        if name == "as_subclass":
            result = tensor.view_as(tensor)
        else:
            result = tensor.detach().requires_grad_(any((*flags[:1], named.get("require_grad"))))
        if cls is torch.nn.Parameter:
            result._is_param = True
        return result


def _is_shareable(value: Any) -> bool:
    if (type(value).__module__, type(value).__name__) != ("numpy", "ndarray"):
        return False
    is_plain = value.dtype.isnative and value.dtype.name in _DTYPE_NAMES and value.flags.writeable
    return bool(is_plain and value.size and min(value.strides, default=0) >= 0)


def _from_numpy(array: Any) -> torch.Tensor:
    """Nothing writes to it."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def _place_of(array: Any) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype.str
