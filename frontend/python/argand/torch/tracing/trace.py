"""The way in to the tracer."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType

import torch
from torch.utils._python_dispatch import _disable_current_modes

from argand import _graph as g

from .configuration import configure_pytorch
from .interception import Interceptor
from .problems import Problems, TraceError
from .recorder import FLAG_KEYS, Recorder
from .values import Values

# A trace changes some of PyTorch's settings for the whole process.
_ONE_AT_A_TIME = threading.RLock()


class Trace:
    """Within `with Trace(program, capture)`, PyTorch operations add to `program` and do not run.

    `capture(tensor)` gives the graph value of each real tensor that is met, once. Gradients reach
    it just if it requires them. Leaving the block raises a TraceError that lists every problem.
    """

    def __init__(self, program: g.Program, capture: Callable[[torch.Tensor], g.Tensor]) -> None:
        self._problems = Problems()
        self._values = Values(program, capture, self._problems)
        self._recorder = Recorder(self._values, self._problems)
        self._undo: ExitStack | None = None
        # The real tensors that the code has handed to PyTorch, if only to ask for a shape, by id.
        self.inspected: dict[int, torch.Tensor] = {}

    def __enter__(self) -> "Trace":
        with ExitStack() as undo:
            undo.enter_context(_ONE_AT_A_TIME)
            undo.callback(g.set_line, None)
            configure_pytorch(undo, self._values.program, self._problems)
            flags = undo.enter_context(ExitStack())
            undo.callback(self._values.restore_leaves)
            undo.enter_context(torch._C._ExcludeDispatchKeyGuard(FLAG_KEYS))
            undo.enter_context(self._recorder)
            constants = self._recorder.constants
            undo.enter_context(Interceptor(constants, self._problems, flags, self.inspected))
            self._undo = undo.pop_all()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._undo is not None:
            self._undo.close()
        self._undo = None
        if error is None:
            self._values.check_overlaps()
        # After a problem the code ran on made-up values, which may be what it then failed on.
        if self._problems and (error is None or isinstance(error, Exception)):
            raise self._problems.error() from (None if isinstance(error, TraceError) else error)

    def value_of(self, tensor: torch.Tensor) -> g.Tensor:
        """The graph value of a result, within the block or after it."""
        if self._undo is None:
            with self:
                return self.value_of(tensor)
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            return self._recorder.functions.flowing(tensor)

    def mutated(self) -> list[tuple[torch.Tensor, g.Tensor]]:
        """The real tensors that the code has written to, each with its last value."""
        return self._values.mutated()
