"""Completes a folder that has run-cases, cases/ and wheels/, and archives it."""

import argparse
import lzma
import shutil
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[2]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
FASHION_MNIST_NOTICE = Path("/usr/share/doc/dataset-fashion-mnist/copyright")
# The archive and the source tree must travel together.
TOTAL_BYTES = 59 * 2**20
# More than the compressor holds back at any time.
MARGIN_BYTES = 500_000


def complete(folder: Path) -> None:
    shutil.copy(HERE / "run", folder)
    for source in (HERE / "harness", REPOSITORY / "benchmarks" / "workloads"):
        shutil.rmtree(folder / source.name, ignore_errors=True)
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "fashion-mnist").mkdir(exist_ok=True)
    for file in (*FASHION_MNIST.glob("t10k-*"), FASHION_MNIST_NOTICE):
        shutil.copy(file, folder / "fashion-mnist")


def source_bytes() -> int:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=REPOSITORY, text=True).split("\0")
    return sum(file.stat().st_size for name in names if (file := REPOSITORY / name).is_file())


def packed_size(case: Path) -> int:
    """About the most that it can add to the archive."""
    return sum(len(zlib.compress(file.read_bytes(), 1)) for file in case.iterdir())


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
        for name in ("run", "run-cases", "harness", "workloads", "wheels", "fashion-mnist"):
            add(folder / name)
        for size, case in sorted((packed_size(case), case) for case in folder.glob("cases/*")):
            if file.tell() + size + MARGIN_BYTES > budget:
                print(f"Left out, at {size} bytes: {case.name}")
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
    parser.add_argument("--bytes", type=int, help="the archive's limit")
    options = parser.parse_args()
    folder, archive = options.folder.resolve(), options.archive
    if not any(folder.glob("cases/*")):
        sys.exit(f"pack: there is no case to pack in {folder}")
    complete(folder)
    count = write_archive(folder, archive, options.bytes or TOTAL_BYTES - source_bytes())
    print(f"{archive}: {count} cases, {archive.stat().st_size} bytes")


if __name__ == "__main__":
    main()
