"""Builds the graph from ATen operations as they arrive, below autograd, vmap and autocast."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from argand import _graph as g

from . import schemas, shapes
from .aliases import Alias
from .checkpoints import Checkpoints
from .constants import Constants
from .control.policy import Policy
from .custom_functions import CustomFunctions
from .guesses import Guesses
from .kernels.admission import reason_against, results_of
from .kernels.calling import KernelCalls
from .kernels.running import DRAWING
from .meta_results import MetaResults
from .ops.checks import check_numbers
from .ops.smooth import SMOOTH
from .ops.views import strided_view
from .pauses import Pauses
from .problems import Lacking, Problems, Unsupported, user_line
from .registry import DECOMPOSITIONS, RULES, VIEW_RULES, Call, Op, find, name_of
from .schemas import traits_of
from .stores import Stores
from .tensors import (
    DTYPES,
    TracedTensor,
    constant_of,
    map_tensors,
    tensors_in,
)
from .threads import suspended
from .values import Values

aten = torch.ops.aten
Kwargs = dict[str, Any]

# The result's meta tensor answers for these.
_IMPLIED = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}
# These resolve a conjugated or negated view by a copy that autograd does not see, and that would
# stop the gradient. A graph value needs no resolving, so they are off during a trace.
FLAG_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.Conjugate).add(
    torch._C.DispatchKey.Negative
)
_DEVICE = torch.ops.prim.device.default


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, values: Values, problems: Problems) -> None:
        super().__init__()
        self.values, self.problems = values, problems
        self.functions = CustomFunctions(values, problems, self.as_user_code)
        self.constants = Constants(values)
        self.guesses = Guesses(values, self.constants, problems, suspended)
        self.checkpoints = Checkpoints(values, problems)
        self.pauses, self.control = Pauses(), Policy()
        self.kernels = KernelCalls(values, self._use)
        self._meta_results = MetaResults()
        self._operands: Any = ()
        # The operations whose decompositions are running. Autograd sees only the first.
        self._decomposing: list[Op] = []
        self._stores = Stores(
            values,
            problems,
            self.constants,
            self.functions,
            self._record,
            self._refuse,
            self._decomposing,
        )
        self._keys = (
            torch._C._dispatch_tls_local_include_set(),
            torch._C._dispatch_tls_local_exclude_set() | FLAG_KEYS,
        )

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Keeps PyTorch from importing its compiler, which takes seconds."""
        return False

    def close(self) -> None:
        """Breaks the cycles that would keep the model alive until Python next collects."""
        self.constants.close()
        self.guesses.shadows = None
        del self.functions, self.kernels, self._stores

    @contextmanager
    def as_user_code(self) -> Iterator[None]:
        """Runs more code from within an operation, where autograd and this mode are off."""
        with torch._C._ForceDispatchKeyGuard(*self._keys), self, self.pauses.resumed():
            yield

    def __torch_dispatch__(
        self, op: Op, types: Any, args: Any = (), kwargs: Kwargs | None = None
    ) -> Any:
        return self.pauses.run(self._dispatch, op, args, kwargs or {})

    def _dispatch(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        if op is _DEVICE or op.namespace == "profiler":
            return op(*args, **kwargs)
        if not self._decomposing:
            g.set_line(*user_line())
            self._operands = args
        with torch._C.DisableTorchFunction():
            results = self._record(op, args, kwargs)
            if self.guesses.shadows and not (self._decomposing or self.values.depth):
                self._note_shadow(op, args, kwargs, results)
            if self._stores.has_written_outside and not self._decomposing:
                self._stores.has_written_outside = False
                if self.checkpoints.is_open():
                    self.checkpoints.note_update(op, args, kwargs)
            elif self.checkpoints.is_open() and not (self._decomposing or op.is_view):
                self.checkpoints.note_read((args, kwargs))
            return results

    def _record(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        traits = traits_of(op)
        if traits.is_literal and not isinstance(args[0], TracedTensor):
            return self._literal(args[0])
        if traits.is_read:
            return self._read(op, args, kwargs)
        if traits.reshapes_in_place:
            return self._stores.reshape(op, args, kwargs)
        if traits.is_store:
            return self._stores.store(op, args, kwargs)
        if op.is_view and not isinstance(args[0], torch.Tensor):
            # A formula conjugates a Python number that autograd has saved as a tensor.
            with no_dispatch():
                wide = torch.complex128 if isinstance(args[0], complex) else torch.float64
                number = torch.tensor(args[0], dtype=wide, device="cpu")
            args = (self._literal(number), *args[1:])
        operands = tensors_in(args) + tensors_in(kwargs)
        if op is aten.detach.default:
            alias = self.values.alias_of(args[0]).detached()
            results = self.values.tensor_for(alias, args[0].device)
        elif op is aten.as_strided.default or find(VIEW_RULES, op):
            results = self._view(op, args, kwargs)
        else:
            results = self._compute(op, args, kwargs, operands)
            self._keep_tangents_missing(op, args[: traits.zero_factors], results)
            if not (self._decomposing or name_of(op) in SMOOTH or self.values.is_in_body):
                self.values.kinked += (self.values.alias_of(y).read() for y in tensors_in(results))
        if not self._decomposing:
            is_random = traits.is_random or op in DRAWING
            if not is_random and all(map(self.constants.has, operands)):
                self.constants.record(op, args, kwargs, results)
            self.values.note_sources(operands, tensors_in(results), is_random)
        return results

    def _note_shadow(self, op: Op, args: Any, kwargs: Kwargs, results: Any) -> None:
        if self.guesses.shadows and not traits_of(op).is_read:
            tensors = tensors_in(results) or tensors_in(args)
            varies = any(self.values.alias_of(x).memory.varies for x in tensors)
            self.guesses.shadows.note(op, args, kwargs, results, varies)

    def _keep_tangents_missing(self, op: Op, factors: Any, result: Any) -> None:
        is_zero = op is aten._efficientzerotensor.default
        for factor in tensors_in(factors):
            memory = self.values.alias_of(factor).memory
            is_zero |= memory.is_missing_tangent and not memory.writes
        if is_zero:
            alias = self.values.alias_of(result)
            alias.redefine(self.values.placeholder(alias.meta))
            alias.memory.is_missing_tangent = True

    def _use(self, tensor: torch.Tensor) -> g.Tensor:
        """An operand's value. A gradient flows through it just if autograd records this use."""
        if self._decomposing:
            return self.values.decided(tensor).read()
        if torch.is_grad_enabled():
            return self.functions.flowing(tensor)
        alias = self.values.decided(tensor)
        self.values.unrecorded_uses += alias.memory.is_followed
        return self.values.stopped(alias.read())

    def _refuse(self, op: Op, reason: str) -> None:
        outer = self._decomposing[0] if self._decomposing else op
        inner = "" if name_of(outer) == name_of(op) else f" needs {op}, which"
        names = self.values.names_behind(tensors_in(self._operands))
        self.problems.add(f"{outer}{inner} {reason}", operands=", ".join(names))

    def _literal(self, tensor: torch.Tensor, device: torch.device | None = None) -> torch.Tensor:
        with no_dispatch():
            meta = torch.empty_like(tensor, device="meta")
            if tensor.dtype in DTYPES:
                value = constant_of(self.values.program, tensor)
            else:
                self.problems.add(f"{tensor.dtype} is not supported")
                value = self.values.placeholder(meta)
        result = self.values.new(value, meta, device or tensor.device)
        self.constants.define(result, tensor.cpu)
        return result

    def _read(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        tensors = tensors_in(args)
        known = self.constants.apply(lambda *t: op(*t, *args[len(t) :], **kwargs), *tensors)
        if known is not None:
            return known
        if op is aten._local_scalar_dense.default:
            answer = args[0]
        elif op is aten.equal.default and args[0].shape != args[1].shape:
            return False
        else:
            with self.as_user_code(), torch.no_grad():
                compare = torch.eq if op is aten.equal.default else aten.isclose
                answer = compare(*args, **kwargs).all()
        elements = self.guesses.elements_of(answer)
        with suspended():
            return elements.item()

    def _view(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        source = args[0]
        self._use(source)
        parent = self.values.decided(source)
        try:
            expected = schemas.run_on_meta(op, self.values.metas_of(args), kwargs)
        except (RuntimeError, ValueError):
            if op not in (aten.view.default, aten._unsafe_view.default):
                raise
            # The real kernel may lay its result out otherwise than the meta device has.
            with no_dispatch():
                expected = parent.meta.reshape(args[1])
        metas = tensors_in(expected)
        try:
            if op is aten.as_strided.default:
                self.values.sees_offsets |= isinstance(parent.memory.owner, TracedTensor)
                self.values.sees_strides |= not self._decomposing
                while parent.view and parent.parent:
                    parent = parent.parent
                views: Any = strided_view(parent.meta, metas[0])
            else:
                call = Call(self.values.program, metas, self.values.notes)
                views = self._apply(find(VIEW_RULES, op), call, (parent.meta, *args[1:]), kwargs)
            views = views if isinstance(views, list) else [views]
            aliases = [parent.viewed(view, meta) for view, meta in zip(views, metas, strict=True)]
        except (Unsupported, g.GraphError) as reason:
            return self._give_up(op, f"is not supported: {reason}", expected, source.device)
        if not (self._decomposing or torch.is_grad_enabled()):
            aliases = [alias.detached() for alias in aliases]
            for alias in aliases:
                alias.redefine(self.values.stopped(alias.read()))
        elif not (self._decomposing or source.requires_grad):
            # Its source may yet come to require grad, which alone gives the view no history.
            for alias in aliases if parent.memory.owner is not None else ():
                alias.redefine(self.values.stopped(alias.read()))
        remaining = iter(aliases)
        return map_tensors(
            lambda _: self.values.tensor_for(next(remaining), source.device), expected
        )

    def _compute(self, op: Op, args: Any, kwargs: Kwargs, operands: list[torch.Tensor]) -> Any:
        if self._has_fixed_shape(op, args):
            tools = self.guesses.elements_of, self._literal, self._record
            return shapes.with_fixed_shape(op, args, kwargs, *tools)
        device = schemas.device_of(operands, kwargs)
        if self._decomposing:
            return self._translate(op, args, kwargs, operands, device)
        with suppress(Lacking):
            return self._translate(op, args, kwargs, operands, device)
        return self._call_kernel(op, args, kwargs, device)

    def _translate(
        self, op: Op, args: Any, kwargs: Kwargs, operands: list[torch.Tensor], device: torch.device
    ) -> Any:
        if ours := find(DECOMPOSITIONS, op):
            return self._decompose(op, ours, args, kwargs)
        rule = find(RULES, op)
        decomposition = None if rule else schemas.decomposition_of(op)
        # A primitive's definition may be the very operation that was decomposed into it.
        if decomposition and op.namespace == "prims" and op in self._decomposing:
            raise Lacking
        if _has_dynamic_shape(op, args, kwargs) and op is not aten.one_hot.default:
            return self._refuse_shape(op, args, device)
        if decomposition and self._decomposing:
            return self._decompose(op, decomposition, args, kwargs)
        if not (decomposition or schemas.is_pytorchs(op)):
            raise Lacking
        try:
            expected = self._meta_results.of(
                op, self.values.metas_of(args), self.values.metas_of(kwargs)
            )
        except NotImplementedError:
            if decomposition:
                return self._decompose(op, decomposition, args, kwargs)
            raise Lacking from None
        expected = schemas.as_on(device, op, args, expected)
        metas = tensors_in(expected)
        if not metas and op._schema.returns and not op._schema.is_mutable and not rule:
            return expected  # A question about shapes.
        if kwargs.get("generator") is not None:
            return self._give_up(op, "is not supported with a generator", expected, device)
        if any(tensor.dtype not in DTYPES for tensor in (*metas, *operands)):
            raise Lacking
        if metas and not self._decomposing:
            check_numbers(op, args, kwargs, metas[0].dtype)
        if decomposition:
            decomposed = self._decompose(op, decomposition, args, kwargs)
            if decomposed is NotImplemented:
                raise Lacking
            results = tensors_in(decomposed)
            values = [self.values.decided(result).read() for result in results]
        elif rule:
            call = Call(
                self.values.program, metas, self.values.notes, self.values.metas_of(operands)
            )
            try:
                given = self._apply(rule, call, *map_tensors(self._use, (args, kwargs)))
            except Unsupported as reason:
                return self._give_up(op, f"is not supported: {reason}", expected, device)
            except g.GraphError:
                raise Lacking from None
            values = [given] if isinstance(given, g.Tensor) else [v for v in given if v is not None]
            for position, value in call.updates.items():
                self._stores.write(args[position], value, recorded=False)
        else:
            raise Lacking
        wanted = [(DTYPES[meta.dtype], tuple(meta.shape)) for meta in metas]
        if [(value.dtype, value.shape) for value in values] != wanted:
            raise Lacking
        remaining = iter(values)
        return map_tensors(lambda m: self.values.new(next(remaining), _plain(m), device), expected)

    def _call_kernel(self, op: Op, args: Any, kwargs: Kwargs, device: torch.device) -> Any:
        try:
            shadows = None if self.values.is_in_body else self.guesses.shadows
            metas, autocasts = self.values.metas_of((args, kwargs)), self.kernels.autocasts
            expected = results_of(op, (args, kwargs), metas, shadows, autocasts)
        except Unsupported as error:
            self._refuse(op, str(error))
            raise self.problems.error() from None
        expected = map_tensors(_plain, schemas.as_on(device, op, args, expected))
        if reason := reason_against(op, args, kwargs, expected, self.values):
            return self._give_up(op, reason, expected, device)
        results, updates = self.kernels.call(op, args, kwargs, expected, device)
        for target, value in updates:
            self._stores.write(target, value, recorded=torch.is_grad_enabled())
        return results

    def _apply(self, rule: Any, call: Call, args: Any, kwargs: Kwargs) -> Any:
        return rule(call, *args, **{k: v for k, v in kwargs.items() if k not in _IMPLIED})

    def _decompose(self, op: Op, function: Callable[..., Any], args: Any, kwargs: Kwargs) -> Any:
        copies: list[tuple[torch.Tensor, Alias]] = []

        def used(tensor: torch.Tensor) -> torch.Tensor:
            copy = self.values.new(self._use(tensor), self.values.metas_of(tensor), tensor.device)
            copies.append((tensor, self.values.alias_of(copy)))
            return copy

        if op.is_view and not self._decomposing:
            self._refuse(op, "is not supported")
        if not self._decomposing:
            args, kwargs = map_tensors(used, (args, kwargs))
        self._decomposing.append(op)
        try:
            with self:
                results = function(*args, **kwargs)
        finally:
            self._decomposing.pop()
        for tensor, copy in copies:
            if copy.memory.writes:
                self._stores.write(tensor, self.values.stopped(copy.read()), recorded=False)
        return results

    def _give_up(self, op: Op, reason: str, expected: Any, device: torch.device) -> Any:
        self._refuse(op, reason)
        values = self.values
        return map_tensors(lambda m: values.new(values.placeholder(m), m, device), expected)

    def _has_fixed_shape(self, op: Op, args: Any) -> bool:
        """Whether its shape depends on values, and those do not vary."""
        deciding = shapes.deciding_tensors(op, args)
        return bool(deciding) and self.are_fixed(deciding)

    def are_fixed(self, tensors: list[torch.Tensor]) -> bool:
        if self.guesses.shadows is None or self._decomposing:
            return all(map(self.constants.has, tensors))
        return not any(self.values.alias_of(x).memory.varies for x in tensors)

    def _refuse_shape(self, op: Op, args: Any, device: torch.device) -> Any:
        if self._decomposing and not find(DECOMPOSITIONS, self._decomposing[0]):
            raise Lacking  # The outer operation's own shape is fixed.
        if (guess := shapes.as_if_all_were_chosen(op, *self.values.metas_of(args))) is None:
            self._refuse(op, shapes.VARYING_SHAPE)
            raise self.problems.error()
        return self._give_up(op, shapes.VARYING_SHAPE, guess, device)


def _has_dynamic_shape(op: Op, args: Any, kwargs: Kwargs) -> bool:
    if op is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    if op is aten.index.Tensor:
        return any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(args[1]))
    return traits_of(op).has_dynamic_shape


def _plain(meta: torch.Tensor) -> torch.Tensor:
    """Unlike real kernels, the meta device passes conjugate flags and offsets on to results."""
    if not (meta.is_conj() or meta.is_neg() or meta.storage_offset()):
        return meta
    with no_dispatch():
        return torch.empty(meta.shape, dtype=meta.dtype, device="meta")
