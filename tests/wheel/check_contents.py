"""`check_contents.py WHEEL` fails unless the wheel is fit to hand to users."""

import sys
import zipfile
from pathlib import Path

MOST_BYTES = 50_000_000
NOTICES = """llvm-mlir-lld abseil flatbuffers nlohmann-json xxhash zlib zstd libstdc++ nanobind
Apache-2.0 GPL-3"""
FILES = ["argand/_graph.abi3.so", "argand/_runtime.abi3.so", "scripts/argand-run"]


def problems(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [member.filename for member in archive.infolist() if member.file_size]
    wanted = FILES + [f".dist-info/licenses/{name}.txt" for name in NOTICES.split()]
    found = [f"it lacks {file}" for file in wanted if not any(n.endswith(file) for n in names)]
    found += [f"it had to take {name} along" for name in names if name.startswith("argand.libs/")]
    if "-cp310-abi3-manylinux" not in wheel.name:
        found.append("it is not tagged for every CPython from 3.10")
    if wheel.stat().st_size >= MOST_BYTES:
        found.append(f"it has {wheel.stat().st_size} bytes")
    return found


if __name__ == "__main__":
    if found := problems(Path(sys.argv[1])):
        sys.exit(f"{sys.argv[1]}: {'; '.join(found)}")
