"""Check that a called model treats each sample alone, by comparing a batch with its parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from .._backends import Backend
from .._fusion import Host
from .calling import call_on_rows
from .inputs import Key
from .model import Model
from .recording import mixing

#: An output may move by this share of its spread, as under a solver's shared step size.
_HARMLESS = 0.02
_COMPANIONS, _POINTS = 7, 6
_CAUSE = (
    "a sample's output changes with the others in its batch (as it can under np.vectorize without "
    "otypes=[float], or a solver whose tolerance is too loose for this many samples)"
)


def some_points(model: Model) -> list[int]:
    """Points spread over the sweep, the first and the last among them."""
    return sorted({round(k * (model.points - 1) / (_POINTS - 1)) for k in range(_POINTS)})


def check_part(whole: Host, rows: Host | slice, part: Host, n: float = 1) -> None:
    """Refuse a `part` (sample, element) that differs from its `rows` of the `whole`.

    In a run of `n` samples, a steady difference matters once it shows beside the standard error.
    """
    own = whole[rows]
    if own.shape != part.shape or (np.isfinite(own) != np.isfinite(part)).any():
        raise mixing(_CAUSE)
    if np.array_equal(own, part, equal_nan=True):
        return
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(whole), whole, np.nanmedian(whole[np.isfinite(whole)]))
        distance = abs(finite - np.median(finite, axis=0))
        # Far tails would swamp the sd. The median distance is 0 for a rare event, as is wanted.
        spread = 1.5 * np.median(distance, axis=0)
        single = (finite == finite.astype(np.float32)).all(axis=0) & (finite % 1).any(axis=0)
        rounding = np.where(single, 1e-5, 1e-11) * (abs(own) + distance.mean(axis=0))
        change = np.where(abs(part - own) > rounding, part - own, 0.0)
        large = abs(change) > _HARMLESS * (spread + distance[rows])
        steady = abs(change.mean(axis=0)) > 2 * finite.std(axis=0) / n**0.5
        truncated = (part % 1 == 0).all(axis=0) != (own % 1 == 0).all(axis=0)
    if large.any() or steady.any() or (truncated & change.any(axis=0)).any():
        raise mixing(_CAUSE)


def check_parts(
    model: Model, inputs: Mapping[Key, Host], point: int, backend: Backend, n: float = 1
) -> None:
    """Call the model on all of `inputs`, whose first half must be ordinary, and on parts."""
    whole = call_on_rows(model, inputs, slice(None), point, backend)[1]
    for rows in _parts(inputs, whole):
        check_part(whole, rows, call_on_rows(model, inputs, rows, point, backend)[1], n)


def _parts(inputs: Mapping[Key, Host], whole: Host) -> Iterator[Host]:
    """Ordinary rows alone, and then led by each extreme of an input or of the outputs."""
    half = max(len(whole) // 2, 2)
    ordinary = np.arange(1, half, max(half // _COMPANIONS, 1))[:_COMPANIONS]
    yield np.append(ordinary, 0)
    varying = whole[:, (whole != whole[0]).any(axis=0)]
    columns = [*varying.T[:1], *varying.T[1:][-1:]]
    columns += [x.reshape(len(x), -1)[:, 0] for x in list(inputs.values())[:2]]
    leaders = {int(pick(column)) for column in columns for pick in (np.argmin, np.argmax)}
    for leader in sorted(leaders):
        yield np.append(leader, ordinary)
