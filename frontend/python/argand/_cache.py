"""Compiled programs on disk, each under a hash of all that went into it."""

import contextlib
import hashlib
import os
from pathlib import Path

from argand import _graph, _runtime
from argand._store import cache_directory, compiler_build, store


def _identity(program: _graph.Program) -> str:
    """A proxy's program is known by the calls that built it, which takes no compiler."""
    transcript = getattr(program, "transcript", None)
    return str(transcript.digest) if transcript else program.to_mlir()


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
    is_prefilled = hasattr(program, "transcript")
    if directory is None or dump_dir or (fresh and options.get("cubins") and not is_prefilled):
        contents = _graph.compile(program, target, architecture, precision, dump_dir, **options)
        return _runtime.Artifact(contents)

    if target == "cuda" and is_prefilled:
        # A prefilled cache is for running, even if only a report has asked for the code.
        options["cubins"] = True

    def path_for(architecture: str) -> Path:
        key = (compiler_build(), target, architecture, precision, options, _identity(program))
        return directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.argand"

    path = path_for(architecture)
    # Code for the default architecture runs on every GPU, so it serves where no other can be made.
    takes_default = target == "cuda" and not getattr(_graph, "HAS_COMPILER", True)
    for candidate in (path, path_for("")) if takes_default else (path,):
        # The file's checksum tells a damaged one, which is then replaced.
        with contextlib.suppress(OSError, ValueError):
            return _runtime.Artifact(candidate.read_bytes())

    contents = _graph.compile(program, target, architecture, precision, "", **options)
    store(path, contents)
    return _runtime.Artifact(contents)
