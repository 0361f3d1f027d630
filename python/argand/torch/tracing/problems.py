"""What stands in the way of a trace, and the user's line that each thing comes from."""

import functools
import linecache
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

import torch

import argand

_OWN = tuple(os.path.join(folder, "") for folder in argand.__path__)
_LIBRARIES = (*_OWN, *(os.path.join(folder, "") for folder in torch.__path__))
_STANDARD = os.path.join(os.path.dirname(os.__file__), "")
# A loop that waits for a tensor's value would otherwise never end.
_MOST_REPEATS = 1000
WHOLE_STEP = "give the whole step to argand.torch.compile"


class TraceError(RuntimeError):
    """The code does something that Argand cannot compile."""

    # The problems that its message lists. After one with none, the trace cannot go on.
    _entries: tuple[str, ...] = ()


class Retrace(BaseException):
    """Ends a trace that must be made in another way. The traced code does not catch it."""


class Unsupported(Exception):
    """Raised by an operation's rule, with the reason why no step can take these arguments."""


class Lacking(Exception):
    """Argand has no code for an operation with these arguments, so PyTorch's kernel must run."""


@functools.cache
def _is_library(file: str) -> bool:
    is_standard = file.startswith((_STANDARD, "<frozen")) and "-packages" not in file
    return is_standard or file.startswith(_LIBRARIES) or "-packages/numpy/" in file


def _user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_line() -> tuple[str, int]:
    """The innermost line of the stack that is not Python's, NumPy's, PyTorch's or Argand's."""
    frame = _user_frame()
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("<pytorch>", 0)


def _user_instruction() -> tuple[CodeType, int] | None:
    frame = _user_frame()
    return (frame.f_code, frame.f_lasti) if frame else None


def is_called_by_user() -> bool:
    """Whether the innermost frame that is not Argand's is the user's."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return not _is_library(next(file for file in files if not file.startswith(_OWN)))


def _own_line() -> tuple[str, int] | None:
    """As `user_line`, but not within any installed package."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        file = frame.f_code.co_filename
        if not (_is_library(file) or "-packages" in file):
            return file, line
    return None


def _with_source(file: str, number: int, what: str) -> str:
    source = linecache.getline(file, number).strip()
    return f"{file}:{number}: {what}" + (f"\n      {source}" if source else "")


def line_of(error: BaseException) -> tuple[str, int] | None:
    """As `user_line`, for where the error was raised."""
    lines = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    return next((line for line in reversed(lines) if not _is_library(line[0])), None)


def refusal(what: str, line: tuple[str, int] | None = None) -> TraceError:
    problems = Problems()
    problems.add(what, line)
    return problems.error()


class Problems:
    """Tracing goes on after a problem where it can, so that one error lists them all."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int, str]] = Counter()
        self._found: dict[str, None] = {}
        self._closed_calls: set[tuple[CodeType, int] | None] = set()

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, what: str, line: tuple[str, int] | None = None, operands: str = "") -> None:
        """One that comes again at its line is listed once, whatever its `operands` are."""
        file, number = line or user_line()
        self._counts[file, number, what] += 1
        if self._counts[file, number, what] > _MOST_REPEATS:
            raise self.last_error()
        if self._counts[file, number, what] == 1 and _user_instruction() not in self._closed_calls:
            entry = _with_source(file, number, f"{what} (on {operands})" if operands else what)
            if "-packages" in file and (own := _own_line()):
                entry += "\n    " + _with_source(*own, "this is the line that leads there")
            self._found[entry] = None

    def error(self, what: str | None = None) -> TraceError:
        """Of all the problems, with a last one that ends the present call."""
        if what is not None:
            self.add(what)
        error = self.last_error()
        error._entries = tuple(self._found)
        return error

    def error_at(self, cause: BaseException, what: str) -> TraceError:
        """As `error`, at the line that has raised `cause`."""
        self.add(what, line_of(cause))
        return self.error()

    def close_call(self) -> None:
        """Lists no more for the user's present call: in a library, one refusal leads to others."""
        self._closed_calls.add(_user_instruction())

    def take(self, error: BaseException | None) -> bool:
        """Adds the problems that the error lists, and gives whether there are any."""
        entries = error._entries if isinstance(error, TraceError) else ()
        self._found |= dict.fromkeys(entries)
        return bool(entries)

    @contextmanager
    def noted(self) -> Iterator[None]:
        """A refusal ends only this block, as does any error once values may be made up."""
        try:
            yield
        except Exception as error:
            self.take(error)
            if not self:
                raise

    def raise_if_any(self, error: BaseException | None = None) -> None:
        """After a problem the code ran on made-up values, which may be what `error` comes from."""
        if self and (error is None or isinstance(error, Exception)):
            self.take(error)
            raise self.error() from (None if isinstance(error, TraceError) else error)

    def last_error(self) -> TraceError:
        """As `error`, but the trace cannot go on after it."""
        return TraceError("\n  ".join(["Argand cannot compile this code:", *self._found]))
