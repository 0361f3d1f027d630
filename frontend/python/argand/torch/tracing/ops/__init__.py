"""Importing these fills the registry."""

from . import (
    activations,
    bags,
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
