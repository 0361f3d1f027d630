"""argand-run on files that NumPy and the safetensors package wrote."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

ELEMENTS = {"b": "i1", "i": "i64", "u": "i64", "f": "f64", "c": "complex<f32>"}


@pytest.fixture
def load_state(tmp_path: Path, build_dir: Path):
    """Gives `--state` to a step whose states have the widest type of each array's kind."""

    def load(arrays: dict[str, np.ndarray], state: str) -> subprocess.CompletedProcess:
        arguments = ", ".join(
            f"%{i}: tensor<{''.join(f'{n}x' for n in a.shape)}{ELEMENTS[a.dtype.kind]}>"
            f' {{argand.state = "{name}"}}'
            for i, (name, a) in enumerate(arrays.items())
        )
        (tmp_path / "m.mlir").write_text(f"func.func @step({arguments}) {{ return }}")
        tools = build_dir / "bin"
        compile_it = [tools / "argand-compile", "m.mlir", "-o", "m.argand"]
        subprocess.run(compile_it, cwd=tmp_path, check=True)
        run = [tools / "argand-run", "m.argand", "--state", state, "--save", "/dev/stdout"]
        return subprocess.run(run, cwd=tmp_path, capture_output=True, check=False)

    return load


def assert_saved(result: subprocess.CompletedProcess, arrays: dict[str, np.ndarray]) -> None:
    assert result.returncode == 0, result.stderr
    saved = safetensors.numpy.load(result.stdout)
    assert saved.keys() == arrays.keys()
    for name, array in arrays.items():
        assert saved[name].shape == array.shape, name
        np.testing.assert_array_equal(saved[name], array, err_msg=name)


def sample(dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Distinct values, with the extremes of an integer type among them."""
    values = list(range(24))
    if dtype.kind in "iu":
        values[:2] = min(np.iinfo(dtype).max, 2**63 - 1), np.iinfo(dtype).min
    elif dtype.kind != "b":
        values = [(n - 9) / 4 * (1 - 2j if dtype.kind == "c" else 1) for n in values]
    return np.array(values[: np.prod(shape, dtype=int)], dtype).reshape(shape)


CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
SHAPES = [(2, 3, 4), (), (3, 0)]


def test_npy_files_of_every_dtype_order_and_version(tmp_path: Path, load_state) -> None:
    arrays = {}
    kinds = itertools.product([*CODES, "c16"], "<>", "CF", SHAPES)
    for i, (code, byte_order, order, shape) in enumerate(kinds):
        array = np.asarray(sample(np.dtype(byte_order + code), shape), order=order)
        arrays[name := f"{code}.{order}.{i}"] = array
        with (tmp_path / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(1 + i // len(SHAPES) % 3, 0))
    assert_saved(load_state(arrays, "."), arrays)


def test_safetensors_of_every_dtype(tmp_path: Path, load_state) -> None:
    arrays = {
        f"{code}.{len(shape)}": sample(np.dtype(code), shape)
        for code, shape in itertools.product(CODES, SHAPES)
    }
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    for dtype in torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16:
        tensors[str(dtype)] = torch.arange(256, dtype=torch.uint8).view(dtype)
        arrays[str(dtype)] = tensors[str(dtype)].double().numpy()
    safetensors.torch.save_file(tensors, tmp_path / "state", {"format": "pt"})
    assert_saved(load_state(arrays, "state"), arrays)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.array([2**63], np.uint64)), "does not fit i64"),
        (lambda file: np.save(file, np.array([1j])), "would lose the imaginary parts"),
        (lambda file: np.save(file, np.array(["a"])), "no dtype for NumPy's '<U1'"),
        (lambda file: np.savez(file, w=np.ones(1)), "but a zip archive"),
        (lambda file: torch.save({"w": torch.ones(1)}, file), "but a zip archive"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path: Path, load_state, write, cause) -> None:
    with (tmp_path / "weights").open("wb") as file:
        write(file)
    result = load_state({"w": np.ones(1)}, "weights")
    assert result.returncode == 1
    assert result.stderr.decode().startswith("argand-run: weights: ")
    assert cause in result.stderr.decode()
