"""What must be caught above the dispatcher, which either never sees it or sees it too late."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd.function import _HookMixin
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.nn.modules import transformer
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

from argand import _graph as g

from .constants import Constants
from .libraries import avoid_libraries, avoid_libraries_until
from .node_hooks import probe
from .problems import Problems
from .recorder import READS_VALUE
from .tensors import TracedTensor, tensors_in

_Tensor: Any = torch.Tensor
_BACKWARD = "`backward()` belongs to the step: within the loss, use torch.autograd.grad"
_HOOK = "a gradient hook would not run: use an autograd.Function"
_SAVED_HOOK = "hooks on saved tensors would not run"
_REFUSED = {
    _Tensor.backward: _BACKWARD,
    torch.autograd.backward: _BACKWARD,
    _Tensor.register_hook: _HOOK,
    _Tensor.register_post_accumulate_grad_hook: _HOOK,
    _Tensor.data.__set__: "assigning to `.data` is not supported: use `.data.copy_()`",
}
_EXPORTS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__}
_SETS_REQUIRES_GRAD = {_Tensor.requires_grad_, _Tensor.requires_grad.__set__}


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """PyTorch's own formula scales twice, and guards every row against being masked entirely."""
    if enable_gqa:
        key, value = (t.repeat_interleave(query.size(-3) // t.size(-3), -3) for t in (key, value))
    scores = query @ key.mT
    dtype = scores.dtype
    scores = scores.to(torch.promote_types(dtype, torch.float32))
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(rows[:, None] < columns, -math.inf)
    if attn_mask is None:
        weights = scores.softmax(-1)
    elif attn_mask.dtype == torch.bool:
        weights = torch._safe_softmax(scores.masked_fill(~attn_mask, -math.inf), -1)
    else:
        weights = torch._safe_softmax(scores + attn_mask, -1)
    return F.dropout(weights, dropout_p).to(dtype) @ value


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """PyTorch's own reads the labels to check them. Here the indexing does, in the step."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    classes = torch.arange(count, device=tensor.device)
    checked = classes.index_select(0, tensor.flatten()).view(*tensor.shape, 1)
    return (checked == classes).long()


_REPLACED: dict[Any, Callable[..., torch.Tensor]] = {
    F.scaled_dot_product_attention: _attention,
    F.one_hot: _one_hot,
}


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
        return _REPLACED.get(function, function)(*args, **kwargs)


@contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def _is_declared_causal(mask: Any, is_causal: bool | None = None, size: int | None = None) -> bool:
    """PyTorch's own reads the mask, in the hope of a faster kernel. Applying it is as right."""
    return is_causal is True


def _announce_compiling(undo: ExitStack) -> None:
    """Libraries ask torch.compiler.is_compiling() before a shortcut that reads tensors' values."""
    original, threads = torch.compiler.is_compiling, {threading.get_ident()}

    def is_compiling() -> bool:
        # To PyTorch's own code, a yes would mean Dynamo.
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return (threading.get_ident() in threads and package != "torch") or bool(original())

    undo.enter_context(_replaced(torch.compiler, "is_compiling", is_compiling))
    # A module that is first imported during the trace may keep the function.
    undo.callback(threads.clear)


def configure_pytorch(undo: ExitStack, program: g.Program, problems: Problems) -> None:
    """Until `undo` closes, PyTorch spells operations out and does not pick a library's kernel."""
    _announce_compiling(undo)
    avoid_libraries_until(undo)
    undo.enter_context(torch.autograd.set_multithreading_enabled(False))
    # The cache holds converted weights: real ones now, and traced ones afterwards.
    torch.clear_autocast_cache()
    undo.callback(torch.clear_autocast_cache)

    # A checkpoint runs once, and only marks its operations. The compiler repeats them.
    starts: list[g.Tensor] = []

    def begin_checkpoint() -> None:
        starts.append(program.full(g.DType.bool, [], 0))

    def enter_hooks(hooks: saved_tensors_hooks) -> None:
        if isinstance(hooks, checkpoint._checkpoint_hook):
            begin_checkpoint()
        elif not isinstance(hooks, save_on_cpu):
            problems.add(_SAVED_HOOK)

    def exit_hooks(hooks: saved_tensors_hooks, *_: Any) -> None:
        if isinstance(hooks, checkpoint._checkpoint_hook):
            g.recompute_since(starts.pop())

    def run_reentrant(function: Callable[..., Any], _: bool, *args: Any) -> Any:
        recorded = torch.is_grad_enabled() and any(t.requires_grad for t in tensors_in(args))
        begin_checkpoint()
        try:
            with torch.set_grad_enabled(recorded):
                return function(*args)
        finally:
            g.recompute_since(starts.pop())

    def mark_dirty(context: Any, *tensors: torch.Tensor) -> None:
        if any(tensor._is_view() for tensor in tensors):
            problems.add("an autograd.Function that changes a view in place is not supported")
        context.dirty_tensors = tensors

    def attach_backward_hook(*_: Any) -> None:
        problems.add("a module's backward hook would not run")

    register_hook = _HookMixin._register_hook

    def hook_node(hooks: Any, hook: Callable[..., Any]) -> Any:
        if hook is not probe:
            problems.add(_HOOK)
        return register_hook(hooks, hook)

    for owner, name, replacement in (
        # Every kind of `grad_fn` calls this for `register_hook` and `register_prehook`.
        (_HookMixin, "_register_hook", staticmethod(hook_node)),
        (torch._C._autograd.SavedTensor, "register_hooks", lambda *_: problems.add(_SAVED_HOOK)),
        # Called just before the hooks of `register_backward_hook` go onto a `grad_fn`.
        (torch.nn.Module, "_maybe_warn_non_full_backward_hook", attach_backward_hook),
        (saved_tensors_hooks, "__enter__", enter_hooks),
        (saved_tensors_hooks, "__exit__", exit_hooks),
        (checkpoint.CheckpointFunction, "apply", staticmethod(run_reentrant)),
        (torch.autograd.function.FunctionCtx, "mark_dirty", mark_dirty),
        (transformer, "_detect_is_causal_mask", _is_declared_causal),
    ):
        undo.enter_context(_replaced(owner, name, replacement))
