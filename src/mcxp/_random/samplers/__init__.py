"""Samplers: how a run places its points, of which distributions then make draws."""

from .base import NotFound, Sampler
from .blocks import Block, blocks_of
from .independent import Independent
from .sobol import Sobol

__all__ = ["Block", "Independent", "NotFound", "Sampler", "Sobol", "blocks_of"]
