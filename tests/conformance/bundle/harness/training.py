"""`python -m harness.training DEVICE FOLDER [LEAST ACCURACY]` trains the demo's MLP from PyTorch.

The folder has Fashion-MNIST's files. Without the training set, a fifth of the test set is held out.
Eager PyTorch trains a copy on the CPU. The step is also exported for CUDA, and replayed by the two
loaders that have no PyTorch to find NVIDIA's libraries for them.
"""

import contextlib
import copy
import gzip
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from argand.torch import CompiledStep, compile_step

_EPOCHS, _BATCH = 5, 64
# Rounding soon sends two runs their own ways, so only the first losses are compared.
_COMPARED_STEPS, _REPLAYED_STEPS = 10, 4
_LOSS_TOLERANCE, _ACCURACY_TOLERANCE = 1e-4, 0.02
_LOAD = """
import argand, numpy as np
model = argand.load("step.argand", "state")
x, labels = (np.split(np.load(f"data/{name}.npy"), %d) for name in ("x", "labels"))
np.save("loaded", [model(*batch)["loss"] for batch in zip(x, labels)])
"""


def _read(folder: Path, part: str) -> TensorDataset:
    def elements(name: str, header_bytes: int) -> torch.Tensor:
        contents = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(contents[header_bytes:]), dtype=torch.uint8)

    images = elements("images-idx3", 16).view(-1, 784) / 255
    return TensorDataset(images, elements("labels-idx1", 8).long())


def _datasets(folder: Path) -> tuple[TensorDataset, TensorDataset]:
    test = _read(folder, "t10k")
    if any(folder.glob("train-*")):
        return _read(folder, "train"), test
    return TensorDataset(*test[: len(test) * 4 // 5]), TensorDataset(*test[len(test) * 4 // 5 :])


def _loss(model: nn.Module, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(model(x), labels)


def _batches(data: TensorDataset, **options: Any) -> DataLoader:
    order = torch.Generator().manual_seed(0)
    return DataLoader(data, _BATCH, shuffle=True, generator=order, **options)


def _train(
    step: Callable[..., torch.Tensor], optimizer: Any, batches: DataLoader, device: str
) -> torch.Tensor:
    """Gives the losses, none of which it reads on the way."""
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 - epoch / _EPOCHS)
    losses = []
    for _ in range(_EPOCHS):
        for batch in batches:
            losses.append(step(*(x.to(device, non_blocking=True) for x in batch)))
        schedule.step()
    return torch.tensor(torch.stack(losses).tolist())


def _train_eagerly(model: nn.Module, data: TensorDataset) -> torch.Tensor:
    optimizer = torch.optim.Adam(model.parameters())

    def step(*batch: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = _loss(model, *batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return _train(step, optimizer, _batches(data), "cpu")


@contextlib.contextmanager
def _logger(device: str) -> Iterator[None]:
    """A thread that keeps waiting for the whole GPU. What it raises is raised here."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.002):
            getattr(torch, device).synchronize()

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watching.result()


def _accuracy(model: nn.Module, data: TensorDataset) -> float:
    x, labels = data.tensors
    return float((model.cpu()(x).argmax(1) == labels).double().mean())


def _assert_same_losses(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual, expected, rtol=_LOSS_TOLERANCE, atol=0)


def _export(step: CompiledStep, data: TensorDataset, folder: Path) -> None:
    step.export(folder / "step.argand", "cuda")
    step.save(folder / "state")
    batches = itertools.islice(_batches(data), _REPLAYED_STEPS)
    (folder / "data").mkdir()
    for name, parts in zip(("x", "labels"), zip(*batches, strict=True), strict=True):
        np.save(folder / "data" / name, torch.cat(parts).numpy())


def _check_export(folder: Path, expected: torch.Tensor, launches: int) -> None:
    def run(*command: str) -> str:
        environment = {**os.environ, "GPUSIM_PROFILE": "graph"}
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    flags = ["--state=state", "--data=data", f"--steps={len(expected)}", "--expect=expected"]
    (folder / "expected").mkdir()
    np.save(folder / "expected" / "loss", expected.numpy())
    said = run("argand-run", "step.argand", *flags, f"--rtol={_LOSS_TOLERANCE}", "--atol=0")
    # The stand-in driver lists the nodes of the graph that it launched last.
    if "Stand-in" in said:
        assert len(json.loads((folder / "graph").read_text())) == launches
    run(sys.executable, "-c", _LOAD % len(expected))
    _assert_same_losses(torch.from_numpy(np.load(folder / "loaded.npy")), expected)


def main(device: str, folder: str, least_accuracy: str = "0.8") -> None:
    training, test = _datasets(Path(folder))
    torch.manual_seed(0)
    layers = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    reference = nn.Sequential(*layers)
    model = copy.deepcopy(reference).to(device)
    expected = _train_eagerly(reference, training)

    optimizer = torch.optim.Adam(model.parameters())
    with tempfile.TemporaryDirectory() as exported, _logger(device):
        print("Compiling", file=sys.stderr)
        step = compile_step(model, optimizer, _loss, [x.to(device) for x in training[:_BATCH]])
        _export(step, training, Path(exported))
        launches = step.report("cuda").launches

        print("Training", file=sys.stderr)
        batches = _batches(training, num_workers=1, pin_memory=device == "cuda")
        start = time.perf_counter()
        losses = _train(step, optimizer, batches, device)
        seconds = time.perf_counter() - start
        accuracy, eager_accuracy = _accuracy(model, test), _accuracy(reference, test)
        print(
            f"accuracy {accuracy:.1%} (eager {eager_accuracy:.1%}), "
            f"{len(losses)} steps on {device} in {seconds:.1f} s with their loader"
        )
        _assert_same_losses(losses[:_COMPARED_STEPS], expected[:_COMPARED_STEPS])
        assert accuracy >= max(float(least_accuracy), eager_accuracy - _ACCURACY_TOLERANCE)

        _check_export(Path(exported), expected[:_REPLAYED_STEPS], launches)
        print(f"its export gives the CPU's losses, as one graph of {launches} launches")


if __name__ == "__main__":
    main(*sys.argv[1:])
