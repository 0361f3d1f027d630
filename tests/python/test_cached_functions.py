"""A function under lru_cache runs when eager would run it, and only then."""

import functools

import numpy as np
import pytest
import torch
from twins import Twins, assert_close, mse, small_batch, small_model, traces

import argand.torch
from argand.torch import TraceError, compile_step


def test_a_cached_grid_is_real():
    @functools.lru_cache
    def grid(size):
        return torch.rand(size, dtype=torch.float64)

    twins = Twins(loss_fn=lambda model, x, y: mse(model, x * grid(4), y))
    twins.check(steps=2)
    grid(4).mul_(2)
    twins.check()
    assert traces(twins.step) == 1
    grid.cache_clear()
    twins.check()


@pytest.mark.parametrize("maxsize", [1, 2, 3, None])
@pytest.mark.parametrize("clears", [False, True])
def test_a_dropped_result_is_drawn_again_only_when_it_is_asked_for(maxsize, clears):
    def play(compile_function):
        generator = np.random.default_rng(0)

        @functools.lru_cache(maxsize)
        def points(epoch):
            return torch.from_numpy(generator.normal(size=3))

        step = compile_function(lambda x, epoch: x * points(epoch))
        results = []
        for epoch in (0, 0, 1, 1, 2, 2, 1, 0, 0):
            results.append(step(torch.ones(3, dtype=torch.float64), epoch))
            if clears and len(results) == 4:
                points.cache_clear()
        return results, generator.normal()

    assert_close(play(functools.partial(argand.torch.compile, strict=True)), play(lambda f: f))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda scale: scale(torch.ones(())), "cache would keep it"),
        (lambda scale: scale(1) * scale(2) * scale(3), "raise its maxsize"),
    ],
)
def test_what_the_cache_cannot_keep_is_refused(use, message):
    scale = functools.lru_cache(2)(lambda x: 2 * x)
    line = f"test_cached_functions.py:{use.__code__.co_firstlineno}"
    with pytest.raises(TraceError, match=f"{line}: .*{message}"):
        compile_step(small_model(), None, lambda *a: mse(*a) * use(scale), small_batch())
