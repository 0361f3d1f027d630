"""`backward()` within a trace.

It is Argand's own derivative, which compiles best, unless some code could watch the pass. Then
PyTorch's engine runs under the trace, and calls each hook and custom function as it does in eager.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import _disable_current_modes

from argand import _graph as g

from . import long_graphs
from .autograd_graph import changed_since_saved, nodes_behind
from .custom_functions import is_custom
from .grads import Grads
from .problems import Problems, Retrace, user_line
from .recorder import Recorder
from .tensors import is_computed, tensors_in
from .values import Values

_AccumulateGrad = torch._C._functions.AccumulateGrad
TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


def _has_saved_tensors(node: Any) -> bool:
    names = (name for name in dir(node) if name.startswith("_saved_") or name == "saved_tensors")
    return any(tensors_in(getattr(node, name)) for name in names)


def check_for_anomaly(gradient: g.Tensor) -> None:
    if torch.is_anomaly_enabled() and torch.is_anomaly_check_nan_enabled():
        g.require(~g.is_nan(gradient), "anomaly detection: the backward pass has given a NaN")


class NeedsEngine(Retrace):
    """The code wants a `.grad` that only PyTorch's engine gives."""


class NeedsAllLeaves(Retrace):
    """The code wants the `.grad` of a leaf that it has made, which is left out until then."""


class Backward:
    def __init__(self, values: Values, recorder: Recorder, problems: Problems) -> None:
        self._values, self._recorder, self._problems = values, recorder, problems
        self.grads = Grads()
        self.needs_engine = self.serves_all_leaves = False
        # Is told of the leaves before each pass. What it gives is called after the pass.
        self.observers: list[Callable[[list[torch.Tensor]], Callable[[], None] | None]] = []
        # The leaves that a pass has reached, by their ids.
        self.reached: dict[int, torch.Tensor] = {}
        # The ids of the tensors from outside that would have been reached, had they required grad.
        self.behind: set[int] = set()
        # The computed leaves that were left without the `.grad` that they have in eager.
        self._left_out: set[int] = set()
        self._freed: set[Any] = set()

    def run(self, engine: Callable[[], Any], roots: Any, seeds: Any, *options: Any) -> None:
        """Takes the engine's own arguments."""
        retains, creates, inputs = options
        with torch._C.DisableTorchFunction():
            if not all(isinstance(x, torch.Tensor) for x in (*roots, *inputs)):
                raise self._problems.error("`backward` from or to a GradientEdge is not supported")
            nodes = {node: None for root in roots for node in nodes_behind(root, {})}
            long_graphs.divide(nodes, self._values.nodes_before_trace)
            leaves = [node.variable for node in nodes if isinstance(node, _AccumulateGrad)]
            leaves += [root for root in roots if root.grad_fn is None]
            wanted = set(map(id, inputs or leaves))
            leaves = list(
                {id(x): x for x in leaves if x.requires_grad and id(x) in wanted}.values()
            )
            self._refuse_outer_history(nodes)
            if any(map(_has_saved_tensors, self._freed.intersection(nodes))):
                raise RuntimeError("goes backward through a graph again, without retain_graph=True")
            for root in roots:
                self.behind |= self._values.differentiably_behind(root)
            for leaf in leaves:
                self.reached[id(leaf)] = leaf
                self.grads.note_read(leaf)
            is_plain = not creates and all(root.requires_grad for root in roots)
            is_plain &= all(x.is_leaf and x.requires_grad for x in inputs)
            is_plain = is_plain and not self._is_watched(nodes, leaves)
        afterwards = [observer(leaves) for observer in self.observers]
        self._recorder.checkpoints.update_again(nodes)
        if is_plain:
            with torch._C.DisableTorchFunction():
                self._differentiate(roots, seeds, leaves)
        else:
            engine()
        self._freed.update(() if retains else nodes)
        for finish in filter(None, afterwards):
            finish()

    def require_grad_of(self, tensor: torch.Tensor) -> None:
        if id(tensor) in self._left_out:
            raise NeedsEngine if self.serves_all_leaves else NeedsAllLeaves

    def has_open_history(self, tensor: torch.Tensor) -> bool:
        """Whether eager could still go backward from it."""
        long_graphs.divide(nodes := list(nodes_behind(tensor, {})), self._values.nodes_before_trace)
        freed = (n in self._freed and bool(n.next_functions) for n in nodes)
        return tensor.grad_fn is not None and not any(freed)

    def _refuse_outer_history(self, nodes: dict[Any, None]) -> None:
        for tensor in self._values.with_outer_history():
            if tensor.grad_fn in nodes:
                raise self._problems.error(
                    f"goes backward through '{self._values.name_of(tensor)}', which was computed "
                    "outside the step: detach it, pass it as an argument, or compute it inside"
                )

    def _is_watched(self, nodes: dict[Any, None], leaves: list[torch.Tensor]) -> bool:
        first = min((node._sequence_nr() for node in nodes), default=0)
        return (
            self.needs_engine
            or any(getattr(leaf, name) for leaf in leaves for name in TENSOR_HOOKS)
            or any(is_custom(node) or "Error" in node.name() for node in nodes)
            or first < self._values.nodes_before_rebinding
            or any(True for _ in changed_since_saved(nodes, self._values, also_noticed=True))
        )

    def _can_serve(self, leaf: torch.Tensor) -> bool:
        """Whether all that a computed leaf has led to is still found behind its value."""
        values = self._values
        if not self.serves_all_leaves or values.has_hidden_changes or values.sees_strides:
            return False
        with _disable_current_modes():
            memory = values.alias_of(leaf).memory
            return not (memory.writes or memory in values.cut_again) and values.has_own_value(leaf)

    def _differentiate(
        self, roots: Sequence[torch.Tensor], seeds: Sequence[Any], leaves: list[torch.Tensor]
    ) -> None:
        values = self._values
        served = [x for x in leaves if not is_computed(x) or self._can_serve(x)]
        self._left_out.update({*map(id, leaves)} - {*map(id, served)})
        self._recorder.guesses.has_hidden_gradients = True
        if not (leaves := served):
            return
        g.set_line(*user_line())
        with _disable_current_modes():
            xs = [
                values.decided(x).read() if is_computed(x) else values.start_of(x) for x in leaves
            ]
            ys = [self._recorder.functions.flowing(root) for root in roots]
            parts = [
                g.vjp(y, g.convert(values.stopped(values.alias_of(seed).read()), y.dtype), xs)
                for y, seed in zip(ys, seeds, strict=True)
            ]
        for leaf, first, *others in zip(leaves, *parts, strict=True):
            with no_dispatch():
                meta = torch.empty_like(values.alias_of(leaf).meta)
            check_for_anomaly(total := sum(others, first))
            gradient = values.new(values.stopped(total), meta, leaf.device)
            values.alias_of(gradient).memory.varies = True
            with torch.no_grad():
                leaf.grad = gradient if leaf.grad is None else leaf.grad.add_(gradient)
