"""One error lists every obstacle, each at its line, and the refused calls have had no effect."""

import inspect
import itertools
import math
import random
import re
import runpy
import subprocess
import time

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset
from twins import sgd, small_batch, small_model

import argand.torch


def marked_lines(function):
    lines, first = inspect.getsourcelines(function)
    return [first + i for i, line in enumerate(lines) for _ in range(line.count(" Refused."))]


def listed_lines(step, *arguments, file=__file__):
    with pytest.raises(argand.torch.TraceError) as caught:
        step(*arguments)
    print(caught.value)
    listed = re.findall(rf"^ +{re.escape(str(file))}:(\d+):", str(caught.value), re.MULTILINE)
    return sorted(map(int, listed))


def assert_lists_marked_lines(function, *arguments):
    step = argand.torch.compile(function)
    step(*arguments)
    assert listed_lines(step, *arguments) == marked_lines(function)


def test_calls_that_are_not_made(tmp_path):
    model, counts, file = small_model(), itertools.count(), tmp_path / "log"
    optimizer = sgd(model)

    def step(x, y):
        start = time.time()  # Refused.
        seed = next(counts)  # Refused.
        torch.manual_seed(seed)  # Refused.
        loss = (model(x * math.exp(-start / 1e9)) - y).square().mean()
        loss.backward()
        optimizer.step()
        with open(file, "w") as log:  # Refused.
            log.write(f"{loss.item():.3f}")
        torch.save(model.state_dict(), file)  # Refused.
        subprocess.run(["touch", file], check=False)  # Refused.
        torch.unique(y).sum()  # Refused.
        torch.nonzero(x).sum()  # Refused.
        x.data_ptr()  # Refused.
        return time.perf_counter() - start  # Refused.

    function = argand.torch.compile(step)
    function(*small_batch())
    file.unlink()
    state = torch.get_rng_state()
    batch = torch.ones(5, 4).double(), torch.ones(5, 2).double()
    assert listed_lines(function, *batch) == marked_lines(step)
    assert next(counts) == 1 and not file.exists() and torch.get_rng_state().equal(state)


def test_batches_from_iterators():
    model, pairs = small_model(), iter([small_batch()] * 9)
    loader = iter(DataLoader(TensorDataset(*small_batch()), 1))

    def step():
        x, y = next(pairs)  # Refused.
        assert x.dim() == 2
        total = (model(x) - y).square().mean()
        _, _ = next(loader)  # Refused.
        for u, _ in itertools.islice(pairs, 2):  # Refused.
            total += model(u).sum()
        total.backward()
        return time.monotonic()  # Refused.

    assert_lists_marked_lines(step)


def test_a_loop_over_an_iterator():
    numbers = itertools.count()

    def step(x):
        for n in numbers:  # Refused.
            x = x * n
            break
        return time.time()  # Refused.

    assert_lists_marked_lines(step, torch.ones(1))


def test_a_loop_that_waits_for_a_refused_result_ends():
    def step(x):
        now = time.time()  # Refused.
        while not now > 0:
            x = x + 1
        return x

    assert_lists_marked_lines(step, torch.ones(1))


def test_what_the_step_keeps():
    kept = torch.nn.Module()

    def step(x):
        kept.__dict__["a"] = torch.nn.Linear(1, 1)  # Refused.
        first["b"] = torch.nn.Parameter(x * 2)  # Refused.

    first = {}
    assert_lists_marked_lines(step, torch.ones(1))


def test_several_on_one_line():
    counts, kept = itertools.count(), {}

    def step(x):
        x = x * time.time() + next(counts) + x.unique().sum()  # Refused. Refused. Refused.
        kept["a"] = torch.nn.Linear(1, 1), torch.nn.Parameter(x)  # Refused. Refused.

    assert_lists_marked_lines(step, torch.ones(1))


def test_a_refused_term_does_not_hide_the_backward_pass_or_the_optimizer():
    model = small_model()

    def hook(gradient):
        return gradient * time.time()  # Refused.

    def step(x, y):
        (scores := model(x)).register_hook(hook)
        (torch.unique(y).sum() * (scores - y).square().mean()).backward()  # Refused.
        with torch.no_grad():
            for parameter in (each for each in model.parameters() if each.grad is not None):
                parameter -= parameter.grad.nonzero().sum()  # Refused.

    function = argand.torch.compile(step)
    function(*small_batch())
    assert listed_lines(function, *small_batch()) == marked_lines(hook) + marked_lines(step)


