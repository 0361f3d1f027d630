"""Times the MLP's training step under Argand and under PyTorch eager, on this machine's CPU."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import torch

# As in mlp_step.cc.
STEPS = 500
WARM_UP_STEPS = 50


def time_argand(benchmarks: str) -> float:
    """Returns the mean time of a step in milliseconds."""
    command = [benchmarks, "--benchmark_filter=^MlpStep/", "--benchmark_format=json"]
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    (result,) = json.loads(finished.stdout)["benchmarks"]
    if result.get("error_occurred"):
        sys.exit(f"compare.py: {result['error_message']}")
    return float(result["real_time"])


def time_pytorch() -> float:
    """Returns the mean time of a step in milliseconds."""
    torch.manual_seed(1)
    model = torch.nn.Sequential(
        torch.nn.Linear(784, 256),
        torch.nn.ReLU(),
        torch.nn.Linear(256, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    batches = [(x, x[:, :10].argmax(1)) for x in torch.rand(WARM_UP_STEPS + STEPS, 64, 784)]

    def train(some: slice) -> None:
        for images, labels in batches[some]:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    train(slice(WARM_UP_STEPS))
    start = time.perf_counter()
    train(slice(WARM_UP_STEPS, None))
    return 1000 * (time.perf_counter() - start) / STEPS


def describe(name: str, times: list[float]) -> str:
    median = statistics.median(times)
    return f"{name:<28}{median:7.3f} ms a step ({min(times):.3f} to {max(times):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", help="the argand-benchmarks program")
    parser.add_argument("--rounds", type=int, default=5, help="how often to time each (default: 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)

    # The two take turns, so that a change in the machine's load reaches both.
    argand, pytorch = [], []
    for _ in range(options.rounds):
        argand.append(time_argand(options.benchmarks))
        pytorch.append(time_pytorch())

    print(f"784-256-128-10 MLP, batch 64, Adam, {threads} threads; median of {options.rounds}")
    print(describe("Argand", argand))
    print(describe(f"PyTorch {torch.__version__} eager", pytorch))
    ratio = statistics.median(pytorch) / statistics.median(argand)
    print(f"{'PyTorch / Argand':<28}{ratio:7.2f}")


if __name__ == "__main__":
    main()
