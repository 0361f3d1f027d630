"""The operations that change a tensor: its elements, in place or through `out=`, or its shape."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch

from argand import _graph as g

from . import schemas
from .aliases import with_gradient_of
from .constants import Constants
from .control.policy import WRITES_IN_BODY
from .custom_functions import CustomFunctions
from .ops.checks import check_out_form
from .problems import Problems, user_line
from .registry import Op
from .schemas import traits_of
from .tensors import DTYPES, is_computed, overlap_partly, repeats_elements, tensors_in
from .values import Values

aten = torch.ops.aten
Kwargs = dict[str, Any]


class Stores:
    def __init__(
        self,
        values: Values,
        problems: Problems,
        constants: Constants,
        functions: CustomFunctions,
        record: Callable[[Op, Any, Kwargs], Any],
        refuse: Callable[[Op, str], None],
        decomposing: Sequence[Op],
    ) -> None:
        """The last three are the Recorder's."""
        self._values, self._problems, self._constants = values, problems, constants
        self._functions, self._record, self._refuse = functions, record, refuse
        self._decomposing = decomposing
        self.has_written_outside = False

    def reshape(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        target, view = args[0], schemas.functional_form(op)
        if op is aten.resize_as_.default and target.shape == args[1].shape:
            return target
        if op is aten.resize_.default and list(target.shape) == list(args[1]):
            return target
        if op is aten.resize_.default and is_computed(target) and self._is_unallocated(target):
            view = aten.new_empty.default
        elif view is not None and not view.is_view:
            view = None
        if view is None or not is_computed(target):
            self._refuse(op, "is not supported: it changes the shape or the memory of a tensor")
            return target
        self._become(target, self._record(view, args, {}))
        return target

    def _become(self, target: torch.Tensor, other: torch.Tensor) -> None:
        if self._values.is_given(target):
            raise self._problems.error(WRITES_IN_BODY)
        with no_dispatch():
            target.data = other
        self._values.bind(target, self._values.alias_of(other))

    def store(self, op: Op, args: Any, kwargs: Kwargs) -> Any:
        outs = schemas.outs_of(op)
        if outs and not self._decomposing:
            check_out_form(op, *self._values.metas_of((args, kwargs)))
        targets = tensors_in([kwargs[name] for name in outs] if outs else args[0])
        kwargs = {name: value for name, value in kwargs.items() if name not in outs}
        functional = schemas.functional_form(op)
        if functional is None:
            self._refuse(op, "is not supported")
        else:
            # The dispatcher drops arguments that equal their defaults, which the two may not share.
            dropped = op._schema.arguments[len(args) :]
            args = (*args, *(a.default_value for a in dropped if not a.kwarg_only))
            if outs and any(a.name == "dtype" for a in functional._schema.arguments):
                kwargs["dtype"] = kwargs.get("dtype") or targets[0].dtype
            results = tensors_in(self._record(functional, args, kwargs))
            recorded = torch.is_grad_enabled() or bool(self._decomposing)
            for target, result in zip(targets, results, strict=True):
                if outs and target.shape != result.shape:
                    self._resize_out(op, target, result.shape)
                if target.shape != result.shape or not torch.can_cast(result.dtype, target.dtype):
                    raise RuntimeError(
                        f"{op}: a {target.dtype} tensor of shape {tuple(target.shape)} cannot hold "
                        f"a {result.dtype} result of shape {tuple(result.shape)}"
                    )
                if not self._decomposing:
                    self._check_order(op, target, tensors_in(args))
                self.write(target, self._values.alias_of(result).read(), recorded)
                self._constants.copy(result, target)
                self._values.note_sources([result], [target], traits_of(op).is_random)
        if not op._schema.returns:
            return None
        return targets[0] if len(op._schema.returns) == 1 else tuple(targets)

    def _resize_out(self, op: Op, target: torch.Tensor, shape: torch.Size) -> None:
        if not is_computed(target):
            raise self._problems.error(f"{op} would resize a tensor from outside")
        if not (self._decomposing or self._is_unallocated(target)):
            raise self._problems.error(
                f"{op} would resize its `out`, whose memory other tensors may share: "
                "pass one of the result's shape, or an empty one"
            )
        self._become(target, self._record(aten.new_empty.default, (target, shape), {}))

    def _is_unallocated(self, tensor: torch.Tensor) -> bool:
        """Eager resizes any other tensor within its memory, where its aliases see the writes."""
        return not self._values.alias_of(tensor).chain()[-1].meta.numel()

    def _check_order(self, op: Op, target: torch.Tensor, operands: list[torch.Tensor]) -> None:
        """PyTorch's kernels write as they read, so an overlap makes the result theirs to choose."""
        alias = self._values.alias_of(target)
        if any(repeats_elements(each.meta) for each in alias.chain()):
            self._refuse(op, "writes to a tensor whose elements share memory: clone it")
        for other in map(self._values.alias_of, operands):
            is_comparable = other.memory is alias.memory and other.meta.dtype == alias.meta.dtype
            if is_comparable and other is not alias and overlap_partly(alias.meta, other.meta):
                self._refuse(op, "writes to a tensor that overlaps its own source: clone that")

    def write(self, target: torch.Tensor, value: g.Tensor, recorded: bool) -> None:
        alias = self._values.decided(target)
        if alias.memory.depth < self._values.depth:
            self._problems.add("a custom backward may change only the tensors that it has made")
        if alias.memory.is_read_only:
            raise self._problems.error(WRITES_IN_BODY)
        if target.dtype not in DTYPES:
            return
        if not self._decomposing:
            self._functions.before_write(target)
        value = g.convert(value, DTYPES[target.dtype])
        if not recorded and target.requires_grad:
            value = with_gradient_of(value, alias.read())
        alias.write(value)
        alias.memory.line = user_line()
        alias.memory.has_recorded_write |= recorded
        self._values.has_hidden_changes |= alias.memory.is_exposed
        self._values.unrecorded_uses += alias.memory.is_followed and not recorded
        self.has_written_outside |= alias.memory.owner is not None
        alias.memory.nodes_before_write = torch.autograd._get_sequence_nr()
        # `contiguous` and `reshape` give a copy or a view, by the strides.
        if alias.memory.varies and not self._decomposing:
            self._values.writes_by_strides = True
            self._values.sees_strides |= alias.memory.has_batch_layout
