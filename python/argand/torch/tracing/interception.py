"""What must be caught above the dispatcher, which either never sees it or sees it too late."""

from typing import Any

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode

from .backward import Backward
from .configuration import HOOK, HOOK_IN_BODY
from .control import indexing
from .control.policy import BODY, WRITES_IN_BODY
from .derivatives import Derivatives
from .outer_variables import OuterVariables
from .problems import WHOLE_STEP, Problems, TraceError
from .recorder import Recorder
from .recovery import Recovery, Unknown
from .replacements import replacement_of
from .tensors import NO_MEMORY, StandIn, is_computed, subclass_refusal, tensors_in
from .threads import replaced, suspended
from .values import Values
from .virtual.routing import Router

_Tensor: Any = torch.Tensor
_BACKWARD = f"`backward()` belongs to the step: use torch.autograd.grad, or {WHOLE_STEP}"
NO_RETAINED_GRAD = "a tensor from outside would get no `.grad` here: use torch.autograd.grad"
_READS_MEMORY = (
    "calls a function that reads a tensor's memory, as SobolEngine does: call it between steps, "
    "and pass its value"
)
_BACKWARDS = {_Tensor.backward, torch.autograd.backward}
_REGISTER_HOOK = {_Tensor.register_hook, _Tensor.register_post_accumulate_grad_hook}
_GET_GRAD = {_Tensor.grad.__get__, _Tensor._grad.__get__}
_SET_GRAD = {_Tensor.grad.__set__, _Tensor._grad.__set__, _Tensor.grad.__delete__}
_SET_DATA = _Tensor.data.__set__
_REFUSED_IN_A_LOSS = {
    **dict.fromkeys(_BACKWARDS, _BACKWARD),
    **dict.fromkeys(_REGISTER_HOOK, HOOK),
    _SET_DATA: f"assigning to `.data` is not supported: use `.data.copy_()`, or {WHOLE_STEP}",
}
_REFUSED_IN_A_BODY = {
    **dict.fromkeys(_BACKWARDS, f"{BODY} calls `backward()`: use torch.autograd.grad"),
    **dict.fromkeys((*_REGISTER_HOOK, _Tensor.retain_grad), HOOK_IN_BODY),
    **dict.fromkeys(
        (*_SET_GRAD, _SET_DATA), f"{BODY} assigns `.grad` or `.data`: return the value"
    ),
}
_BY_COUNTER: dict[Any, Any] = {
    _Tensor.__getitem__: indexing.get_item,
    _Tensor.__setitem__: indexing.set_item,
}
_TESTS = {_Tensor.__bool__, _Tensor.is_nonzero, torch.is_nonzero}
_EXPORTS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__, _Tensor.__repr__, _Tensor.__format__}
_DETACH = {_Tensor.detach_, torch.detach_}
_SET_REQUIRES_GRAD = {_Tensor.requires_grad_, _Tensor.requires_grad.__set__, *_DETACH}
_NEED_MEMORY = {_Tensor.apply_, _Tensor.map_, _Tensor.map2_, _Tensor.share_memory_}
_NEED_MEMORY |= {_Tensor.__dlpack__, _Tensor.__reduce_ex__}
_SHOW_STRIDES = {_Tensor.stride, _Tensor.is_contiguous, _Tensor.is_conj, _Tensor.is_neg}
_SHOW_STRIDES |= {_Tensor.dim_order, _Tensor.is_set_to, _Tensor._is_view, _Tensor._base.__get__}
_DATA = _Tensor.data.__get__


class Interceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(
        self, values: Values, recorder: Recorder, problems: Problems, backward: Backward | None
    ) -> None:
        self._values, self._problems, self._backward = values, problems, backward
        self._guesses, self._checkpoints = recorder.guesses, recorder.checkpoints
        self._kernels = recorder.kernels
        self.recovery = Recovery(problems, values)
        # How many calls are under way. Only the outermost is the user's.
        self._depth = 0
        self.derivatives = Derivatives(values, recorder.functions, backward)
        self.variables = OuterVariables(values)
        # What each backward pass so far has started from.
        self._roots: list[torch.Tensor] = []
        self.router = Router(values, problems, recorder.are_fixed)
        # The tensors from outside that PyTorch was handed, if only to ask for a shape, by id.
        self.inspected: dict[int, torch.Tensor] = {}
        # Those whose `requires_grad` the code has set, with its first value.
        self.flags: dict[int, tuple[torch.Tensor, bool]] = {}
        # Those that the code has treated as only a leaf may be, or to no effect only for a leaf.
        self.taken_for_leaves: list[torch.Tensor] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if Unknown in types and (args := self.recovery.operands_for(function, args)) is None:
            return self.recovery.unknown
        self._depth += 1
        try:
            return self._intercept(function, args, kwargs or {})
        except RuntimeError as error:
            if self._depth > 1:
                raise
            if "its data is not allocated yet" in str(error):
                return self.recovery.result_after(self._problems.error(_READS_MEMORY))
            if not isinstance(error, TraceError):
                raise
            return self.recovery.result_after(error)
        finally:
            self._depth -= 1

    def _intercept(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        for tensor in (tensors := tensors_in((args, kwargs))):
            if not (is_computed(tensor) or id(tensor) in self.inspected):
                self._inspect(tensor)
        if rewritten := self.router.rewritten(function, args, kwargs, tensors):
            with self:
                return rewritten()
        if self._values.is_in_body:
            self._check_in_body(function, args, kwargs)
            if function in _BY_COUNTER and indexing.has_counter(args[1]):
                return _BY_COUNTER[function](*args)
        if self._backward is None:
            if function in _REFUSED_IN_A_LOSS:
                return self._problems.add(_REFUSED_IN_A_LOSS[function])
        elif function in _BACKWARDS or function is torch.autograd.grad:
            return self._go_backward(self._backward, function, args, kwargs)
        elif function == _SET_DATA:
            return self._set_data(*args)
        else:
            self._note_autograd(self._backward, function, args)
        if function in _EXPORTS:
            return self._export(function, args, kwargs)
        if function in _TESTS and args[0].numel() == 1:
            return function(args[0].bool())
        if function in _NEED_MEMORY:
            raise self._problems.error(f"{function.__name__} is not supported: {NO_MEMORY}")
        if function in _SET_REQUIRES_GRAD and not is_functorch_wrapped_tensor(args[0]):
            return self._set_requires_grad(function, args, kwargs)
        if function is _Tensor.retain_grad and not is_computed(args[0]):
            if not args[0].is_leaf:
                raise self._problems.error(NO_RETAINED_GRAD)
            self.taken_for_leaves.append(args[0])
        if function is _Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        if function is torch.autograd.grad:
            return self._gradients(args, kwargs)
        if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            with self._kernels.noting_autocast(function):
                return replacement_of(function)(*args, **kwargs)
        self._values.sees_strides |= function in _SHOW_STRIDES
        self._values.sees_offsets |= function is _Tensor.storage_offset
        result = replacement_of(function)(*args, **kwargs)
        if function == _DATA and not is_functorch_wrapped_tensor(result):
            self._values.alias_of(result).memory.is_exposed = True
        return result

    def check_detached(self) -> None:
        """At the end. A call repeats a change of the flag, but no history that follows from it."""
        for tensor in self.taken_for_leaves:
            memory = self._values.memory_if_met(tensor)
            if (
                memory
                and memory.has_recorded_write
                and not (tensor.is_leaf and tensor.requires_grad)
            ):
                what = (
                    "writes to a tensor that it freezes or detaches in place: write under no_grad"
                )
                self._problems.add(what, memory.line)

    def _check_in_body(self, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if function in _REFUSED_IN_A_BODY:
            raise self._problems.error(_REFUSED_IN_A_BODY[function])
        if function in _SET_REQUIRES_GRAD and not is_functorch_wrapped_tensor(args[0]):
            is_set = function not in _DETACH and all((*args[1:], *kwargs.values()))
            if self._values.is_given(args[0]) and not (is_set and args[0].requires_grad):
                raise self._problems.error(WRITES_IN_BODY)
        if function is torch.autograd.grad:
            inputs = [x for x in tensors_in(args[1]) if not is_functorch_wrapped_tensor(x)]
            if any(map(self._values.is_borrowed, inputs)):
                raise self._problems.error(
                    f"{BODY} takes a gradient by a tensor from around it: pass that as an argument"
                )

    def _export(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        elements = self._guesses.elements_of(args[0])
        with suspended():
            result = function(elements, *args[1:], **kwargs)
        if hasattr(result, "setflags"):
            result.setflags(write=False)  # A write would not reach the tensor.
        return result

    def _go_backward(self, backward: Backward, function: Any, args: Any, kwargs: Any) -> Any:
        """The engine runs the user's hooks and functions, which need this mode again."""
        original = vars(torch.autograd)["_engine_run_backward"]

        def run(*given: Any, **named: Any) -> Any:
            def engine() -> Any:
                return original(*given, **named)

            with replaced(torch.autograd, "_engine_run_backward", original), self:
                if not named.get("accumulate_grad"):
                    return engine()
                self._roots += tensors_in(given[0])
                self.variables.note(tensors_in(given[0]), tensors_in(given[-1]))
                return backward.run(engine, *given)

        with replaced(torch.autograd, "_engine_run_backward", run):
            if function is torch.autograd.grad:
                return self._gradients(args, kwargs)
            return function(*args, **kwargs)

    def _gradients(self, args: Any, kwargs: dict[str, Any]) -> Any:
        self._checkpoints.note_inner_gradient()
        self.variables.note(tensors_in(args[0]), tensors_in(args[1]))
        results = torch.autograd.grad(*args, **kwargs)
        self.derivatives.note_gradients(args, kwargs, results)
        return results

    def _note_autograd(self, backward: Backward, function: Any, args: Any) -> None:
        if function in _GET_GRAD:
            backward.require_grad_of(args[0])
            backward.grads.note_read(args[0])
            if isinstance(args[0], StandIn):
                self.variables.note(self._roots, args[:1])
        elif function in _SET_GRAD:
            backward.grads.note_write(args[0])
        elif function in _REGISTER_HOOK and not is_computed(args[0]):
            raise self._problems.error("adds a hook to a tensor from outside: do so between calls")
        elif function in _REGISTER_HOOK or function is _Tensor.retain_grad:
            backward.needs_engine = True

    def _set_data(self, tensor: torch.Tensor, other: torch.Tensor) -> None:
        forms = [
            (x.shape, x.dtype, x.device, x.is_contiguous() or x.stride()) for x in (tensor, other)
        ]
        if forms[0] != forms[1] or type(tensor) is StandIn or tensor._is_view():
            raise self._problems.error(
                "assigns the `.data` of an argument or a view, or gives it another shape, dtype "
                "or layout: use `.data.copy_()`"
            )
        with torch._C.DisableTorchFunction():
            self._values.rebind(tensor, other)
        if self._guesses.shadows is not None:
            self._guesses.shadows.note(torch.ops.aten.alias.default, (other,), {}, tensor, False)

    def _inspect(self, tensor: torch.Tensor) -> None:
        if is_functorch_wrapped_tensor(tensor):
            return
        self.inspected[id(tensor)] = tensor
        if refusal := subclass_refusal(type(tensor)):
            raise self._problems.error(refusal)

    def _set_requires_grad(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tensor, was_required = args[0], args[0].requires_grad
        own_flag = was_required and not self._values.has_gained_history(tensor)
        result = function(*args, **kwargs)
        if tensor.requires_grad != was_required and not is_computed(tensor):
            self.flags.setdefault(id(tensor), (tensor, own_flag))
            is_met = self._values.memory_if_met(tensor) is not None
            self._values.has_hidden_changes |= is_met and type(tensor) is not StandIn
        if was_required and not (tensor.requires_grad or is_computed(tensor)):
            self.taken_for_leaves.append(tensor)
        if function in _DETACH or tensor.requires_grad != was_required:
            with torch._C.DisableTorchFunction():
                self._values.make_leaf(tensor)
        return result
