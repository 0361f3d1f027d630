"""Random programs of views, writes and graph breaks, through the torch.compile back end.

`python tests/python/test_backend_programs.py 0 1000` runs more of them.
"""

import random
import sys
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from twins import assert_close

from argand.torch import TraceError
from argand.torch._backend import backend

# Each value is a 2 x 2 matrix. These make a new name, from the earlier names a and b.
EXPRESSIONS = (
    *("{a} * {b}", "{a} + {b}", "{a}.sin()", "{a}.tanh()", "{a} @ {b}", "{a} * 0.5", "{a}.floor()"),
    *("{a}.t()", "{a}[:1].expand(2, 2)", "{a}.reshape(4).view(2, 2)", "{a}.contiguous()", "{a}[:]"),
    *("{a}.detach()", "{a}.clone()", "{a}.flip(0)", "torch.ones_like({a})"),
)
STATEMENTS = (
    *("{a}.add_({b}.cos())", "{a}.mul_(0.5)", "{a}[0] = {b}[1] + 1", "{a}[:, 1].zero_()"),
    *("{a}.tanh_()", "with torch.no_grad(): {a}.sub_(1)", "{a}.detach().mul_(2)"),
    "torch._dynamo.graph_break()",
)


def write_program(rng: random.Random) -> str:
    names, lines = ["x0", "x1", "x2"], []
    for _ in range(rng.randint(2, 8)):
        operands = {"a": rng.choice(names[-4:]), "b": rng.choice(names)}
        if rng.random() < 0.3:
            lines.append(rng.choice(STATEMENTS).format(**operands))
        else:
            lines.append(f"x{len(names)} = " + rng.choice(EXPRESSIONS).format(**operands))
            names.append(f"x{len(names)}")
    lines.append(f"return [{names[-1]}, {', '.join(rng.sample(names, rng.randint(0, 3)))}]")
    return "\n    ".join(["def program(x0, x1, x2):", *lines])


def observe(function: Callable[..., list[Tensor]], seed: int) -> list[Any]:
    """Calls it on inputs that may overlap, goes on with its results, and notes all that shows."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    leaves = [torch.randn(3, 3, dtype=torch.float64, generator=generator) for _ in range(3)]
    bases = [x.requires_grad_() + 0 if rng.random() < 0.7 else x for x in leaves]
    layouts = (lambda x: x[:2, :2].clone(), lambda x: x[1:, :2], lambda x: x[:2, :2].t())
    inputs = [rng.choice(layouts)(rng.choice(bases)) for _ in range(3)]
    seen: list[Any] = []
    try:
        results = function(*inputs)
        seen += [(*x.stride(), x.requires_grad) for x in results]
        seen += [x.detach().clone() for x in (*results, *bases)]
        if rng.random() < 0.5:
            rng.choice(results + inputs)[0, 0].add_(1)
        seen += [x.detach().clone() for x in (*results, *bases)]
        loss = sum(x.sin().sum() for x in rng.sample(results + bases, 2) + results[:1])
        targets = [x for x in leaves + results if x.requires_grad]
        slopes = torch.autograd.grad(loss, targets, create_graph=True, allow_unused=True)
        seen.append(slopes)
        leaves = [x for x in leaves if x.requires_grad]
        loss = sum(x.square().sum() for x in slopes[: len(leaves)] if x is not None)
        seen.append(torch.autograd.grad(loss, leaves, allow_unused=True))
    except TraceError:
        raise
    except (RuntimeError, ValueError, TypeError):
        seen.append(-1)
    return seen


def check(seed: int) -> bool:
    """Whether eager got as far as the gradients."""
    source, scope = write_program(random.Random(seed)), {"torch": torch}
    exec(source, scope)
    program: Any = scope["program"]
    torch.compiler.reset()
    expected = observe(program, seed)
    found = observe(torch.compile(program, backend=backend), seed)
    try:
        assert_close(found, expected)
    except (AssertionError, TypeError, ValueError) as error:
        raise AssertionError(f"seed {seed}:\n{source}\n{error}") from None
    return isinstance(expected[-1], tuple)


@pytest.mark.parametrize("first", [0, 12])
def test_random_programs_do_as_in_eager(first: int) -> None:
    assert sum(check(seed) for seed in range(first, first + 12)) >= 6


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        check(number)
