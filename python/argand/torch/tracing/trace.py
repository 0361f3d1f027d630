"""The way in to the tracer."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType

import torch
from torch.utils._python_dispatch import _disable_current_modes

from argand import _graph as g

from . import long_graphs
from .autograd_graph import check_saved_tensors, leaves_behind, nodes_behind
from .backward import Backward
from .configuration import configure_pytorch
from .interception import Interceptor
from .problems import Problems
from .recorder import FLAG_KEYS, Recorder
from .values import Values

# Traces that overlapped would put back each other's replacements of PyTorch's functions.
ONE_AT_A_TIME = threading.RLock()
# A child would keep those replacements, and the lock.
os.register_at_fork(
    before=ONE_AT_A_TIME.acquire,
    after_in_parent=ONE_AT_A_TIME.release,
    after_in_child=ONE_AT_A_TIME.release,
)


class Trace:
    """Within `with Trace(program, capture)`, PyTorch operations add to `program` and do not run.

    `capture(tensor)` gives the graph value of each real tensor that is met, once. Gradients reach
    it just if it requires them. Leaving the block raises a TraceError that lists every problem.
    """

    def __init__(
        self,
        program: g.Program,
        capture: Callable[[torch.Tensor], g.Tensor],
        is_whole_step: bool = False,
    ) -> None:
        """The code of a whole step may call `backward`, and use each `.grad`."""
        self.problems = Problems()
        self.values = Values(program, capture, self.problems)
        self.values.runs_hooks = is_whole_step
        self._recorder = Recorder(self.values, self.problems)
        self.guesses, self.constants = self._recorder.guesses, self._recorder.constants
        self.backward = (
            Backward(self.values, self._recorder, self.problems) if is_whole_step else None
        )
        self._interceptor = Interceptor(self.values, self._recorder, self.problems, self.backward)
        self._undo: ExitStack | None = None
        self.pauses, self.control = self._recorder.pauses, self._recorder.control
        self.called = self._recorder.kernels.called
        self.is_in_checkpoint = self._recorder.checkpoints.is_open
        self.inspected, self.recovery = self._interceptor.inspected, self._interceptor.recovery
        self.variable_pairs = self._interceptor.variables.pairs
        self.sparse = self._interceptor.router.sparse.outer
        self.taken_for_leaves = self._interceptor.taken_for_leaves
        # The tensors from outside whose `requires_grad` the code has changed, which is undone.
        self.flipped: list[torch.Tensor] = []

    def __enter__(self) -> "Trace":
        with ExitStack() as undo:
            undo.enter_context(ONE_AT_A_TIME)
            undo.callback(g.set_line, None)
            configure_pytorch(undo, self._recorder, self.backward)
            self._interceptor.derivatives.follow_transforms(undo)
            undo.callback(self._restore_flags)
            undo.callback(self.values.restore_leaves)
            undo.callback(self._interceptor.check_detached)
            if self.backward is not None:
                undo.callback(self.backward.grads.undo)
            undo.enter_context(torch._C._ExcludeDispatchKeyGuard(FLAG_KEYS))
            undo.enter_context(self._recorder)
            undo.enter_context(self._interceptor)
            self._undo = undo.pop_all()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._undo is not None:
            self._undo.close()
        self._undo = None
        if error is None:
            self.values.check_overlaps()
        self.values.check_detached_bases()
        self.problems.raise_if_any(error)

    def value_of(self, tensor: torch.Tensor) -> g.Tensor:
        """The graph value of a result, within the block or after it."""
        if self._undo is None and self.backward is None:
            with self:
                return self.value_of(tensor)
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            return self._recorder.functions.flowing(tensor)

    def mutated(self) -> list[tuple[torch.Tensor, g.Tensor]]:
        """The real tensors that the code has written to, each with its last value."""
        return self.values.mutated()

    def leaves_behind(self, loss: torch.Tensor) -> list[torch.Tensor]:
        """Within the block: the tensors whose `.grad` the loss's backward pass would set."""
        self.value_of(loss)
        with torch._C.DisableTorchFunction():
            nodes = list(nodes_behind(loss, {}))
            long_graphs.divide(nodes, self.values.nodes_before_trace)
            check_saved_tensors(nodes, self.values, self.problems)
            served = self._recorder.functions.served
            self._recorder.checkpoints.update_again(list(nodes_behind(loss, served)))
            return leaves_behind(loss, served)

    def close(self) -> None:
        """After its last use."""
        self._recorder.close()
        del self._interceptor.derivatives
        self.values.name_of = lambda _: ""
        if self.backward is not None:
            self.backward.observers.clear()

    def _restore_flags(self) -> None:
        for tensor, flag in self._interceptor.flags.values():
            if tensor.is_leaf and tensor.requires_grad != flag:
                tensor.requires_grad = flag
                self.flipped.append(tensor)
        self._interceptor.flags.clear()
