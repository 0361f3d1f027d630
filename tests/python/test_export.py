"""report, export and save, and a model on a CUDA device as far as it can be tested without one."""

import copy
import io
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch._subclasses import FakeTensorMode
from twins import Twins, adam, assert_close, eager_step, mse

from argand import _runtime
from argand.torch import compile_step
from argand.torch._unchecked import Unchecked


def test_argand_run_continues_a_saved_run(tmp_path: Path, build_dir: Path) -> None:
    model = nn.Sequential(nn.Linear(4, 2, bias=False), nn.BatchNorm1d(2)).double()
    model[0].weight.data = model[0].weight.data.T.contiguous().T
    twins = Twins(model, adam)
    twins.step.export(tmp_path / "m.argand")
    twins.check(steps=2)
    for optimizer in twins.optimizers:
        optimizer.param_groups[0]["lr"] = 0.05
    twins.step.save(tmp_path / "state")
    save_file(dict(zip("xy", twins.batch, strict=True)), tmp_path / "data")
    flags = ["--state=state", "--data=data", "--steps=2", "--save=final"]
    subprocess.run([build_dir / "bin" / "argand-run", "m.argand", *flags], cwd=tmp_path, check=True)

    for _ in range(2):
        eager_step(twins.eager_model, twins.eager_optimizer, mse, *twins.batch)
    final, expected = load_file(tmp_path / "final"), twins.eager_model.state_dict()
    assert_close({name: final[name] for name in expected}, expected)
    with pytest.raises(OSError, match="missing"):
        twins.step.save(tmp_path / "missing" / "state")


def test_the_report_counts_the_exported_step(tmp_path: Path) -> None:
    model, x = nn.Linear(4, 4, bias=False), torch.ones(4, 4)
    step = compile_step(model, None, lambda model, x: (model.weight * x).sum(), x)
    step.export(tmp_path / "m.argand", target="cuda", architecture="sm_90")
    artifact = _runtime.Artifact((tmp_path / "m.argand").read_bytes())
    report = step.report(target="cuda", architecture="sm_90")
    assert (report.launches, report.arena_bytes) == (artifact.node_count, artifact.arena_bytes)
    # It must read the weight and x, and write the gradient and the loss.
    assert 3 * 64 + 4 <= report.bytes_moved <= 3 * (3 * 64 + 4)
    with pytest.raises(ValueError, match="'cpu' or 'cuda'"):
        step.report(target="tpu")


def test_a_model_of_fake_cuda_tensors_compiles_for_cuda() -> None:
    def report(device: str, target: str | None) -> object:
        model = nn.Sequential(nn.Linear(4, 6, device=device), nn.Linear(6, 2, device=device))
        batch = torch.empty(5, 4, device=device), torch.empty(5, 2, device=device)
        return compile_step(model, adam(model), mse, batch).report(target)

    expected = report("cpu", "cuda")
    with FakeTensorMode():
        assert report("cuda", None) == expected


def test_borrowed_pointers_and_stream_order(
    tmp_path: Path, stand_in_environment: dict[str, str]
) -> None:
    def loss_fn(model: nn.Module, x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        return (model["w"] * x)[index].sum()

    model = nn.ParameterDict({"w": torch.zeros(4)})
    batch = torch.ones(4), torch.arange(4)
    step = compile_step(model, torch.optim.SGD(model.parameters()), loss_fn, batch)
    step.export(tmp_path / "m.argand", target="cuda")
    script = Path(__file__).with_name("foreign_stream.py")
    command = [sys.executable, script, tmp_path / "m.argand"]
    subprocess.run(command, env=stand_in_environment, check=True)


def test_a_gpu_result_polls_when_it_or_what_is_made_of_it_is_used() -> None:
    faults: list[Exception] = []

    def poll() -> None:
        if faults:
            raise faults.pop()

    for use in (float, str, torch.Tensor.item, "{:.1f}".format, lambda x: torch.stack([x, x])):
        result, total = Unchecked.of(torch.tensor(3.0), poll), torch.ones(())
        total += 2 * result
        for tensor in (result, total):
            faults.append(IndexError())
            with pytest.raises(IndexError):
                use(tensor)
        assert total.item() == 7


def test_a_gpu_result_is_saved_shown_and_fed_back_as_a_plain_tensor() -> None:
    result = Unchecked.of(torch.tensor(3.0), lambda: None)
    assert (f"{result:.2f}", repr(result)) == ("3.00", "tensor(3.)")
    torch.save({"loss": result}, file := io.BytesIO())
    for plain in (torch.load(io.BytesIO(file.getvalue()))["loss"], copy.deepcopy(result)):
        assert type(plain) is torch.Tensor and plain == 3
    losses = type("Losses", (list,), {})([result, result + 1])
    pair, other = torch.stack(losses), torch.ones(2)
    assert pair.max(0).values == 4 and pair.shape.numel() == 2 and pair.to_sparse().is_sparse
    assert pair.clone().detach_().tolist() == [3, 4]
    assert other.to(pair) is other and type(other) is torch.Tensor
    twins = Twins()
    twins.check(*(Unchecked.of(x.clone(), lambda: None) for x in twins.batch))
    model, x = nn.Linear(2, 1), Unchecked.of(torch.ones(2), lambda: None)
    step = compile_step(model, None, lambda model, x: (model(x) * result).sum(), x)
    assert step(x).item() == pytest.approx(3 * model(torch.ones(2)).item())
