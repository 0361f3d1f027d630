"""The cache of compiled steps on disk."""

from pathlib import Path
from typing import Any

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from argand import _cache, _graph
from argand.torch import compile_step


@pytest.fixture
def compilations(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> list[Any]:
    calls, compile_program = [], _graph.compile
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(
        _graph, "compile", lambda *a, **k: calls.append(k) or compile_program(*a, **k)
    )
    return calls


def take_step(lr: float = 0.5, scale: float = 1.0, **options: Any) -> None:
    model, x = nn.Linear(1, 1, bias=False), torch.ones(1)
    before, optimizer = model.weight.item(), torch.optim.SGD(model.parameters(), lr)
    compile_step(model, optimizer, lambda model, x: scale * model(x).sum(), x, **options)(x)
    assert model.weight.item() == pytest.approx(before - lr * scale, abs=1e-6)


def test_the_key_covers_what_matters(compilations: list[Any], monkeypatch: Any) -> None:
    take_step()
    take_step(lr=0.25)
    assert len(compilations) == 1
    take_step(scale=2.0)
    take_step(precision="32")
    monkeypatch.setattr(_cache, "compiler_build", lambda: "another")
    take_step()
    assert len(compilations) == 4


def test_tf32_follows_pytorchs_switches(compilations: list[Any]) -> None:
    matmul, convolution = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    before = matmul.fp32_precision, convolution.fp32_precision

    def options() -> tuple[bool, bool]:
        step.report()
        return compilations[-1]["tf32"], compilations[-1]["tf32_convolutions"]

    with FakeTensorMode():
        x = torch.empty(2, device="cuda")
        step = compile_step(nn.Linear(2, 1, device="cuda"), None, lambda m, x: m(x).sum(), x)
        default = step._dispatcher.variant_for((x,))
        assert options() == (False, True)
        try:
            with torch.backends.cudnn.flags(enabled=False):
                assert options() == (False, False)
            matmul.fp32_precision, convolution.fp32_precision = "tf32", "tf32"
            assert options() == (True, True)
            rounding = step._dispatcher.variant_for((x,))
            convolution.fp32_precision = "ieee"
            assert options() == (True, False)
            assert len({default, rounding, step._dispatcher.variant_for((x,))}) == 3
        finally:
            matmul.fp32_precision, convolution.fp32_precision = before
        assert step._dispatcher.variant_for((x,)) is default


def test_a_damaged_file_is_replaced(compilations: list[Any], tmp_path: Path) -> None:
    take_step()
    (path,) = (tmp_path / "cache").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:100], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        take_step()
        assert path.read_bytes() == whole


def test_an_unusable_directory_only_warns(compilations: list[Any], tmp_path: Path) -> None:
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(UserWarning, match="could not be cached"):
        take_step()
