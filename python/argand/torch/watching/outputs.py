"""The functions that only show something. A trace skips them, and each replay calls them."""

import functools
import logging
import re
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .invoking import run_unseen
from .objects import Objects

_LEVELS = "debug", "info", "warning", "error", "exception", "critical", "log"
_OUTPUTS = {print, warnings.warn}
_OUTPUTS |= {getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS}
# By module and qualified name, since none of these packages need be installed.
_IN_PACKAGES = re.compile(
    r"tqdm\.std\.tqdm\.(update|write|refresh|set_(postfix|description)(_str)?)"
    r"|(torch\.utils\.tensorboard|tensorboardX)\.writer\.SummaryWriter\.add_\w+"
    r"|wandb\.sdk\.wandb_run\.Run\.log"
    r"|mlflow\.tracking\.fluent\.log_metrics?"
    r"|(lightning\.\w+|pytorch_lightning|lightning_fabric)\.loggers\.\w+\.\w+\.log_metrics"
    r"|(lightning\.pytorch|pytorch_lightning)\.core\.module\.LightningModule\.log"
)


@dataclass
class Deferred:
    """A call whose result the code does not need. Each replay makes it."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any
    line: tuple[str, int]


def is_output(function: Any) -> bool:
    if type(function) not in (types.FunctionType, types.BuiltinFunctionType):
        return False
    name = f"{function.__module__}.{function.__qualname__}"
    return function in _OUTPUTS or _IN_PACKAGES.fullmatch(name) is not None


def for_later(function: Any, args: Any, objects: Objects) -> Any:
    """What to call after the replay, for the effect that the function would have now."""
    if function.__qualname__ == "tqdm.update":
        objects.forbid(
            args[0], "reads a bar's count after `update`, which comes after the replay", "n"
        )
    if function is warnings.warn:
        return (
            functools.partial(_warn, warnings.filters[:]) if objects.has_own_filters() else function
        )
    return (
        _log_later(function, args[0], objects)
        if function.__qualname__ == "LightningModule.log"
        else function
    )


def _warn(filters: Sequence[Any], *args: Any, **kwargs: Any) -> None:
    with warnings.catch_warnings():
        warnings.resetwarnings()
        vars(warnings)["filters"] += filters
        warnings.warn(*args, **kwargs)  # noqa: B028


def _log_later(function: Any, module: Any, objects: Objects) -> Any:
    """It depends on the hook that calls it, and gives numbers the default dtype."""
    objects.read_attribute(module, "_current_fx_name")
    context = module._current_fx_name, torch.get_default_dtype()
    if module._trainer is not None:
        what = (
            "reads the Trainer's metrics after `log`, which comes after the replay: use the value"
        )
        objects.forbid(run_unseen(lambda: module._trainer._results), what)

    def enter(module: Any, hook: str | None, dtype: torch.dtype) -> None:
        module._current_fx_name = hook
        if dtype != torch.get_default_dtype():
            torch.set_default_dtype(dtype)

    def log(module: Any, *given: Any, **named: Any) -> None:
        before = module._current_fx_name, torch.get_default_dtype()
        enter(module, *context)
        try:
            function(module, *given, **named)
        finally:
            enter(module, *before)

    return log
