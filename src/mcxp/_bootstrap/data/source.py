"""Find in a user's `data` the arrays that the statistic takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._messages import show
from ..._statistic import Signature, Statistic
from ..._statistic.frames import Form, Forms, taken_apart
from ..._statistic.function import is_numpys
from . import expecting
from .columns import is_sequence, refuse_sparse
from .frame import Frame, frame_of, is_foreign
from .labels import names_in


class Source(NamedTuple):
    """The arrays that the statistic takes, by ``names`` or else by position.

    ``titles`` say what messages call them.
    """

    arrays: list[Any]
    titles: list[str]
    names: list[str] | None
    frame: Mapping[Any, Any] | None
    form: Form | Forms | None = None  # if it takes series or a frame
    numeric: bool = False  # whether it is known to need numbers

    def split(self, columns: list[Any]) -> list[list[Any]]:
        """What stands for the arrays, by the frames that they came from, or else one by one."""
        return self.form.split(columns) if isinstance(self.form, Forms) else [[x] for x in columns]

    @property
    def as_matrix(self) -> bool:
        """Whether a frame's columns go to the statistic as one array."""
        return self.frame is not None and self.names is None and self.form is None


def source(data: Any, function: Any, batched: bool, labels: Iterable[Any]) -> Source:
    """`labels` are the arguments such as `strata`, whose columns are not data."""
    refuse_sparse("data", data)
    on_arrays = batched or is_numpys(function)
    if (frame := frame_of(data)) is None:
        several = isinstance(data, tuple | list) and len(data) and is_sequence(data[0])
        arrays = list(data) if several else [data]
        titles = [f"data[{k}]" for k in range(len(arrays))] if len(arrays) > 1 else ["data"]
        found = Source(arrays, titles, None, None, None, on_arrays)
        return (
            found if on_arrays else _with_frames(found, function) or _with_series(found, function)
        )

    labelling = [name for value in labels for name in names_in(value, frame) if name in frame]
    conversions = frame.conversions() if isinstance(frame, Frame) and not on_arrays else []
    for each in [frame, *conversions] if conversions else []:
        with suppress(Exception):  # if it fails on all, its error on the data's own kind is shown
            found = _from_frame(each, function, on_arrays, labelling)
            statistic = Statistic(function, found.names, False, form=found.form)
            if expecting.works(statistic, found.arrays, found.as_matrix):
                return found
    return _from_frame(frame, function, on_arrays, labelling)


def _from_frame(
    frame: Mapping[Any, Any], function: Any, on_arrays: bool, labelling: list[str]
) -> Source:
    if not (others := [name for name in frame if name not in labelling]):
        raise ValueError(f"data has no column to resample, only {list(frame)}; add one")
    taken = Signature.of(function).columns(list(frame), others)
    whole = None if taken or on_arrays else _frame_columns(function, frame, others)
    if taken and not on_arrays and (whole := _despite_name(function, frame, taken, others)):
        taken = None
    chosen = taken or whole or others
    if isinstance(frame, Frame):
        frame.load([*chosen, *labelling])
    found = Source([frame[x] for x in chosen], [f"column {x!r}" for x in chosen], taken, frame)
    if whole and not isinstance(frame, Frame):
        return found._replace(form=Form([None] * len(whole), whole))
    if whole and isinstance(frame, Frame):
        loaded = frame.load(whole)
        table = loaded[:, [loaded.columns.index(name) for name in whole]].to_native()
        expecting.check_index(Statistic(function, None, False), [table])
        return _with_form(found, whole)
    return _with_series(found, function) if taken and not on_arrays else found


def _with_form(found: Source, names: list[Any] | None) -> Source:
    values, kinds = zip(*map(taken_apart, found.arrays), strict=True)
    return found._replace(arrays=list(values), form=Form(kinds, names))


def _with_series(found: Source, function: Any) -> Source:
    statistic = Statistic(function, found.names, False)
    if any(map(is_foreign, found.arrays)) and expecting.wants_series(statistic, found.arrays):
        expecting.check_index(statistic, found.arrays)
        return _with_form(found, None)
    return found


