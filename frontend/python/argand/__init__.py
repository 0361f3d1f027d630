"""Argand compiles whole training steps.

`argand.torch` compiles a PyTorch model's. `argand.load` replays one that has been exported.
"""

import contextlib
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["Entry", "Model", "State", "TensorInfo", "load"]


def _choose_graph() -> ModuleType:
    """The compiler, or its proxy if the compiler cannot be loaded or a cache is being prefilled."""
    if not os.environ.get("ARGAND_PREFILL"):
        with contextlib.suppress(ImportError):
            return importlib.import_module("argand._graph")
    return importlib.import_module("argand._graph_proxy")


if TYPE_CHECKING:
    from argand._load import Entry, Model, State, TensorInfo, load
else:

    def __getattr__(name: str) -> object:
        """Imports the compiler and NumPy only for those who use them."""
        if name == "_graph":
            globals()[name] = _choose_graph()
        elif name in __all__:
            globals()[name] = getattr(importlib.import_module("argand._load"), name)
        else:
            raise AttributeError(f"module 'argand' has no attribute '{name}'")
        return globals()[name]
