"""How the code goes on after a refused call, so that the trace reaches its later problems."""

import dis
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .problems import Problems, TraceError
from .tensors import TracedTensor
from .values import Values

# A loop that waits for such a result to change would otherwise never end.
_MOST_TESTS = 1000
_BINARY = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
_OTHERS = "call getitem setitem delitem setattr enter neg pos abs invert round lt le gt ge ne"
_ARITHMETIC = re.compile(r"_*[ri]?(add|sub|mul|div|truediv|pow)_*")


class Unknown:
    """The result of a refused call. Whatever is done with it gives itself, but for arithmetic with
    a tensor. As a truth value it is false, but equal to anything, so that it passes most checks."""

    __array_ufunc__ = None

    def __init__(self, give_up: Callable[[], Exception]) -> None:
        vars(self).update(_give_up=give_up, _tests=0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Has PyTorch take it for a tensor. The trace's own mode answers first."""
        return NotImplemented

    def __bool__(self) -> bool:
        vars(self)["_tests"] += 1
        if self._tests > _MOST_TESTS:
            raise self._give_up()
        return False

    def __eq__(self, other: object) -> bool:
        return not bool(self)

    def __hash__(self) -> int:
        return 0

    def __index__(self) -> int:
        return 1

    def __format__(self, spec: str) -> str:
        return "?"

    def __exit__(self, *_: Any) -> None:
        return None

    def __iter__(self) -> Iterator["Unknown"]:
        """As many as the caller unpacks, or else one."""
        caller = sys._getframe(1)
        instructions = dis.get_instructions(caller.f_code)
        running = next(each for each in instructions if each.offset >= caller.f_lasti)
        return iter([self] * (running.argval if running.opname == "UNPACK_SEQUENCE" else 1))


def _operate(unknown: Unknown, other: Any, *_: Any) -> Any:
    return NotImplemented if isinstance(other, TracedTensor) else unknown


for _name in (*_OTHERS.split(), *(f"r{name}" for name in _BINARY.split())):
    setattr(Unknown, f"__{_name}__", lambda self, /, *args, **kwargs: self)
for _name in _BINARY.split():
    setattr(Unknown, f"__{_name}__", _operate)


class Recovery:
    def __init__(self, problems: Problems, values: Values) -> None:
        self._problems, self._values = problems, values
        self.unknown = Unknown(problems.last_error)
        self._refused_calls = 0
        # Only code that is followed goes on.
        self.is_possible = False

    def result_after(self, error: TraceError) -> Unknown:
        """For the call or the instruction that has raised it."""
        if self._values.is_in_body or not (self.is_possible and self._problems.take(error)):
            raise error
        self._refused_calls += 1
        self._problems.close_call()
        return self.unknown

    def attempt(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A call that is refused, or fails on the result of one that was, gives an Unknown."""
        before = self._refused_calls
        try:
            return call(*args, **kwargs)
        except Exception as error:
            if sys.gettrace() is None:
                raise
            if isinstance(error, TraceError):
                return self.result_after(error)
            if self._refused_calls > before or Unknown in map(type, (*args, *kwargs.values())):
                return self.result_after(self._problems.error())
            raise

    def operands_for(self, function: Any, args: Any) -> Any:
        """For one of PyTorch's functions that is given an Unknown, or None if it cannot run.

        In arithmetic with one of the step's own tensors it is taken for a number, so that a loss
        with one refused term still leads to the backward pass and the optimizer."""
        is_own = any(isinstance(x, TracedTensor) for x in args)
        if is_own and _ARITHMETIC.fullmatch(function.__name__):
            return [1 if x is self.unknown else x for x in args]
        return None

    def acquire(self, lock: Any) -> bool:
        """After a refusal nothing waits for a lock: the thread that would free it may not run."""
        if not lock.acquire(not self._refused_calls):
            raise self._problems.last_error()
        return True
