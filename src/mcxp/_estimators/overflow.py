"""Find where an integrand has died out, so that overflow further on can count as zero.

On an infinite side points lie as far out as 10**16, where eˣ / (1 + eˣ)² is ∞ / ∞.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backends import HOST, Caller, to_host
from .._fusion import Host

_DISTANCES = 2.0 ** np.arange(-10, 54, 0.25)
_NEGLIGIBLE = 1e-13  # of the largest value along an axis
_MAX_AXES = 32


def faded_beyond(
    weighted: Callable[[Host], Any], low: Host, high: Host, origin: Host
) -> tuple[Host, Host] | None:
    """For each axis, the distances below and above `origin` past which `weighted` is negligible.

    They are infinite unless it fades before it overflows. None means that it never overflows.
    """
    with np.errstate(all="ignore"):
        step = np.where(np.isinf(high), 0.5, np.where(np.isinf(low), -0.5, (high - low) / 2))
    reach = np.full((2, origin.size), np.inf)
    for side, (sign, ends) in enumerate([(-1, low), (1, high)]):
        for axis in np.flatnonzero(np.isinf(ends))[:_MAX_AXES]:
            line = np.tile((origin + step).ravel(), (len(_DISTANCES), 1))
            line[:, axis] = origin.flat[axis] + sign * _DISTANCES
            reach[side, axis] = _reach(weighted, line.reshape(-1, *origin.shape))
    if np.isinf(reach).all():
        return None
    return reach[0].reshape(origin.shape), reach[1].reshape(origin.shape)


def _reach(weighted: Callable[[Host], Any], line: Host) -> float:
    try:
        with np.errstate(all="ignore"):
            found = Caller(HOST, lambda arrays: weighted(*arrays))([line])
        outputs = found.values() if isinstance(found, Mapping) else [found]
        values = abs(np.column_stack([to_host(y).reshape(len(line), -1) for y in outputs]))
    except Exception:  # the run itself says what is wrong with it
        return np.inf
    finite = np.isfinite(values).all(axis=1)
    if finite.all() or not finite[0]:
        return np.inf
    good = values[: finite.argmin()]
    alive = np.flatnonzero((good > _NEGLIGIBLE * good.max(axis=0)).any(axis=1))
    if not alive.size or alive[-1] + 1 == len(good):
        return np.inf
    return float(_DISTANCES[alive[-1] + 1])
