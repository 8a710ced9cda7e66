"""The distributions that inputs may have."""

from .continuous import (
    Bernoulli,
    Choice,
    Exponential,
    LogNormal,
    MultivariateNormal,
    Normal,
    Triangular,
    Uniform,
)
from .from_scipy import FromScipy, is_scipy

__all__ = [
    "Bernoulli", "Choice", "Exponential", "FromScipy", "LogNormal", "MultivariateNormal", "Normal",
    "Triangular", "Uniform", "is_scipy",
]  # fmt: skip