def _with_frames(found: Source, function: Any) -> Source | None:
    """For a tuple that holds frames, unless the statistic takes them as arrays."""
    frames = [frame_of(x) if is_foreign(x) else None for x in found.arrays]
    if not any(frames) or expecting.works(Statistic(function, None, False), found.arrays, False):
        return None
    expecting.check_index(Statistic(function, None, False), found.arrays)
    arrays, titles, forms = [], [], []
    for k, (given, title, frame) in enumerate(zip(found.arrays, found.titles, frames, strict=True)):
        part = Source([given], [title], None, None)
        if frame:
            one = Statistic(partial(_in_place, function, found.arrays, k), None, False)
            names = expecting.columns_asked_for(one, frame, list(frame)) or list(frame)
            if isinstance(frame, Frame):
                frame.load(names)
            part = Source([frame[x] for x in names], [f"{title}[{x!r}]" for x in names], None, None)
        part = _with_form(part, names if frame else None)
        assert isinstance(part.form, Form)
        arrays += part.arrays
        titles += part.titles
        forms.append(part.form)
    return Source(arrays, titles, None, None, Forms(forms))


def _in_place(function: Any, arguments: list[Any], k: int, frame: Any) -> Any:
    """Call with `frame` for argument k, and copies of the others, which it may change."""
    return function(*(frame if j == k else deepcopy(x) for j, x in enumerate(arguments)))


def _despite_name(
    function: Any, frame: Mapping[Any, Any], taken: list[str], others: list[Any]
) -> list[Any] | None:
    """The columns for such as ``lambda x: x["y"].mean()``, where one is also called x."""
    if len(taken) > 1 or not isinstance(frame, Frame):
        return None
    by_name, column = Statistic(function, taken, False), [frame[taken[0]]]
    if not expecting.error_on_arrays(by_name, column, False, True):
        return None
    if not expecting.error_on_series(by_name, column):
        return None
    return expecting.columns_asked_for(Statistic(function, None, False), frame, others)


def _frame_columns(function: Any, frame: Mapping[Any, Any], others: list[Any]) -> list[Any] | None:
    """The columns of the frame that the statistic takes, or None if it takes one array."""
    statistic = Statistic(function, None, False)

    def error_on_arrays(few: bool) -> Exception | None:
        if isinstance(frame, Frame):
            frame.load(others)
        return expecting.error_on_arrays(statistic, [frame[x] for x in others], True, few)

    lazy = isinstance(frame, Frame) and frame.lazy
    if not lazy and not error_on_arrays(few=True):
        return None
    if asked := expecting.columns_asked_for(statistic, frame, others):
        return asked
    if not error_on_arrays(few=False):
        return None
    if not (on_frame := expecting.error_on_frame(statistic, frame, others)):
        return others
    error = expecting.error_on_arrays(statistic, [np.eye(len(others) + 2)[:, 2:]], False, False)
    if isinstance(error, AttributeError) or "only integers" in str(error):  # so it wants no array
        raise on_frame
    return None


@contextmanager
def explained(found: Source) -> Iterator[None]:
    """Add the likely cause to an error, if the statistic may have expected the frame itself."""
    try:
        yield
    except (AttributeError, IndexError, TypeError) as error:
        if found.as_matrix:
            error.add_note(
                f"The statistic names none of the columns {show(list(found.frame or ()))}, "
                "so it gets them all as one array. Name its parameters after the "
                "columns that it needs, as in lambda price, size: ..."
            )
        raise


def check_arguments(found: Source, signature: Signature) -> None:
    count = len(found.split(found.arrays))
    if found.frame is None and count > max(signature.arrays, 1):
        raise TypeError(
            f"data has {count} samples, but the statistic takes {signature.arrays}; "
            "give one with a parameter for each, such as lambda a, b: a.mean() - b.mean(), or "
            "for one table pass np.array(rows)"
        )
