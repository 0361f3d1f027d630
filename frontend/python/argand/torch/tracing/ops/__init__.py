"""Importing these fills the registry."""

from . import (
    activations,
    bags,
    cells,
    creation,
    indexing,
    interpolation,
    losses,
    normalization,
    ordering,
    pointwise,
    products,
    reductions,
    sampling,
    special,
    views,
    windows,
)

__all__ = [
    "activations",
    "bags",
    "cells",
    "creation",
    "indexing",
    "interpolation",
    "losses",
    "normalization",
    "ordering",
    "pointwise",
    "products",
    "reductions",
    "sampling",
    "special",
    "views",
    "windows",
]
