"""Keeps a compiled step's optimizer state in `optimizer.state`, where PyTorch expects it."""

from collections.abc import Sequence
from typing import Any

import torch

from argand import _graph, _runtime
from argand._runtime import GuardKind
from argand.torch._guards import Guard, guard
from argand.torch._layout import TORCH_DTYPES, Layout
from argand.torch._optimizers import BuiltIn, Group, read_setting, rule_for
from argand.torch._recording import Connection, Held, Recording

# The initial value of each hyperparameter in a program whose calls write them all.
_PLACEHOLDER = 0.5


def _plain_step(step: torch.Tensor, group: Group) -> torch.Tensor:
    """The count as torch.optim keeps it: a float, on the CPU unless the update needs it near."""
    is_wide = torch.get_default_dtype() == torch.float64 and not group.get("fused")
    device = step.device if group.get("capturable") or group.get("fused") else "cpu"
    return step.to(device, torch.float64 if is_wide else torch.float32)


def _is_our_step(state: dict[str, Any]) -> bool:
    return isinstance(state.get("step"), torch.Tensor) and state["step"].dtype == torch.int64


def _show_plain_steps(optimizer: torch.optim.Optimizer, state_dict: dict[str, Any]) -> None:
    states = state_dict["state"]
    for group in state_dict["param_groups"]:
        for index in group["params"]:
            if _is_our_step(states.get(index, {})):
                states[index] = {**states[index], "step": _plain_step(states[index]["step"], group)}


