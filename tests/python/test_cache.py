"""The cache of compiled steps on disk."""

import errno
import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from argand import _cache, _graph, _runtime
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


def entry_of(directory: Path, scale: float) -> Path:
    """Takes a step that is not in the cache, and returns its new file."""
    before = set(directory.glob("*.argand"))
    take_step(scale=scale)
    (path,) = set(directory.glob("*.argand")) - before
    return path


def test_the_least_recently_used_go_first(compilations, tmp_path, monkeypatch) -> None:
    cache = tmp_path / "cache"
    entries = [entry_of(cache, scale) for scale in (2.0, 3.0, 4.0)]
    for age, path in enumerate(entries):
        os.utime(path, (age, age))
    monkeypatch.setenv("ARGAND_CACHE_SIZE", str(entries[0].stat().st_size * 7 // 2))
    take_step(scale=2.0)
    newest = entry_of(cache, 5.0)
    assert set(cache.iterdir()) == {entries[0], entries[2], newest}
    assert len(compilations) == 4


def test_a_new_entry_outlasts_one_from_the_future(compilations, tmp_path, monkeypatch) -> None:
    first = entry_of(tmp_path / "cache", 2.0)
    os.utime(first, (2**32, 2**32))
    monkeypatch.setenv("ARGAND_CACHE_SIZE", str(first.stat().st_size * 3 // 2))
    assert [entry_of(tmp_path / "cache", 3.0)] == list(first.parent.iterdir())


def test_an_entry_larger_than_the_cache_displaces_none(compilations, tmp_path, monkeypatch) -> None:
    small = tmp_path / "cache" / f"{'0' * 64}.argand"
    small.parent.mkdir()
    small.write_bytes(b"small")
    monkeypatch.setenv("ARGAND_CACHE_SIZE", "100")
    take_step()
    assert list(small.parent.iterdir()) == [small]


def test_only_the_caches_own_files_are_deleted(compilations, tmp_path, monkeypatch) -> None:
    cache = tmp_path / "cache"
    own = entry_of(cache, 2.0)
    (cache / f"{'a' * 64}.argand").mkdir()
    for name in ("model.argand", "notes", f"{own.name}.bak", f"{'a' * 64}.argand/{own.name}"):
        (cache / name).write_bytes(own.read_bytes())
    (cache / f"{'b' * 64}.argand").symlink_to("model.argand")
    others = set(cache.rglob("*")) - {own}
    monkeypatch.setenv("ARGAND_CACHE_SIZE", "0")
    take_step(scale=3.0)
    assert set(cache.rglob("*")) == others


def test_a_read_only_cache_serves(compilations, monkeypatch) -> None:
    take_step()
    # Permissions would not stop root.
    refuse = mock.Mock(side_effect=OSError(errno.EROFS, "Read-only file system"))
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(_runtime, "write_file", refuse)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        take_step()
    assert refuse.call_count == len(compilations) == 1


@pytest.mark.parametrize(
    ("text", "size"),
    [("", 2**30), ("0", 0), ("1000", 1000), ("2k", 2048), ("1.5 GiB", 3 << 29), ("3MB", 3 << 20)],
)
def test_sizes(text: str, size: int, monkeypatch: Any) -> None:
    monkeypatch.setenv("ARGAND_CACHE_SIZE", text)
    assert _cache.cache_size() == size


@pytest.mark.parametrize("text", ["-1", "lots", "1X", "G", "nan", "1,5G", "9" * 400])
def test_a_bad_size_is_refused(text: str, compilations: list[Any], monkeypatch: Any) -> None:
    monkeypatch.setenv("ARGAND_CACHE_SIZE", text)
    with pytest.raises(ValueError, match=f"ARGAND_CACHE_SIZE must be .* but is '{text}'"):
        take_step()
    assert not compilations


CHURN = """
import random, sys
from argand import _cache, _graph

random.seed(sys.argv[1])
for size in random.choices(range(1, 7), k=30):
    program = _graph.Program()
    program.add_entry("step", {"y": -program.input("x", _graph.DType.f32, [size])})
    artifact = _cache.compile_cached(program, "cpu", "x86-64-v2", "")
    assert [list(buffer.shape) for buffer in artifact.buffers] == [[size]] * 2
"""


def test_processes_read_write_and_evict_at_once(tmp_path: Path) -> None:
    size = 12 << 10
    environment = {**os.environ, "ARGAND_CACHE_DIR": str(tmp_path), "ARGAND_CACHE_SIZE": str(size)}
    command = [sys.executable, "-W", "error", "-c", CHURN]
    processes = [subprocess.Popen([*command, str(seed)], env=environment) for seed in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    kept = [path.read_bytes() for path in tmp_path.iterdir()]
    assert 0 < len(kept) < 6 and sum(map(len, kept)) <= size
    for contents in kept:
        assert _runtime.Artifact(contents).architecture == "x86-64-v2"
