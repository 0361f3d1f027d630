"""argand-run and argand.load on files that NumPy and the safetensors package wrote."""

import itertools
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import argand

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


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files(tmp_path: Path, load_state, monkeypatch, save, zip64) -> None:
    if zip64:
        # Sizes, offsets and the directory are then written as in an archive beyond 4 GiB.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    arrays = {
        f"{code}.{order}.{len(shape)}": np.asarray(sample(np.dtype(">" + code), shape), order=order)
        for code, order, shape in itertools.product(CODES, "CF", SHAPES)
    }
    # It is longer than the block on which a file of the wrong kind is refused.
    arrays["long"] = np.random.default_rng(0).normal(size=20_000)
    save(tmp_path / "state.npz", **arrays, classes=["cat", "dog"], notes={"pickled": True})
    assert (b"PK\6\6" in (tmp_path / "state.npz").read_bytes()) == zip64
    assert_saved(load_state(arrays, "state.npz"), arrays)
    loaded = argand.load(tmp_path / "m.argand", tmp_path / "state.npz").state
    np.testing.assert_array_equal(loaded["long"], arrays["long"])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_file_is_refused(tmp_path: Path, load_state, save) -> None:
    arrays = {"w": np.arange(100.0)}
    save(path := tmp_path / "state.npz", **arrays)
    whole = path.read_bytes()
    assert_saved(load_state(arrays, "state.npz"), arrays)
    state = argand.load(tmp_path / "m.argand").state
    for size in range(4, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"state\.npz: the file is truncated"):
            state.load(path)
    path.write_bytes(whole[:250] + bytes([whole[250] ^ 1]) + whole[251:])
    with pytest.raises(ValueError, match=r"state\.npz: tensor 'w': the zip archive is corrupt"):
        state.load(path)


def test_what_is_unused_in_a_folder_is_not_refused(tmp_path: Path, load_state) -> None:
    arrays = {"w": np.arange(3.0)}
    np.save(tmp_path / "w", arrays["w"])
    np.save(tmp_path / "classes", ["cat", "dog"])
    np.save(tmp_path / "\udcff", arrays["w"])
    (tmp_path / "empty.npy").touch()
    result = load_state(arrays, ".")
    assert_saved(result, arrays)
    assert b"has 'classes', which safetensors cannot hold" in result.stderr
    assert argand.load(tmp_path / "m.argand", tmp_path).state["w"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["token.weight", "head.weight", "middle.weight"])
def test_tied_weights_load_under_any_name_and_stay_tied(tmp_path: Path, load_state, name) -> None:
    model = torch.nn.ModuleDict(
        {key: torch.nn.Linear(2, 3, bias=False).double() for key in ("token", "head", "middle")}
    )
    model.head.weight = model.middle.weight = model.token.weight
    safetensors.torch.save_model(model, tmp_path / "tied", {"format": "pt"})
    arrays = {name: model.token.weight.detach().numpy().copy()}
    assert_saved(load_state(arrays, "tied"), arrays)

    state = argand.load(tmp_path / "m.argand", tmp_path / "tied").state
    state[name] = arrays[name] + 1
    state.save(tmp_path / "trained")
    with safetensors.safe_open(tmp_path / "trained", "np") as file:
        assert file.metadata() == dict.fromkeys(model.state_dict().keys() - {name}, name)
    safetensors.torch.load_model(model, tmp_path / "trained")
    np.testing.assert_array_equal(model.head.weight.detach(), arrays[name] + 1)


def test_extra_tensors_are_saved_again_as_they_were(tmp_path: Path, load_state) -> None:
    tensors = {"w": torch.ones(2, dtype=torch.float64)}
    for dtype in torch.int8, torch.uint64, torch.bfloat16, torch.float8_e8m0fnu:
        tensors[str(dtype)] = torch.arange(232, 256, dtype=torch.uint8).view(dtype)
    safetensors.torch.save_file(tensors, tmp_path / "state")
    stored = dict(safetensors.deserialize((tmp_path / "state").read_bytes()))
    assert dict(safetensors.deserialize(load_state({"w": np.ones(2)}, "state").stdout)) == stored

    state = argand.load(tmp_path / "m.argand", tmp_path / "state").state
    assert list(state) == ["w"]
    np.savez(tmp_path / "later", w=np.ones(2), more=np.array([[1, 2], [3, 4]], ">i2").T)
    state.load(tmp_path / "later.npz")
    state.save(tmp_path / "state")
    more = {"dtype": "I16", "shape": [2, 2], "data": bytes([1, 0, 3, 0, 2, 0, 4, 0])}
    saved = dict(safetensors.deserialize((tmp_path / "state").read_bytes()))
    assert saved == stored | {"more": more}


def test_gradcheck_takes_its_values_from_a_larger_file(tmp_path: Path, build_dir: Path) -> None:
    (tmp_path / "m.mlir").write_text("""
        !t = tensor<1xf32>
        func.func @f(%x: !t {argand.input = "x"}) -> (!t {argand.output = "y"}) {
          %y = argand.log %x : !t
          return %y : !t
        }""")

    def check(**values) -> str:
        np.savez(tmp_path / "values", **values)
        command = [build_dir / "bin" / "argand-gradcheck", "m.mlir", "--values=values.npz"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return result.stdout + result.stderr

    assert "1 derivatives agree" in check(x=[2.0], head=[1, 2], classes=["cat"])
    assert "'y' is not finite" in check(x=[-2.0], head=[1, 2])
    assert "there is no state 'batch.x', and the file lacks 'x'" in check(**{"batch.x": [2.0]})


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
        (lambda file: np.savez(file, w=np.array([None])), "'w': Argand has no dtype"),
        (lambda file: np.savez(file, np.ones(1)), "there is no state 'arr_0'"),
        (lambda file: np.savez(file), "the zip archive has no .npy files"),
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