def test_a_loss_for_compile_step():
    model, kept = small_model(), {}
    scaled = 2 * model[0].bias

    def loss_fn(model, x, y):
        kept["weight"] = torch.nn.Parameter(x * 2)  # Refused.
        offset = scaled.sum()  # Refused.
        return (model(x) - y + offset).square().mean() * time.time()  # Refused.

    arguments = model, sgd(model), loss_fn, small_batch()
    assert listed_lines(argand.torch.compile_step, *arguments) == marked_lines(loss_fn)


SCRIPT = """
import datetime, itertools, os, queue, random, threading, time
import concurrent.futures, torch
model, kept, log = torch.nn.Linear(4, 2).double(), {}, []
optimizer = torch.optim.Adam(model.parameters())
counts, jobs, lock = itertools.count(), queue.Queue(), threading.Lock()
stopped, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor(1)
numbers, sobol = (n for n in range(99)), torch.quasirandom.SobolEngine(2)
def step(x, y):
    loss = (model(x) - y).square().mean()
""".lstrip()
OBSTACLES = [
    "loss = loss * time.time()",
    "loss = next(counts) + loss",
    "loss = loss + torch.unique(y).sum()",
    "loss = loss + sobol.draw(2).sum()",
    "log.append(datetime.datetime.now())",
    "log.append(max(*itertools.islice(numbers, 2)))",
    "kept['size'] = os.path.getsize(__file__)",
    "kept['draw'] = random.Random().random()",
    "kept['module'] = torch.nn.Linear(1, 1)",
    "kept['parameter'] = torch.nn.Parameter(x * 2)",
    "print(f'{x.data_ptr()}')",
    "torch.manual_seed(0)",
    "torch.save(model.state_dict(), __file__ + '.pt')",
    "threading.Thread(target=int).start()",
    "jobs.put(1)",
    "stopped.set()",
    "log.append(pool.submit(int).result())",
]
HARMLESS = [
    "loss = loss + x.square().mean()",
    "log.append(loss.item())",
    "kept['last'] = loss.detach()",
    "print(f'{loss.item():.2f}')",
    "lock.acquire(); lock.release()",
]


@pytest.mark.parametrize("seed", range(25))
def test_any_mixture_is_listed_whole(tmp_path, seed):
    draw, file = random.Random(seed), tmp_path / "script.py"
    lines = draw.sample(OBSTACLES, draw.randint(2, 6)) + draw.sample(HARMLESS, 3)
    draw.shuffle(lines)
    lines.insert(draw.randrange(len(lines)), "loss.backward(); optimizer.step(); loss = loss.data")
    file.write_text(SCRIPT + "".join(f"    {line}\n" for line in lines))
    step = argand.torch.compile(runpy.run_path(str(file))["step"])
    step(*small_batch())
    first = SCRIPT.count("\n") + 1
    expected = [first + i for i, line in enumerate(lines) if line in OBSTACLES]
    assert listed_lines(step, *small_batch(), file=file) == expected


@pytest.mark.parametrize(
    "save", [torch.save, lambda x, name: torch._C.PyTorchFileWriter(name).write_end_of_file()]
)
def test_a_refused_save_leaves_the_earlier_file(tmp_path, save):
    file = tmp_path / "best.pt"
    step = argand.torch.compile(lambda x: save(x, str(file)))
    step(torch.ones(1))
    file.write_text("earlier")
    with pytest.raises(argand.torch.TraceError, match="save them after the call"):
        step(torch.ones(1))
    assert file.read_text() == "earlier"


def test_a_checkpoint_that_reads_what_it_updates():
    norm, count = torch.nn.BatchNorm1d(4, momentum=None).double(), torch.zeros(())

    def counting(x):
        result = (x * count).sin()
        count.add_(1)
        return result

    for part in (norm, counting):
        step = argand.torch.compile(
            lambda x, part=part: checkpoint(part, x, use_reentrant=False).sum().backward()
        )
        step(small_batch()[0].requires_grad_())
        with pytest.raises(argand.torch.TraceError, match="it reads that tensor"):
            step(small_batch()[0].requires_grad_())