def _restore_plain_steps(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    """Runs before the optimizer's own step(), which may alternate with compiled ones."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if _is_our_step(state := optimizer.state.get(parameter, {})):
                state["step"] = _plain_step(state["step"], group)


class OptimizerState:
    """What all of a step's variants share."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer, self.rule = optimizer, rule_for(optimizer)
        # State that torch.optim has no place for.
        self._private: dict[tuple[Any, ...], torch.Tensor] = {}
        self._momenta: dict[int, torch.Tensor] = {}
        self._accumulating: frozenset[str] = frozenset()
        hooks = optimizer._optimizer_step_pre_hooks.values()
        if isinstance(self.rule, BuiltIn) and _restore_plain_steps not in hooks:
            optimizer.register_step_pre_hook(_restore_plain_steps)
            optimizer.register_state_dict_post_hook(_show_plain_steps, prepend=True)

    def hook_tables(self) -> list[dict[int, Any]]:
        optimizer = self.optimizer
        return [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]

    def check_hooks(self) -> None:
        for hook in (hook for table in self.hook_tables() for hook in table.values()):
            if hook is not _restore_plain_steps:
                raise ValueError(
                    f"a compiled step would not call the optimizer's step hook {hook!r}; "
                    "pass optimizer=None and call the optimizer's step() yourself"
                )

    def check_accumulation(self, reached: frozenset[str]) -> None:
        """The call that steps applies only the gradients of the parameters that it reaches."""
        if reached is self._accumulating:
            return
        counts = (t for place, t in self._private.items() if place[1] == "accumulated_steps")
        if (dropped := self._accumulating - reached) and any(map(bool, counts)):
            raise ValueError(
                f"'{min(dropped)}' has an accumulated gradient, but gets none from this call; "
                "the calls that make up one optimizer step may not leave out a parameter"
            )
        self._accumulating = reached

    def tensor(
        self, held: Held, group: Group, buffer: _runtime.Buffer, device: torch.device
    ) -> tuple[torch.Tensor, Layout]:
        """The tensor for the state "P.key", which is made if it is missing."""
        key, parameter = buffer.name.rpartition(".")[2], held.tensor
        dtype = TORCH_DTYPES[buffer.dtype]
        is_full_size = list(buffer.shape) == held.layout.stored_shape(parameter)
        layout = held.layout if is_full_size else Layout()

        def zeros() -> torch.Tensor:
            return layout.logical_view(torch.zeros(buffer.shape, dtype=dtype, device=device))

        def private(owner: int | None) -> torch.Tensor:
            place = (owner, key, dtype, device, parameter.shape if is_full_size else None)
            if place not in self._private:
                self._private[place] = zeros()
            return self._private[place]

        if key in ("accumulated", "accumulated_steps"):
            return private(id(parameter) if key == "accumulated" else None), layout
        if key == "step" and isinstance(self.rule, BuiltIn) and self.rule.function == "sgd":
            step = private(id(parameter))
            if group["momentum"]:
                self._match_momentum(held, step)
            return step, layout

        state = self.optimizer.state[parameter]
        if state.get(key) is None:
            state[key] = self.rule.initial_state(parameter.detach(), group, key)
        tensor = torch.as_tensor(state[key])
        fitted = zeros()
        if tensor.shape != fitted.shape:
            raise ValueError(
                f"the optimizer's '{key}' for '{held.name}' has shape {list(tensor.shape)}, "
                f"but must have {list(fitted.shape)}"
            )
        if (tensor.dtype, tensor.device, Layout.of(tensor)) != (dtype, device, layout):
            tensor = fitted.copy_(tensor)
        state[key] = tensor
        return tensor, layout

    def _match_momentum(self, held: Held, step: torch.Tensor) -> None:
        """torch.optim.SGD counts no steps: it knows the first by the lack of a momentum."""
        state = self.optimizer.state[held.tensor]
        momentum = state.get("momentum_buffer")
        if momentum is None:
            step.zero_()
            momentum = state["momentum_buffer"] = torch.zeros_like(held.tensor.detach())
        elif momentum is not self._momenta.get(id(held.tensor)):
            step.clamp_(min=1)
        self._momenta[id(held.tensor)] = momentum


class OptimizerUpdate:
    """The optimizer's part of one recording."""

    def __init__(self, shared: OptimizerState, recording: Recording) -> None:
        shared.check_hooks()
        self._shared, self._recording = shared, recording
        groups = shared.optimizer.param_groups
        self._flags = [shared.rule.flags(group) for group in groups]
        self._settings = [shared.rule.settings(group) for group in groups]
        self._members = [list(group["params"]) for group in groups]
        self._flag_values = self._observe_flags()
        self._updated: dict[str, tuple[Held, int]] = {}
        for i, members in enumerate(self._members):
            for j, parameter in enumerate(members):
                recording.name_tensor(parameter, f"optimizer.{i}.params.{j}")

    def parameters(self) -> list[torch.Tensor]:
        return [parameter for members in self._members for parameter in members]

    def record(self, gradients: Sequence[_graph.ParameterGradient]) -> None:
        by_name = {pair.parameter.name: pair.gradient for pair in gradients}
        recording = self._recording
        for i, group in enumerate(self._shared.optimizer.param_groups):
            members = [recording.held.get(id(parameter)) for parameter in self._members[i]]
            updated = {held.name: held for held in members if held and held.name in by_name}
            self._updated |= {name: (held, i) for name, held in updated.items()}
            values = {
                setting: read_setting(group, source) if recording.for_export else _PLACEHOLDER
                for setting, source in self._settings[i].items()
            }
            pairs = [(held, by_name[name]) for name, held in updated.items()]
            self._shared.rule.record(pairs, group, f"optimizer.{i}", values)

    def change(self) -> str | None:
        groups = self._shared.optimizer.param_groups
        members = [[id(parameter) for parameter in group["params"]] for group in groups]
        if members != [[id(parameter) for parameter in group] for group in self._members]:
            return "the optimizer's parameter groups changed"
        for (key, before), (_, now) in zip(self._flag_values, self._observe_flags(), strict=True):
            if before != now:
                return f"the optimizer's '{key}' changed"
        return None

    def connect(self, buffers: Sequence[_runtime.Buffer], device: torch.device) -> Connection:
        self._shared.check_hooks()
        optimizer, connection = self._shared.optimizer, Connection()
        groups, names = optimizer.param_groups, {buffer.name for buffer in buffers}
        # A momentum that is missing must be seen to be so before it is made.
        for buffer in sorted(buffers, key=lambda buffer: not buffer.name.endswith(".step")):
            if owner := self._updated.get(buffer.name.rpartition(".")[0]):
                held, i = owner
                connection.tensors[buffer.name] = self._shared.tensor(
                    held, groups[i], buffer, device
                )
        for i, group in enumerate(groups):
            for setting, (key, index) in self._settings[i].items():
                if (name := f"optimizer.{i}.{setting}") in names:
                    connection.settings[name] = group, key, index
        connection.guards = self._guards()
        # Schedulers look at this to warn if they step before the optimizer has.
        optimizer._opt_called = True
        return connection

    def _observe_flags(self) -> list[tuple[str, Any]]:
        return [
            (key, _runtime.observe(kind, group, key))
            for group, flags in zip(self._shared.optimizer.param_groups, self._flags, strict=True)
            for key, kind in flags.items()
        ]

    def _guards(self) -> list[Guard]:
        """load_state_dict replaces the groups and the state, and may replace nothing else."""
        optimizer = self._shared.optimizer
        groups = optimizer.param_groups
        guards = [guard(GuardKind.ITEM, vars(optimizer), key) for key in ("state", "param_groups")]
        for group, flags in zip(groups, self._flags, strict=True):
            guards.append(guard(GuardKind.ITEM, group, "params"))
            guards += [guard(kind, group, key) for key, kind in flags.items()]
        containers = [groups, *(group["params"] for group in groups), *self._shared.hook_tables()]
        containers += [optimizer.state, *optimizer.state.values()]
        return guards + [guard(GuardKind.CONTENTS, container) for container in containers]
