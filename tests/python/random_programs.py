"""Writes small Python programs, and compares what Argand makes of them with eager PyTorch.

PYTHONPATH=build/python python tests/python/random_programs.py FIRST COUNT [step|backend]
"""

import collections
import os
import random
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import argand.torch
from argand.torch._backend import backend

CALLS = 3


class Doubling(torch.autograd.Function):
    """Its backward is deliberately not the derivative, and gives y none."""

    @staticmethod
    def forward(context: Any, x: Tensor, y: Tensor) -> Tensor:
        context.save_for_backward(x)
        return x + y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return 2 * gradient * context.saved_tensors[0], None


class Passing(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        return x.round()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient


# In these, X and Y are any tensors so far.
VIEWS = """X.t() | X[0] | X[..., 1:] | X[..., ::2] | X.view(-1) | X.reshape(-1) | X.flatten()
| X.diagonal() | X.expand(2, *X.shape)[1] | X.unbind()[1] | X.contiguous() | X.t().contiguous()
| X.detach() | X.data | X.to(torch.float64) | X.chunk(2)[0] | X.unsqueeze(0) | X.view_as(X)"""
VALUES = """X + Y | X * Y | X.sin() | X.clone() | X * t | X.flip(0) | X.sum(0) | X * 0 | X.sign()
| X.t() * 2 | torch.zeros_like(X) | torch.where(X > 0.1, X, Y) | X * state['gain'] | X - m.h.sum()
| Doubling.apply(X, Y) | Passing.apply(X) | (2 * X).detach_().requires_grad_() | X * state['n']
| X.detach().requires_grad_() | X * (X is Y) | X * (1 + X.is_contiguous()) | X * X.requires_grad
| torch.autograd.grad((X.sin() * Y).sum(), X, create_graph=True)[0] | torch.tensor([t, 1.0]) * X"""
WRITES = """X.add_(Y) | X.mul_(2) | X.sub_(1) | X.copy_(Y) | X.zero_() | X[0] = Y[-1] | X += t
| X.clamp_(-0.3, 0.6) | X.masked_fill_(Y > 0.1, 0.5) | torch.add(Y, 1, out=X) | X.mul_(Y)
| with torch.no_grad(): X.add_(Y) | X.data.mul_(0.5) | X.detach().add_(1) | X.detach_()
| X.requires_grad_() | X.requires_grad_(False) | X.retain_grad()"""
EFFECTS = """m.h = m.h + X.detach().sum() | m.h = X.detach() * 1 | m.kept = X.detach()
| history.append(X.detach() * 1) | state['n'] += 1 | m.buffer = m.buffer.sin()"""
BATCHES = """a, b | a, b | a, b | a, a | a.t(), b | u[:-1], u[1:] | u[:2], u[:2].detach().t()
| u[::2], u[1:] | a.requires_grad_(), b | outside * a, b.t() | a[0].expand(2, 2), b | a, a[0]"""
CHANGES = """pass | pass | pass | state['gain'] *= 2 | m.w.data.mul_(0.5) | m.buffer.add_(1)
| m.v.requires_grad_(not m.v.requires_grad) | m.h = m.h * 2 | m.w.data = m.w.data.t().clone()
| m.zero_grad()"""


def pick(chance: random.Random, choices: str) -> str:
    return chance.choice(choices.split("|")).strip()


@dataclass
class Program:
    lines: list[str]
    # For each call: the statement before it, and its tensors.
    calls: list[tuple[str, str]]

    def source(self) -> str:
        names = ["a", "b", "w", "v", "other", "buffer"]
        start = ["w, v, other, buffer = m.w, m.v, m.other, m.buffer"]
        names += re.findall(r"^(x\d+) = ", "\n".join(self.lines), re.MULTILINE)
        body = [*start, *self.lines, f"return total({', '.join(names[:3] + names[5:])})"]
        return "def loss_fn(m, a, b, t):\n" + "".join(f"    {line}\n" for line in body)

    def __str__(self) -> str:
        return self.source() + "\n".join(f"{change}; step({batch})" for change, batch in self.calls)


def total(*tensors: Tensor) -> Tensor:
    """A number that depends on each element in its own way."""
    flat = torch.cat([x.flatten() for x in tensors])
    return (flat * torch.arange(1, len(flat) + 1)).cos().sum()


def observations(program: Program, make_step: Callable[..., Callable[..., Tensor]]) -> list[Any]:
    """All that a user could look at after each call."""
    numbers = torch.Generator().manual_seed(0)

    def draw(rows: int = 2) -> Tensor:
        return torch.randn(rows, 2, dtype=torch.float64, generator=numbers)

    m = nn.Module()
    m.w, m.v, m.other, m.h = *(nn.Parameter(draw()) for _ in range(3)), draw()
    m.register_buffer("buffer", draw())
    optimizer = torch.optim.SGD([m.w, m.v], lr=0.01, weight_decay=0.5)
    scope = {"torch": torch, "Doubling": Doubling, "Passing": Passing, "total": total, "m": m}
    scope |= {"state": {"gain": 1.5, "n": 1}, "history": [], "outside": draw().requires_grad_()}
    scope["__name__"] = __name__
    exec(program.source(), scope)
    step, seen, batches = None, [], []
    for i, (change, tensors) in enumerate(program.calls):
        exec(change, scope)
        batch = eval(tensors, scope, {"a": draw(), "b": draw(), "u": draw(3)})
        step = step or make_step(m, optimizer, scope["loss_fn"], (*batch, 0.5))
        batches.append((*batch, m.h))
        loss = step(*batch, 0.25 * (i + 1))
        tensors = [loss, *m.parameters(), m.buffer, m.h, *scope["history"], scope["outside"]]
        tensors += [getattr(m, "kept", loss), *(x for batch in batches for x in batch)]
        leaves = [*m.parameters(), scope["outside"], *(x for x in batch if x.grad is not None)]
        grads = [None if x.grad is None else x.grad.clone() for x in leaves]
        flags = [x.requires_grad for x in m.parameters()]
        seen.append(([x.detach().clone() for x in tensors], grads, flags, dict(scope["state"])))
    return seen


def eager(m: nn.Module, optimizer: Any, loss_fn: Any, example: Any) -> Callable[..., Tensor]:
    def step(*batch: Any) -> Tensor:
        optimizer.zero_grad()
        loss = loss_fn(m, *batch)
        loss.backward()
        optimizer.step()
        return loss

    return step


def by_backend(m: nn.Module, optimizer: Any, loss_fn: Any, example: Any) -> Callable[..., Tensor]:
    torch.compiler.reset()
    return eager(m, optimizer, torch.compile(loss_fn, backend=backend), example)


def by_dynamo_alone(m: nn.Module, optimizer: Any, loss_fn: Any, example: Any) -> Any:
    torch.compiler.reset()
    return eager(m, optimizer, torch.compile(loss_fn, backend="eager"), example)


def write_program(seed: int) -> Program:
    """Each line is kept if eager PyTorch still runs the whole."""
    chance = random.Random(seed)
    batch = pick(chance, BATCHES)
    batches = [batch if chance.random() < 0.85 else pick(chance, BATCHES) for _ in range(CALLS)]
    changes = ["pass", *(pick(chance, CHANGES) for _ in range(CALLS - 1))]
    program, names = Program([], list(zip(changes, batches, strict=True))), list("abwv")
    names += ["other", "buffer"]
    for _ in range(chance.randint(4, 10)):
        kind = chance.choices((VIEWS, VALUES, WRITES, EFFECTS), (3, 3, 3, 1))[0]
        x, y = (chance.choice(names + names[6:] * 2) for _ in range(2))
        line = pick(chance, kind).replace("X", x).replace("Y", y)
        name = f"x{len(names)}" if kind in (VIEWS, VALUES) else None
        program.lines.append(f"{name} = {line}" if name else line)
        try:
            observations(program, eager)
        except (RuntimeError, IndexError, TypeError):
            program.lines.pop()
        else:
            names += [name] if name else []
    return program


def agree(actual: Any, expected: Any) -> None:
    torch.testing.assert_close(actual, expected, rtol=1e-7, atol=1e-9, check_stride=False)


def check(seed: int, way: str) -> str:
    """Gives "right" or "refused", or raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = write_program(seed)
        expected = observations(program, eager)
        try:
            make_step = argand.torch.compile_step if way == "step" else by_backend
            agree(observations(program, make_step), expected)
        except argand.torch.TraceError as error:
            return "refused: " + str(error).split(": ", 1)[-1][:60]
        except Exception as error:
            if way == "step" and "reads no parameter" in str(error):
                return "refused: nothing to train"
            if way == "backend" and "backward through the graph a second time" in str(error):
                return "refused: a segment is freed as one node"
            if way == "backend" and not is_followed_by_dynamo(program, expected):
                return "refused: Dynamo itself differs from eager"
            if not is_well_conditioned(program, expected):
                return "refused: eager itself differs after a change in the last bit"
            raise AssertionError(f"seed {seed}, by {way}:\n{program}") from error
    return "right"


def is_followed_by_dynamo(program: Program, expected: Any) -> bool:
    try:
        agree(observations(program, by_dynamo_alone), expected)
    except Exception:
        return False
    return True


def is_well_conditioned(program: Program, expected: Any) -> bool:
    def nudged(m: nn.Module, *rest: Any) -> Callable[..., Tensor]:
        for parameter in m.parameters():
            parameter.data *= 1 + sys.float_info.epsilon
        return eager(m, *rest)

    try:
        agree(observations(program, nudged), expected)
    except AssertionError:
        return False
    return True


def main() -> None:
    os.environ["ARGAND_CACHE_DIR"] = os.environ.get("ARGAND_CACHE_DIR", "")
    torch.set_num_threads(1)
    first, count = map(int, sys.argv[1:3])
    outcomes: collections.Counter[str] = collections.Counter()
    for seed in range(first, first + count):
        for way in sys.argv[3:] or ("step", "backend"):
            try:
                outcomes[f"{way} {check(seed, way)}"] += 1
            except AssertionError as error:
                outcomes[f"{way} wrong"] += 1
                print(f"{error}\n{error.__cause__!r:.600}\n", flush=True)
    for outcome, times in outcomes.most_common():
        print(times, outcome)
    sys.exit(any(outcome.endswith("wrong") for outcome in outcomes))


if __name__ == "__main__":
    main()
