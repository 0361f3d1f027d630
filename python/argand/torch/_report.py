"""What a step costs, and the page that shows why."""

import os
from collections.abc import Callable
from dataclasses import InitVar, astuple, dataclass, field
from typing import Any, NamedTuple

from argand import _graph, _runtime
from argand.torch._cuda_options import cuda_options
from argand.torch._kernel_calls import PyTorchCall, calls_in
from argand.torch._variant import Variant


class Loop(NamedTuple):
    """What has become of a loop. Its gradient is a loop of its own."""

    # "model.py:12": the first line of its body.
    location: str
    # 0 if that depends on values.
    trips: int
    rolled: bool
    # How it runs, or why it was not rolled.
    remark: str

    def __str__(self) -> str:
        length = f"of {self.trips} trips " if self.trips else ""
        refusal = "" if self.rolled else "is not rolled: "
        return f"{self.location}: a loop {length}{refusal}{self.remark}"


class Derivatives(NamedTuple):
    """How the derivatives by some inputs are computed."""

    # "model.py:12": the last of them.
    location: str
    # In Taylor mode, and not as they were written.
    forward: bool
    # What that saves, or why not.
    remark: str

    def __str__(self) -> str:
        return f"{self.location}: {self.remark}"


class Scaling(NamedTuple):
    """An estimate, from counted work, of what more cores of a CPU could gain."""

    cores: int
    # The share of the work that no number of cores would shorten.
    serial_fraction: float
    # The most that the plan's tasks and their order allow on `cores`.
    speedup: float
    remark: str

    def __str__(self) -> str:
        return self.remark


class GraphSplit(NamedTuple):
    """A call that no CUDA Graph can hold, so that the step makes it between two."""

    # "model.py:12".
    location: str
    # As in "cusolver.eigh".
    routine: str

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return f"{place}{self.routine} cannot be captured, so it splits the graph"


@dataclass(frozen=True)
class Report:
    """What one step costs, counted in its compiled form."""

    target: str
    architecture: str
    # Kernels and library calls.
    launches: int
    # The memory of all temporaries.
    arena_bytes: int
    # The sizes of each launch's operands, summed.
    bytes_moved: int
    # What each rank of a data-parallel step hands to its collectives.
    bytes_communicated: int = 0
    loops: tuple[Loop, ...] = field(default=(), repr=False)
    # The CUDA Graphs that one step replays: 1 unless it is split, and 0 on a CPU.
    graphs: int = field(default=0, repr=False)
    graph_splits: tuple[GraphSplit, ...] = field(default=(), repr=False)
    pytorch_calls: tuple[PyTorchCall, ...] = field(default=(), repr=False)
    derivatives: tuple[Derivatives, ...] = field(default=(), repr=False)
    # None for a GPU.
    scaling: Scaling | None = field(default=None, repr=False)
    # Not a field, so that reports compare, print and pickle as their counts.
    _make_page: InitVar[Callable[[], bytes] | None] = None

    def __post_init__(self, _make_page: Callable[[], bytes] | None) -> None:
        object.__setattr__(self, "_make_page", _make_page)

    def __str__(self) -> str:
        graphs = [f"CUDA Graphs: {self.graphs}"] if self.graph_splits else []
        remarks = *self.derivatives, *self.loops, *self.pytorch_calls, *graphs, *self.graph_splits
        scaling = [self.scaling] if self.scaling else []
        return "\n".join([repr(self), *map(str, [*scaling, *remarks])])

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, astuple(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained HTML page of the kernels and the arena. It compiles again."""
        make_page = vars(self).get("_make_page")
        if make_page is None:
            raise ValueError("this report holds only counts; save the one that step.report() gives")
        _runtime.write_file(os.fspath(path), make_page())


def report_on(variant: Variant, title: str, target: str | None, architecture: str) -> Report:
    recording = variant.recording
    target = target or recording.device.type
    # Counting needs no cubins, but the step's own code may be in the cache with them.
    artifact = variant.compile(target, architecture, target == recording.device.type)
    program, precision, architecture = recording.program, recording.precision, artifact.architecture
    options = cuda_options() if target == "cuda" else {}

    def make_page() -> bytes:
        return _graph.report_page(program, title, target, architecture, precision, **options)

    counts = artifact.node_count, artifact.arena_bytes, artifact.bytes_moved
    loops = tuple(Loop(os.fsdecode(loop[0]), *loop[1:]) for loop in artifact.loops)
    graphs, causes = artifact.graphs
    splits = tuple(GraphSplit(os.fsdecode(location), routine) for location, routine in causes)
    sent, calls = artifact.bytes_communicated, calls_in(artifact)
    derivatives = tuple(
        Derivatives(os.fsdecode(location), forward, os.fsdecode(remark))
        for location, forward, remark in artifact.derivatives
    )
    scaling = Scaling(*artifact.scaling) if target == "cpu" else None
    return Report(
        target,
        architecture,
        *counts,
        sent,
        loops,
        graphs,
        splits,
        calls,
        derivatives,
        scaling,
        make_page,
    )
