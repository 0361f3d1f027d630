"""Views and in-place writes, on a graph whose values never change.

Tensors that share memory form a tree of aliases. A write travels up to the root, and the other
aliases catch up when they are next read.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from argand import _graph as g


@dataclass(frozen=True)
class View:
    """`read(parent)` gives the view, and `write(parent, view)` the parent that holds a new one."""

    read: Callable[[g.Tensor], g.Tensor]
    write: Callable[[g.Tensor, g.Tensor], g.Tensor] | None = None

    def written(self, parent: g.Tensor, view: g.Tensor) -> g.Tensor:
        if self.write is not None:
            return self.write(parent, view)
        positions = self.read(g.reshape(parent.program.iota([parent.size], 0), parent.shape))
        flat = g.scatter(g.flatten(parent), 0, g.flatten(positions), g.flatten(view))
        return g.reshape(flat, parent.shape)


def with_gradient_of(value: g.Tensor, source: g.Tensor) -> g.Tensor:
    """`value`, whose gradient goes to `source`: what a write that autograd does not see leaves."""
    if not g.is_inexact(value.dtype):
        return value
    return g.custom_gradient([value], [source], lambda _, gradients: gradients)[0]


def stopped(value: g.Tensor) -> g.Tensor:
    return g.stop_gradient(value) if g.is_inexact(value.dtype) else value


@dataclass(eq=False, slots=True)
class Memory:
    # The number of custom backward functions that were being traced when it was allocated.
    depth: int
    writes: int = 0
    # Where the last write was made.
    line: tuple[str, int] | None = None
    # How many of autograd's nodes had been made by then.
    nodes_before_write: int = 0
    # Whether any was made with the grad mode on.
    has_recorded_write: bool = False
    # The tensor from outside the trace whose memory this is.
    owner: torch.Tensor | None = None
    # One such tensor that its elements come from, for messages.
    origin: torch.Tensor | None = None
    # Whether `.data` leads to it, whose writes autograd does not notice.
    is_exposed: bool = False
    # Whether it depends on the batch, on a trained parameter or on chance.
    varies: bool = False
    # Whether its strides may depend on those of the batch's tensors.
    has_batch_layout: bool = False
    # Whether in eager it would be a view of memory from outside.
    stands_for_view: bool = False
    # Whether the body of a loop or a branch has it as an argument, or borrows it.
    is_read_only: bool = False
    # Whether it depends on the variable of a transform of torch.func, whose gradient then flows
    # through it although it need not require grad.
    is_followed: bool = False
    # Forward-mode AD's stand-in for a missing tangent, which makes a product zero even with NaN.
    is_missing_tangent: bool = False


class Alias:
    """A root, a view of its parent, or, with a parent and no view, a detached tensor.

    A detached tensor shares its parent's numbers, but has a gradient of its own.
    """

    def __init__(
        self,
        value: g.Tensor,
        meta: torch.Tensor,
        memory: Memory,
        parent: "Alias | None" = None,
        view: View | None = None,
    ) -> None:
        self.meta, self.memory, self.parent, self.view = meta, memory, parent, view
        self._value, self._writes, self._first_writes = value, memory.writes, memory.writes
        # Autograd detaches the tensors that it saves, and later gives them their history back. So
        # only the first use of a detached tensor shows whether the gradient stops at it.
        self.undecided = False
        # The custom autograd.Function whose backward the value already has.
        self.custom: object = None

    def viewed(self, view: View, meta: torch.Tensor) -> "Alias":
        return Alias(view.read(self.read()), meta, self.memory, self, view)

    def detached(self) -> "Alias":
        alias = Alias(self.read(), self.meta, self.memory, self)
        alias.undecided = True
        return alias

    def chain(self) -> list["Alias"]:
        """From itself up to the root."""
        aliases = [self]
        while (parent := aliases[-1].parent) is not None:
            aliases.append(parent)
        return aliases

    def is_detached(self) -> bool:
        return self.parent is not None and (self.view is None or self.parent.is_detached())

    def is_current(self) -> bool:
        return self.parent is None or self._writes == self.memory.writes

    def renew_if_written_since_made(self) -> None:
        """Autograd gives such a view a history, once its base requires grad."""
        if self.view is not None and self._first_writes != self.memory.writes:
            self._writes = -1

    def read(self) -> g.Tensor:
        if self.parent is not None and not self.is_current():
            whole = self.parent.read()
            self.redefine(
                self.view.read(whole) if self.view else with_gradient_of(whole, self._value)
            )
        return self._value

    def redefine(self, value: g.Tensor) -> None:
        """Changes where the gradient goes, and not the numbers."""
        self._value, self._writes, self.undecided = value, self.memory.writes, False

    def write(self, value: g.Tensor) -> None:
        if self.parent is None:
            self.memory.writes += 1
        elif self.view is None:
            self.parent.write(with_gradient_of(value, self.parent.read()))
        else:
            self.parent.write(self.view.written(self.parent.read(), value))
        self.redefine(value)
