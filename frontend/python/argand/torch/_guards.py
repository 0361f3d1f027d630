"""What a compiled step assumes about Python's objects, in the form that the runtime checks."""

from typing import Any, NamedTuple

from argand import _runtime
from argand._runtime import GuardKind

# What a guard sees of a missing item or attribute.
ABSENT: Any = ...


class Guard(NamedTuple):
    kind: int
    subject: Any
    key: Any
    expected: Any
    label: str


def guard(kind: GuardKind, subject: Any, key: Any = None, label: str = "") -> Guard:
    """A guard that holds while the subject stays as it is."""
    return Guard(kind.value, subject, key, _runtime.observe(kind, subject, key), label)
