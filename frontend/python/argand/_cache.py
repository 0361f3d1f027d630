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
def compiler_build() -> str:
    """The hash of `_graph`, which the build writes beside it."""
    return Path(_graph.__file__).with_name("_graph.sha256").read_text().partition(" ")[0]


def compile_cached(
    program: _graph.Program,
    target: str,
    architecture: str,
    precision: str,
    fresh: bool = False,
    **options: bool,
) -> _runtime.Artifact:
    """`architecture` must be spelled out for a CPU, since machines may share the directory.

    `fresh` asks for this machine's own bytes: a cached file's cubins may be another ptxas's.
    """
    directory, dump_dir = cache_directory(), os.environ.get("ARGAND_DUMP_DIR", "")
    if directory is None or dump_dir or (fresh and options.get("cubins")):
        contents = _graph.compile(program, target, architecture, precision, dump_dir, **options)
        return _runtime.Artifact(contents)

    key = (compiler_build(), target, architecture, precision, options, program.to_mlir())
    path = directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.argand"
    # The file's checksum tells a damaged one, which is then replaced.
    with contextlib.suppress(OSError, ValueError):
        return _runtime.Artifact(path.read_bytes())

    contents = _graph.compile(program, target, architecture, precision, "", **options)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        _runtime.write_file(str(path), contents)
    except OSError as error:
        warnings.warn(f"the compiled step could not be cached: {error}", stacklevel=2)
    return _runtime.Artifact(contents)
