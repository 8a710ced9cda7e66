"""π, as four times the chance that a point in a square lies inside its circle."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from .._fusion import I64, Array, Macro, kernel
from .._model.model import Model
from .._random.base import Distribution
from .._random.samplers.sobol import SobolStream
from .._random.stream import Stream
from .._stats.estimate import Estimate
from .methods import sampler_for
from .options import Options, RunOptions
from .question import MEANS, answer
from .reporting import report
from .running import Call

RADIUS = 2**31


@Macro
def _signed(word: Array) -> Array:
    return word.astype(np.int32).astype(I64)


class Coordinate(Distribution):
    """One coordinate of a point on the integer grid, from -2**31 to 2**31 - 1.

    If pseudo-random, both coordinates read one stream, so that a Philox block gives two points.
    """

    axis: int

    def __init__(self, axis: int) -> None:
        self._set(shape=(), parameters={"axis": np.array(axis)}, axis=axis)

    def description(self) -> list[Any]:
        return ["Coordinate", *super().description()[1:]]

    def draw(self, stream: Stream) -> Array:
        if isinstance(stream, SobolStream):  # the same as below, without floats
            return _signed(stream.word() ^ RADIUS)
        if stream != stream.plain():  # a sampler places these points
            cell = np.floor(stream.precise_uniform() * (2.0 * RADIUS))
            return (cell - RADIUS).op("whole", dtype=I64)
        return kernel.pack([_signed(w) for w in stream.named("pi").words()[self.axis :: 2]])


def inside(x: Array, y: Array) -> Array:
    """In integers, so that no rounding enters and every backend counts the same hits."""
    return x * x - RADIUS**2 + y * y < 0


POINTS = {"x": Coordinate(0), "y": Coordinate(1)}


def pi(n: float | None = None, **run: Unpack[RunOptions]) -> Estimate:
    """Estimate π by counting the random points that fall inside a circle.

    Parameters
    ----------
    n : int, optional
        The number of points. Give this or a tolerance; with neither, it is 10**6.
    method, atol, rtol, confidence_level, replicates, keep, max_n, max_time, rng, backend, \
workers, executor, checkpoint, progress
        As for `simulate`.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> round(pi(10**7, rng=1).value, 2)
    3.14
    >>> pi(1000, replicates=50, rng=1).value.shape
    (50,)
    """
    call = Call.of(Model.of(inside, POINTS), Options.of(n, run), remedy=None, factor=4.0)
    points = sampler_for(call, MEANS)
    state = answer(call, points, MEANS, call.goal)
    return report(call, state)
