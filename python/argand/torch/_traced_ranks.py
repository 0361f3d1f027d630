"""DistributedDataParallel within a whole step: its collectives become part of the program."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from argand import _graph
from argand.torch import _written_steps
from argand.torch._ranks import Ranks, mean_of_any
from argand.torch._recording import Recording
from argand.torch.tracing.problems import refusal
from argand.torch.tracing.threads import replaced, suspended


class TracedRanks:
    """For one recording."""

    def __init__(self, recording: Recording, known: dict[DistributedDataParallel, Ranks]) -> None:
        """`known` is shared by all of the step's variants."""
        self._recording, self._known = recording, known
        self._wrappers: dict[int, DistributedDataParallel] = {}
        self._expected: dict[int, DistributedDataParallel] = {}

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        if not dist.is_available():
            yield
            return
        with (
            replaced(
                DistributedDataParallel, "forward", _written_steps.data_parallel_forward(self)
            ),
            # A framework may call these itself.
            replaced(dist.Reducer, "prepare_for_backward", lambda x, _: self.expect_backward(x)),
            replaced(dist.Reducer, "_rebuild_buckets", lambda _: False),
        ):
            yield

    def meet(self, wrapper: DistributedDataParallel, shares_buffers: bool) -> None:
        if any(each.process_group is not wrapper.process_group for each in self._wrappers.values()):
            raise refusal("uses DistributedDataParallel models of several process groups")
        if wrapper not in self._known:
            self._known[wrapper] = Ranks(wrapper, always_averages=False)
        ranks = self._known[wrapper]
        if id(wrapper.reducer) not in self._wrappers:
            self._wrappers[id(wrapper.reducer)] = wrapper
            self._recording.checks.append(lambda _: ranks.check_wrapper())
            self._recording.join = ranks.join
        for buffer in wrapper.modules_buffers if shares_buffers else ():
            self._recording.ledger.mark(buffer, "buffer")
            self._change(buffer, _graph.from_first_rank)

    def expect_backward(self, reducer: Any) -> None:
        self._expected[id(reducer)] = self._wrappers[id(reducer)]

    def before_backward(self, leaves: list[torch.Tensor]) -> Callable[[], None]:
        return functools.partial(self._average, set(map(id, leaves)))

    def _average(self, reached: set[int]) -> None:
        """Later layers go first, as their gradients are the first to be complete."""
        for key, wrapper in list(self._expected.items()):
            if reached.isdisjoint(map(id, shared := self._known[wrapper].trained())):
                continue
            del self._expected[key]
            if self._known[wrapper].may_differ(grads := [parameter.grad for parameter in shared]):
                self._average_any(shared, grads)
                continue
            for grad in reversed(grads):
                self._change(grad, _graph.mean_over_ranks)

    def _average_any(self, shared: list[torch.Tensor], grads: list[torch.Tensor | None]) -> None:
        """A parameter gets a `.grad` if any rank has one. Which do is a guess."""
        trace = self._recording.trace
        values = trace.values
        with suspended():
            own = [x if x is None else values.stopped(values.decided(x).read()) for x in grads]
            means, are_used = mean_of_any(values.program, shared, own)
            here = torch.tensor([grad is not None for grad in grads], device="cpu")
            used = values.new(are_used, here.to("meta"), shared[0].device)
            if trace.guesses.shadows is not None:
                trace.guesses.shadows.note(here.clone, (), {}, used, varies=False)
        found = trace.guesses.elements_of(used)
        with suspended():
            chosen = list(
                itertools.compress(zip(shared, grads, means, strict=True), found.tolist())
            )
        for parameter, grad, mean in chosen:
            if grad is None:
                parameter.grad = grad = torch.zeros_like(parameter)
            with suspended():
                alias = values.decided(grad)
                alias.write(_graph.reshape(mean, grad.shape))
                alias.memory.varies = True

    def _change(
        self, x: torch.Tensor, collective: Callable[[_graph.Tensor], _graph.Tensor]
    ) -> None:
        values = self._recording.trace.values
        with suspended():
            alias = values.decided(x)
            alias.write(collective(values.stopped(alias.read())))
