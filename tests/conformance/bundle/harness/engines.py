"""`python -m harness.engines ENGINE DEVICE WORKLOAD PRECISION` trains one workload.

It prints a line of JSON after its first steps. Each line that it then reads makes it time a round,
and print the seconds that a step took.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from compare import fused_options
from torch_models import Workload

from harness import models
from harness.exports import set_fp32_precision

# Queues a step and returns its loss. Reading that waits for the whole step.
Step = Callable[[], Any]

_FIRST_STEPS = 10
_STEPS_BEFORE_CAPTURE = 3
_ROUND_SECONDS = 0.1
_FEWEST_STEPS = 5


def _torch_step(w: Workload, loss_fn: Callable[..., Any], captured: bool = False) -> Step:
    options = fused_options(w.optimizer)
    if any(parameter.is_complex() for parameter in w.model.parameters()):
        # No fused optimizer takes complex parameters.
        options |= {"fused": False, "foreach": True}
    if captured and "capturable" in w.optimizer.defaults:
        options["capturable"] = True
    optimizer = type(w.optimizer)(w.model.parameters(), **options)

    def step() -> Any:
        optimizer.zero_grad()
        loss = loss_fn(w.model, *w.batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def _graphed_step(w: Workload, loss_fn: Callable[..., Any]) -> Step:
    """The whole step as one CUDA Graph. Like the others that use one, it copies each batch in."""
    if not w.batch[0].is_cuda:
        raise RuntimeError("a CUDA Graph needs a GPU")
    step, batch = _torch_step(w, loss_fn, captured=True), [x.clone() for x in w.batch]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def steps() -> Any:
        for _ in range(_STEPS_BEFORE_CAPTURE):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                loss = step()
            torch.cuda.current_stream().wait_stream(side)
            yield loss
        with torch.cuda.graph(graph, stream=side):
            loss = step()
        while True:
            for fixed, given in zip(w.batch, batch, strict=True):
                fixed.copy_(given)
            graph.replay()
            yield loss

    next_step: Step = steps().__next__
    return next_step


def _compiled_step(w: Workload) -> Step:
    step = _torch_step(w, torch.compile(w.loss_fn, mode="reduce-overhead"))

    def marked_step() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return step()

    return marked_step


def _jax_step(name: str, w: Workload, device: str, precision: str) -> Step:
    import field_jax
    import jax
    import jax_models
    import optax

    jax.config.update("jax_platforms", device)
    jax.config.update(
        "jax_default_matmul_precision", "tensorfloat32" if precision == "tf32" else "highest"
    )
    written = field_jax if name in field_jax.LOSSES else jax_models
    loss_fn, optimizer = written.LOSSES[name], written.OPTIMIZERS[name]
    params = {k: jax.numpy.array(v.detach().numpy()) for k, v in w.model.named_parameters()}
    buffers = {k: jax.numpy.array(v.numpy()) for k, v in w.model.named_buffers()}
    batch = [jax.numpy.array(x.numpy()) for x in w.batch]
    state = optimizer.init(params)

    def update(params: Any, state: Any, buffers: Any, batch: Any) -> Any:
        loss, grads = jax.value_and_grad(lambda p: loss_fn(p | buffers, *batch))(params)
        updates, state = optimizer.update(jax.tree.map(jax.numpy.conj, grads), state, params)
        return optax.apply_updates(params, updates), state, loss

    compiled = jax.jit(update, donate_argnums=(0, 1))

    def step() -> Any:
        nonlocal params, state
        params, state, loss = compiled(params, state, buffers, batch)
        return loss

    return step


def _argand_step(w: Workload, facts: dict[str, Any]) -> Step:
    import argand.torch

    step = argand.torch.compile_step(w.model, w.optimizer, w.loss_fn, w.batch)
    architecture = ""
    if w.batch[0].is_cuda:
        architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
    facts["launches"] = step.report("cuda", architecture).launches
    return lambda: step(*w.batch)


def _make_step(engine: str, device: str, name: str, precision: str, facts: dict[str, Any]) -> Step:
    # The weights and the batch are drawn on the CPU, and so are the same for every engine.
    w = models.build(name)
    if engine == "jax":
        return _jax_step(name, w, device, precision)
    w.model.to(device)
    w.batch = tuple(x.to(device) for x in w.batch)
    set_fp32_precision(precision)
    torch.backends.cudnn.benchmark = True
    makers: dict[str, Callable[[], Step]] = {
        "argand": lambda: _argand_step(w, facts),
        "reference": lambda: _torch_step(w, w.loss_fn),
        "eager": lambda: _torch_step(w, w.loss_fn),
        "eager+graph": lambda: _graphed_step(w, w.loss_fn),
        "compile": lambda: _compiled_step(w),
        "compile+graph": lambda: _graphed_step(w, torch.compile(w.loss_fn)),
    }
    return makers[engine]()


def _seconds_per_step(step: Step, count: int) -> float:
    """The steps are queued with no wait between them, on a GPU that has nothing left to do."""
    float(step())
    start = time.perf_counter()
    for _ in range(count - 1):
        step()
    float(step())
    return (time.perf_counter() - start) / count


def main(engine: str, device: str, name: str, precision: str) -> None:
    # Whatever the libraries print must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    facts: dict[str, Any] = {"losses": []}
    step = _make_step(engine, device, name, precision, facts)
    for _ in range(_FIRST_STEPS):
        loss = step()
        facts["losses"].append(float(loss))
    facts["dtype"] = str(loss.dtype).removeprefix("torch.")
    print(json.dumps(facts), file=replies, flush=True)
    for _ in sys.stdin:
        # The runs that are too short also wake the GPU.
        count = _FEWEST_STEPS
        while (seconds := _seconds_per_step(step, count)) * count < _ROUND_SECONDS / 2:
            count = math.ceil(_ROUND_SECONDS / seconds)
        print(seconds, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
