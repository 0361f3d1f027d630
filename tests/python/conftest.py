import os
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARGAND_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ARGAND_CACHE_SIZE", raising=False)
        patch.setenv("ARGAND_PTXAS", "")  # Cubins take time, and have their own tests.
        yield


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return Path(os.environ.get("ARGAND_BUILD_DIR") or Path(__file__).parents[2] / "build")


@pytest.fixture(scope="session")
def stand_in_environment(build_dir: Path) -> dict[str, str]:
    """For a child process whose CUDA driver is the stand-in."""
    if not (build_dir / "gpusim" / "libcuda.so.1").exists():
        pytest.skip("the stand-in driver needs a build with the CUDA toolkit")
    return {**os.environ, "LD_LIBRARY_PATH": str(build_dir / "gpusim")}
