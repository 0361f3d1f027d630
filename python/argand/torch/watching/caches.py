"""Functions under `functools.lru_cache`. They run for real, since eager code shares the results."""

import collections
import functools
import gc
from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from argand import _runtime
from argand.torch import _live
from argand.torch.tracing import Trace, TracedTensor
from argand.torch.tracing.problems import user_line
from argand.torch.tracing.tensors import tensors_in
from argand.torch.tracing.threads import suspended

from .invoking import invoke, map_nested, run_unseen
from .kinds import is_a
from .ledger import Ledger
from .objects import Objects


class Caches:
    def __init__(self, ledger: Ledger, objects: Objects, trace: Trace) -> None:
        self._ledger, self._objects, self._trace = ledger, objects, trace
        self._keys: dict[Any, set[Any]] = collections.defaultdict(set)
        # The ids of the tensors among the results.
        self.tensors: set[int] = set()

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = map_nested(_live.pin, (args, kwargs))
        room = function.cache_parameters()["maxsize"]
        if not self._ledger.is_outer(function) or room == 0:
            return invoke(function, args, kwargs)
        name, key = function.__name__, (args, *kwargs.items())
        if any(is_a(x, TracedTensor) for x in tensors_in((args, kwargs))):
            raise self._objects.refuse(
                f"gives a tensor to '{name}', whose cache would keep it: call `{name}.__wrapped__`"
            )
        self._keys[function].add(key)
        if room is not None and len(self._keys[function]) > room:
            raise self._objects.refuse(
                f"needs more results of '{name}' than its cache keeps, so eager makes some again "
                f"on each call: raise its maxsize, or call `{name}.__wrapped__`"
            )
        call = functools.partial(function, *args, **kwargs)
        with suspended(), _StaleReads(self._trace, self._objects, name):
            result = run_unseen(call)
        plain = [x for x in (*args, *kwargs.values()) if isinstance(x, (int, float, str))]
        label = f"{name}({', '.join(map(repr, plain))})"
        file, line = user_line()
        # They stand in the order of their last use, which a cache goes by when it drops one.
        conditions = self._objects.batch.tape.last_conditions
        conditions.pop((function, key), None)
        conditions[function, key] = (
            functools.partial(_still_gives, _table_of(function), _key_for(call), call, result),
            f"'{label}' changed, and is read at {file}:{line}",
        )
        self._ledger.mark(result, label)
        self.tensors.update(map(id, tensors_in(result)))
        return result


def _still_gives(table: dict[Any, Any], key: Any, call: Callable[[], Any], result: Any) -> bool:
    """Never runs the function, which may draw."""
    return key in table and _runtime.is_same(call(), result)


def _table_of(cached: Any) -> dict[Any, Any]:
    """It has no public name. The collector is told of it after any results, and before `vars`."""
    tables = [x for x in gc.get_referents(cached) if type(x) is dict and x is not vars(cached)]
    return tables[-1]


def _key_for(call: functools.partial[Any]) -> Any:
    cached: Any = call.func
    empty = functools.lru_cache(None, cached.cache_parameters()["typed"])(lambda *_, **__: None)
    empty(*call.args, **call.keywords)
    return next(iter(_table_of(empty)))


class _StaleReads(TorchDispatchMode):  # type: ignore[misc]
    """Real code must not read a tensor whose new value is only in the graph."""

    def __init__(self, trace: Trace, objects: Objects, name: str) -> None:
        super().__init__()
        self._trace, self._objects, self._name = trace, objects, name

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(map(self._trace.values.has_written, tensors_in((args, kwargs)))):
            raise self._objects.refuse(
                f"'{self._name}' is cached, but reads a tensor that the step has computed or "
                "changed: call it once before the step"
            )
        return op(*args, **(kwargs or {}))
