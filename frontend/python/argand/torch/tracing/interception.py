"""What must be caught above the dispatcher, which either never sees it or sees it too late."""

from typing import Any

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode

from .configuration import HOOK
from .problems import Problems
from .recorder import READS_VALUE, Recorder
from .replacements import REPLACED
from .tensors import NO_MEMORY, is_computed, subclass_refusal, tensors_in
from .values import Values

_Tensor: Any = torch.Tensor
_BACKWARD = "`backward()` belongs to the step: within the loss, use torch.autograd.grad"
NO_RETAINED_GRAD = "a tensor from outside would get no `.grad` here: use torch.autograd.grad"
_REFUSED = {
    _Tensor.backward: _BACKWARD,
    torch.autograd.backward: _BACKWARD,
    _Tensor.register_hook: HOOK,
    _Tensor.register_post_accumulate_grad_hook: HOOK,
    _Tensor.data.__set__: "assigning to `.data` is not supported: use `.data.copy_()`",
}
_EXPORTS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__, _Tensor.__repr__, _Tensor.__format__}
_SET_REQUIRES_GRAD = {_Tensor.requires_grad_, _Tensor.requires_grad.__set__}
_SET_REQUIRES_GRAD |= {_Tensor.detach_, torch.detach_}
_NEED_MEMORY = {_Tensor.apply_, _Tensor.map_, _Tensor.map2_, _Tensor.share_memory_}
_NEED_MEMORY |= {_Tensor.__dlpack__, _Tensor.__reduce_ex__}
_SHOW_STRIDES = {_Tensor.stride, _Tensor.is_contiguous, _Tensor.is_conj, _Tensor.is_neg}
_SHOW_STRIDES |= {_Tensor.dim_order, _Tensor.is_set_to, _Tensor._is_view, _Tensor._base.__get__}
_DATA = _Tensor.data.__get__


class Interceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, values: Values, recorder: Recorder, problems: Problems) -> None:
        self._values, self._problems = values, problems
        self._constants, self._checkpoints = recorder.constants, recorder.checkpoints
        # The tensors from outside that PyTorch was handed, if only to ask for a shape, by id.
        self.inspected: dict[int, torch.Tensor] = {}
        # Those whose `requires_grad` the code has set, with its first value.
        self.flags: dict[int, tuple[torch.Tensor, bool]] = {}
        # Those that the code has treated as only a leaf may be, or to no effect only for a leaf.
        self.taken_for_leaves: list[torch.Tensor] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        for tensor in tensors_in((args, kwargs)):
            if not (is_computed(tensor) or id(tensor) in self.inspected):
                self._inspect(tensor)
        if function in _REFUSED:
            return self._problems.add(_REFUSED[function])
        if function in _EXPORTS:
            known = self._constants.apply(lambda t: function(t, *args[1:], **kwargs), args[0])
            if known is None:
                raise self._problems.error(READS_VALUE)
            return known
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
            self._checkpoints.note_inner_gradient()
        self._values.sees_strides |= function in _SHOW_STRIDES
        self._values.sees_offsets |= function is _Tensor.storage_offset
        result = REPLACED.get(function, function)(*args, **kwargs)
        if function == _DATA and not is_functorch_wrapped_tensor(result):
            self._values.alias_of(result).memory.is_exposed = True
        return result

    def check_detached(self) -> None:
        """At the end. A call repeats a change of the flag, but no history that follows from it."""
        for tensor in self.taken_for_leaves:
            memory = self._values.memory_if_met(tensor)
            if memory and memory.writes and not (tensor.is_leaf and tensor.requires_grad):
                what = "writes to a tensor from outside that it has detached in place: use no_grad"
                self._problems.add(what, memory.line)

    def _inspect(self, tensor: torch.Tensor) -> None:
        if is_functorch_wrapped_tensor(tensor):
            return
        self.inspected[id(tensor)] = tensor
        if refusal := subclass_refusal(type(tensor)):
            raise self._problems.error(refusal)

    def _set_requires_grad(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tensor, was_required = args[0], args[0].requires_grad
        result = function(*args, **kwargs)
        if tensor.requires_grad != was_required and not is_computed(tensor):
            self.flags.setdefault(id(tensor), (tensor, was_required))
        if was_required and not (tensor.requires_grad or is_computed(tensor)):
            self.taken_for_leaves.append(tensor)
        if function in (_Tensor.detach_, torch.detach_) or tensor.requires_grad != was_required:
            with torch._C.DisableTorchFunction():
                self._values.make_leaf(tensor)
        return result
