"""What must be caught above the dispatcher, which either never sees it or sees it too late."""

from contextlib import ExitStack
from typing import Any

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode

from .configuration import HOOK
from .constants import Constants
from .libraries import avoid_libraries
from .problems import Problems
from .recorder import READS_VALUE
from .replacements import REPLACED
from .tensors import TracedTensor, tensors_in

_Tensor: Any = torch.Tensor
_BACKWARD = "`backward()` belongs to the step: within the loss, use torch.autograd.grad"
_REFUSED = {
    _Tensor.backward: _BACKWARD,
    torch.autograd.backward: _BACKWARD,
    _Tensor.register_hook: HOOK,
    _Tensor.register_post_accumulate_grad_hook: HOOK,
    _Tensor.data.__set__: "assigning to `.data` is not supported: use `.data.copy_()`",
}
_EXPORTS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__}
_SETS_REQUIRES_GRAD = {_Tensor.requires_grad_, _Tensor.requires_grad.__set__}


class Interceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(
        self,
        constants: Constants,
        problems: Problems,
        undo: ExitStack,
        inspected: dict[int, torch.Tensor],
    ) -> None:
        self._constants, self._problems, self._undo = constants, problems, undo
        self._inspected = inspected

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # The traced code may have turned one on again, as `cudnn.flags` and `sdpa_kernel` do.
        avoid_libraries()
        for tensor in tensors_in((args, kwargs)):
            if not (isinstance(tensor, TracedTensor) or is_functorch_wrapped_tensor(tensor)):
                self._inspected[id(tensor)] = tensor
        if function in _REFUSED:
            return self._problems.add(_REFUSED[function])
        if function in _EXPORTS:
            known = self._constants.apply(lambda t: function(t, *args[1:], **kwargs), args[0])
            if known is None:
                self._problems.add(READS_VALUE)
                raise self._problems.error()
            return known
        if function in _SETS_REQUIRES_GRAD and not isinstance(args[0], TracedTensor):
            self._undo.callback(setattr, args[0], "requires_grad", args[0].requires_grad)
        return REPLACED.get(function, function)(*args, **kwargs)
