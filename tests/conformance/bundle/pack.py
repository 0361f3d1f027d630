"""Completes a folder that has run-cases, cases/ and python/argand/_runtime*.so, and archives it.

The interpreter that runs this must be the one that `argand` was built for.
"""

import argparse
import importlib.util
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parents[2] / "benchmarks" / "workloads"
# More than the compressor holds back at any time.
MARGIN_BYTES = 500_000


def copy_folder(source: Path, target: Path) -> None:
    """Leaves out the compiled modules, of which one is the compiler."""
    ignored = shutil.ignore_patterns("__pycache__", "*.so", "*.pyi")
    shutil.copytree(source, target, ignore=ignored, dirs_exist_ok=True)


def add_python_package(folder: Path) -> None:
    package = importlib.util.find_spec("argand")
    if package is None or package.origin is None:
        sys.exit("pack: the package argand is not on PYTHONPATH")
    copy_folder(Path(package.origin).parent, folder / "python" / "argand")


def prefill(folder: Path, workloads: list[str]) -> None:
    environment = {
        **os.environ,
        "ARGAND_PREFILL": "1",
        "ARGAND_CACHE_DIR": str(folder / "cache"),
        "ARGAND_DUMP_DIR": "",
        "PYTHONPATH": os.pathsep.join([str(WORKLOADS), os.environ.get("PYTHONPATH", "")]),
    }
    shutil.rmtree(folder / "cache", ignore_errors=True)
    subprocess.run([sys.executable, HERE / "prefill.py", *workloads], env=environment, check=True)


def size_of(case: Path) -> int:
    return sum(file.stat().st_size for file in case.iterdir())


def write_archive(folder: Path, archive: Path, budget: int) -> int:
    """Adds the cases from the smallest on, while each is sure to fit. Gives their number."""

    def add(path: Path) -> None:
        tar.add(path, f"argand-gpu-bundle/{path.relative_to(folder)}", filter=anonymous)

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    count, part = 0, archive.with_name(archive.name + ".part")
    with (
        part.open("wb") as file,
        lzma.open(file, "wb", preset=2) as stream,
        tarfile.open(fileobj=stream, mode="w") as tar,
    ):
        for name in ("run", "run-cases", "harness", "workloads", "python", "cache"):
            add(folder / name)
        for case in sorted(folder.glob("cases/*"), key=lambda case: (size_of(case), case)):
            if file.tell() + size_of(case) + MARGIN_BYTES > budget:
                print(f"Left out, at {size_of(case)} bytes: {case.name}")
            else:
                add(case)
                count += 1
    if count == 0:
        part.unlink()
        sys.exit(f"pack: no case of {folder} fits in {budget} bytes")
    part.replace(archive)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("workloads", nargs="*", help="by default, all")
    parser.add_argument("--bytes", type=int, default=49_000_000, help="the archive's limit")
    options = parser.parse_args()
    folder, archive = options.folder.resolve(), options.archive
    if not any(folder.glob("cases/*")):
        sys.exit(f"pack: there is no case to pack in {folder}")

    shutil.copy(HERE / "run", folder)
    copy_folder(HERE / "harness", folder / "harness")
    copy_folder(WORKLOADS, folder / "workloads")
    add_python_package(folder)
    prefill(folder, options.workloads)
    count = write_archive(folder, archive, options.bytes)
    print(f"{archive}: {count} cases, {archive.stat().st_size} bytes")


if __name__ == "__main__":
    main()
