"""Learn by trial whether a statistic was written for frames, and which columns it uses.

A statistic that works on arrays always gets arrays.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from ..._fusion import Array
from ..._statistic import Statistic
from ..._statistic.frames import Form, Kind, taken_apart
from .columns import read
from .frame import Frame

_TRIED_ROWS = 2000
_NOBODY = "<nobody>"  # a column that nothing asks for, as a frame needs one


def _attempt(call: Callable[[], Any]) -> Any:
    """What it returns, or its error."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return call()
    except Exception as error:
        return error


def _spread(column: Any, few: bool) -> Any:
    """Rows from all over a series or an array."""
    step = len(column) // _TRIED_ROWS if few else 0
    return getattr(column, "iloc", column)[::step] if step > 1 else column


def _values(columns: Sequence[Any]) -> list[Array]:
    """Copies of the rows that are complete."""
    found = [read("data", x, 0) for x in columns]
    if len({len(x.values) for x in found}) > 1:
        return [(x.values if x.missing is None else x.values[~x.missing]).copy() for x in found]
    gaps = [
        x.missing.reshape(len(x.values), -1).any(axis=1) for x in found if x.missing is not None
    ]
    return [x.values[~np.any(gaps, axis=0)] if gaps else x.values.copy() for x in found]


def error_on_arrays(
    statistic: Statistic, columns: Sequence[Any], as_matrix: bool, few: bool
) -> Exception | None:
    def call() -> None:
        arrays = _values([_spread(x, few) for x in columns])
        statistic.call([np.column_stack(arrays)] if as_matrix and len(arrays) > 1 else arrays)

    return _attempt(call)


def wants_series(statistic: Statistic, columns: Sequence[Any]) -> bool:
    error = error_on_arrays(statistic, columns, False, True)
    if not (error := error and error_on_arrays(statistic, columns, False, False)):
        return False
    if not any(taken_apart(_spread(x, True))[1] for x in columns):
        return False
    return isinstance(error, AttributeError) or not error_on_series(statistic, columns)


def error_on_series(statistic: Statistic, columns: Sequence[Any]) -> Exception | None:
    values, kinds = zip(*map(taken_apart, columns), strict=True)
    found = _attempt(lambda: statistic.taking(Form(kinds)).call(_values(values)))
    return found if isinstance(found, Exception) else None


def works(statistic: Statistic, columns: Sequence[Any], as_matrix: bool) -> bool:
    return not all(error_on_arrays(statistic, columns, as_matrix, few) for few in (True, False))


def _named_in(error: Exception, names: Sequence[Any]) -> list[Any]:
    said = " ".join(map(str, error.args)) + " " + str(error)
    if isinstance(error, KeyError) and (keys := [x for x in names if x in error.args]):
        return keys
    words = ((x, re.escape(str(x))) for x in names if str(x) in said)
    return [x for x, word in words if re.search(rf"""['"`]{word}['"`]|: {word}['"]?$""", said)]


class _Trials:
    """Calls a statistic on some columns of a frame."""

    def __init__(self, statistic: Statistic, frame: Mapping[Any, Any]) -> None:
        self.statistic, self.frame = statistic, frame
        self.library = frame.library if isinstance(frame, Frame) else None

    def __call__(self, used: list[Any], few: bool, decoys: Sequence[Any] = ()) -> Any:
        """The values or the error. `decoys` are wild numbers in place of other columns."""
        if isinstance(self.frame, Frame) and used:
            self.frame.load(used)

        def call() -> Array:
            parts = [self._part(_spread(self.frame[name], few)) for name in used]
            arrays = _values([values for values, _ in parts])
            noise = np.random.default_rng(0).normal(0, 1e30, len(arrays[0]) if used else 8)
            noise[::3] = np.nan  # which shows a statistic that drops incomplete rows
            columns = dict(zip(used, zip(arrays, [k for _, k in parts], strict=True), strict=True))
            columns |= {x: (noise, self.library and Kind(self.library, x)) for x in decoys}
            names = [name for name in (*self.frame, _NOBODY) if name in columns]
            form = Form([columns[name][1] for name in names], names)
            return self.statistic.taking(form).evaluate([columns[name][0] for name in names])[1]

        return _attempt(call)

    def _part(self, column: Any) -> tuple[Any, Kind | None]:
        return taken_apart(column) if self.library else (column, None)


def columns_asked_for(
    statistic: Statistic, frame: Mapping[Any, Any], others: list[Any]
) -> list[Any] | None:
    """The columns that a statistic takes from a frame by name, or None if it names none.

    It starts without any, and gets each that its error names. If it then also heeds columns that
    it never asked for, as a sum over all of them does, it gets the `others` too.
    """
    trial, used, few = _Trials(statistic, frame), list[Any](), True
    while isinstance(found := trial(used, few, [] if used else [_NOBODY]), Exception):
        if asked := _named_in(found, [name for name in frame if name not in used]):
            used += asked
        elif used and few:
            few = False
        else:
            break
    if not used:
        return None
    rest = [name for name in others if name not in used]
    if isinstance(found, Exception):  # with no more than it needs, its own error will show
        heeds_rest = not isinstance(trial([*used, *rest], few), Exception)
    else:
        again = trial(used, few, rest) if rest else found
        heeds_rest = not _same(found, again)
    return [name for name in frame if name in used or (heeds_rest and name in rest)]


def error_on_frame(
    statistic: Statistic, frame: Mapping[Any, Any], names: list[Any]
) -> Exception | None:
    trial = _Trials(statistic, frame)
    found = trial(names, False) if isinstance(trial(names, True), Exception) else None
    return found if isinstance(found, Exception) else None


def check_index(statistic: Statistic, arguments: Sequence[Any]) -> None:
    """Refuse a statistic whose value depends on pandas' index, which resamples do not keep."""

    def value(reset: bool) -> Any:
        own = [x.reset_index(drop=True) if reset and _is_indexed(x) else x for x in arguments]
        return _attempt(lambda: statistic.evaluate(deepcopy(own))[1])

    if not any(map(_is_indexed, arguments)) or isinstance(kept := value(False), Exception):
        return
    if not _same(kept, value(True)) and _same(kept, value(False)):
        raise ValueError(
            "the statistic depends on the data's index, which resamples do not keep; pass "
            "data.reset_index(), and use the index's values as a column"
        )


def _is_indexed(x: Any) -> bool:
    return hasattr(x, "reset_index") and not x.index.equals(x.reset_index(drop=True).index)


def _same(values: Array, other: Any) -> bool:
    if isinstance(other, Exception) or other.shape != values.shape:
        return False
    return np.allclose(other, values, 1e-12, 0, equal_nan=True)
