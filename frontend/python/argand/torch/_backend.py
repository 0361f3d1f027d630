"""The back end of torch.compile(model, backend="argand").

A graph becomes two programs. The backward one computes the forward again, with the same random
numbers, so that only the inputs are saved between them and the gradient rules are Argand's.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from argand.torch._dispatch import Dispatcher
from argand.torch._gradients import expose_gradients
from argand.torch._recording import Recording, draw_seed


def _autocast_mode() -> tuple[tuple[str, bool, torch.dtype], ...]:
    kinds = ("cpu", "cuda") if torch.cuda.is_initialized() else ("cpu",)
    return tuple((k, torch.is_autocast_enabled(k), torch.get_autocast_dtype(k)) for k in kinds)


class _Graph:
    """Dynamo guards the graph's assumptions, so nothing is watched here."""

    def __init__(self, module: torch.fx.GraphModule) -> None:
        self._module = module
        self.forward = Dispatcher(self._record_forward, warn=False)
        self.backward = Dispatcher(self._record_backward, warn=False)
        self.random = threading.local()

    def __call__(self, *inputs: Any) -> Any:
        return _Function.apply(self, (torch.is_grad_enabled(), _autocast_mode()), *inputs)

    def _evaluate(self, inputs: Sequence[Any], mode: Any) -> Sequence[Any]:
        grad_enabled, autocasts = mode
        if autocasts:
            (kind, enabled, dtype), *others = autocasts
            with torch.autocast(kind, dtype, enabled):
                return self._evaluate(inputs, (grad_enabled, others))
        with torch.set_grad_enabled(grad_enabled):
            return tuple(self._module(*inputs))

    def _record_forward(self, batch: Sequence[Any]) -> Recording:
        recording = Recording(live=())
        inputs, mode = recording.arguments(batch, ("input", "mode"))
        results = recording.run(self._evaluate, inputs, mode, watch=False)
        exposed = recording.expose(results, lambda tensor, path: f"output.{len(recording.outputs)}")
        constant = [isinstance(x, torch.Tensor) and not x.requires_grad for x in results]

        def next_seed() -> int:
            seed = self.random.seed = draw_seed()
            return seed

        recording.next_seed = next_seed
        recording.finish((exposed, constant, recording.mutated_inputs()))
        return recording

    def _record_backward(self, batch: Sequence[Any]) -> Recording:
        def weighted_sum(inputs: Sequence[Any], mode: Any, gradients: Sequence[Any]) -> Any:
            pairs = zip(self._evaluate(inputs, mode), gradients, strict=True)
            terms = [(y * g.conj()).real.sum() for y, g in pairs if g is not None]
            return sum(terms[1:], terms[0])

        recording = Recording(live=())
        arguments = recording.arguments(batch, ("input", "mode", "gradient"))
        total = recording.run(weighted_sum, *arguments, watch=False)
        recording.next_seed = lambda: self.random.seed
        recording.finish(expose_gradients(recording, total, arguments[:1], ["input"])[0])
        return recording


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, graph: _Graph, mode: Any, *inputs: Any) -> Any:
        results, constant, finals = graph.forward((inputs, mode))
        saved = list(inputs)
        for position, final in finals.items():
            if mode[0] and inputs[position].requires_grad:
                raise NotImplementedError(
                    "Argand's torch.compile back end cannot differentiate a graph that changes, "
                    "in place, an input that requires grad"
                )
            saved[position] = inputs[position].clone()
            inputs[position].copy_(final)
        ctx.graph, ctx.mode, ctx.seed = graph, mode, getattr(graph.random, "seed", 0)
        ctx.numbers = [None if isinstance(x, torch.Tensor) else x for x in inputs]
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in saved))
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(x for x, flag in zip(results, constant, strict=True) if flag))
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[misc]
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        pairs = zip(ctx.saved_tensors, ctx.numbers, strict=True)
        inputs = tuple(number if tensor is None else tensor for tensor, number in pairs)
        if all(gradient is None for gradient in gradients):
            return (None,) * (2 + len(inputs))
        ctx.graph.random.seed = ctx.seed
        detached = tuple(g if g is None else g.detach() for g in gradients)
        return None, None, *ctx.graph.backward((inputs, ctx.mode, detached))


def backend(module: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    return _Graph(module)
