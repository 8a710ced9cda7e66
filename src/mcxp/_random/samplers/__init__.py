"""Samplers: how a run places its points, of which distributions then make draws."""

from .base import NotFound, Sampler
from .independent import Independent

__all__ = ["Independent", "NotFound", "Sampler"]
