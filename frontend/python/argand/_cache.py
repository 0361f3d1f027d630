"""Compiled programs on disk, each under a hash of all that went into it."""

import contextlib
import functools
import hashlib
import os
import warnings
from pathlib import Path

from argand import _graph, _runtime


def cache_directory() -> Path | None:
    """Where artifacts are kept. An empty ARGAND_CACHE_DIR turns the cache off."""
    chosen = os.environ.get("ARGAND_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "argand"


@functools.cache
def _compiler_build() -> str:
    return hashlib.sha256(Path(_graph.__file__).read_bytes()).hexdigest()


def compile_cached(
    program: _graph.Program, target: str, architecture: str, precision: str
) -> _runtime.Artifact:
    """`architecture` must be spelled out for a CPU, since machines may share the directory."""
    directory, dump_dir = cache_directory(), os.environ.get("ARGAND_DUMP_DIR", "")
    if directory is None or dump_dir:
        return _runtime.Artifact(_graph.compile(program, target, architecture, precision, dump_dir))

    key = (_compiler_build(), target, architecture, precision, program.to_mlir())
    path = directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.argand"
    # The file's checksum tells a damaged one, which is then replaced.
    with contextlib.suppress(OSError, ValueError):
        return _runtime.Artifact(path.read_bytes())

    artifact = _runtime.Artifact(_graph.compile(program, target, architecture, precision))
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        artifact.save(str(path))
    except OSError as error:
        warnings.warn(f"the compiled step could not be cached: {error}", stacklevel=2)
    return artifact
