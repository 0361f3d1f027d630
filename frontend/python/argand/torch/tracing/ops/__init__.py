"""Importing these fills the registry."""

from . import (
    activations,
    creation,
    indexing,
    interpolation,
    losses,
    normalization,
    pointwise,
    products,
    reductions,
    views,
    windows,
)

__all__ = [
    "activations",
    "creation",
    "indexing",
    "interpolation",
    "losses",
    "normalization",
    "pointwise",
    "products",
    "reductions",
    "views",
    "windows",
]
