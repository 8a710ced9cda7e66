"""Any library's column as a NumPy array, rows first, with its gaps marked."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from ..._backends import to_host
from ..._fusion import Array
from ..._messages import arg, say, show


class Column(NamedTuple):
    """``missing`` and ``infinite`` mark values, or are None where there are none."""

    name: str
    values: Array
    missing: Array | None
    infinite: Array | None = None

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "OUST"


def _is_missing(x: Any) -> bool:
    return (
        x is None
        or type(x).__name__ in ("NAType", "NaTType")
        or (isinstance(x, numbers.Number) and x != x)
    )


def is_sequence(x: Any) -> bool:
    return (
        getattr(x, "ndim", 1) > 0 and hasattr(x, "__getitem__") and not isinstance(x, str | bytes)
    )


def refuse_sparse(name: str, data: Any) -> None:
    if type(data).__module__.startswith(("scipy.sparse", "cupyx.scipy.sparse")):
        raise TypeError(
            f"{name} is a sparse matrix; pass its .toarray(), or resample np.arange(rows) and "
            "index the matrix inside the statistic"
        )


def _on_host(data: Any) -> Array:
    if type(data).__module__.startswith("pyarrow"):
        decoded = data.cast(data.type.value_type) if hasattr(data.type, "index_type") else data
        return decoded.to_numpy(zero_copy_only=False)
    return data.to_numpy() if hasattr(data, "to_numpy") else to_host(data)


def _array(name: str, data: Any) -> tuple[Array, Array | None]:
    refuse_sparse(name, data)
    if isinstance(data, np.ma.MaskedArray):
        return data.data, np.ma.getmaskarray(data)
    try:
        values = _on_host(data)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of unequal length; give every row the same shape"
        ) from error
    if values.dtype.kind in "US" and isinstance(data, list | tuple):
        values = np.array(data, object)  # or a NaN among strings would become "nan"
    if values.dtype.kind in "mM":
        return values, np.isnat(values)
    if values.dtype.kind != "O":
        return values, None
    if set(map(type, values.flat)) <= {str}:
        return values, None
    return values, np.fromiter(map(_is_missing, values.flat), bool).reshape(values.shape)


def _marks(where: Array | None) -> Array | None:
    return where if where is not None and where.any() else None


def read(name: str, data: Any, axis: int) -> Column:
    """Data for a statistic. Floats become float64. It may share the user's memory."""
    values, missing = _array(name, data)
    if values.ndim == 0:
        what = "an iterator" if hasattr(data, "__next__") else "a single value"
        raise TypeError(f"{name}={show(data)} is {what}; give an array or list of observations")
    if values.dtype.kind == "O":
        present = values if missing is None else values[~missing]
        if all(isinstance(x, numbers.Number | np.bool_) for x in present.flat):
            whole = all(isinstance(x, numbers.Integral | np.bool_) for x in present.flat)
            values = values if missing is None else np.where(missing, False, values)
            values = np.array(values.tolist()) if whole else values
            values = values.astype(float) if values.dtype.kind == "O" else values
    if values.dtype.kind in "cmM" or values.dtype.names:
        raise TypeError(f"{name} holds values of type {values.dtype}; convert them to real numbers")
    infinite = None
    if values.dtype.kind in "fV":  # V is bfloat16 and its kin
        values = values.astype(float, copy=False)
        if not np.isfinite(values).all():
            missing = np.isnan(values) if missing is None else missing | np.isnan(values)
            infinite = np.isinf(values) & ~missing
    if not -values.ndim <= axis < values.ndim:
        raise ValueError(
            say(arg("axis", axis), f" is out of range for {name}, of shape {values.shape}")
        )
    parts = (values, _marks(missing), _marks(infinite))
    return Column(name, *(x if x is None or not axis else np.moveaxis(x, axis, 0) for x in parts))


def read_labels(name: str, data: Any, rows: int) -> Column:
    values, missing = _array(name, data)
    if values.shape != (rows,):
        raise ValueError(
            say(
                arg(name),
                f" has the shape {values.shape}; give one label for each of the {rows} rows",
            )
        )
    if values.dtype.kind == "f":
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    return Column(name, values, _marks(missing))


def codes(labels: Array) -> Array:
    """Labels as 0, 1, … in order of first appearance, so that their type does not matter."""
    if labels.dtype.kind in "OUST":
        seen: dict[Any, int] = {}
        pieces = (labels[k : k + 2**16].tolist() for k in range(0, len(labels), 2**16))
        return np.concatenate([[seen.setdefault(x, len(seen)) for x in piece] for piece in pieces])
    if labels.dtype.kind in "iub" and labels.min() >= 0 and labels.max() < 2 * len(labels):
        dense = labels.astype(np.intp, copy=False)
    else:
        dense = np.unique(labels, return_inverse=True)[1]
    first = np.full(dense.max() + 1, len(labels))
    np.minimum.at(first, dense, np.arange(len(labels)))
    rank = np.empty(len(first), np.intp)
    rank[np.argsort(first)] = np.arange(len(first))
    return rank[dense]


def text_error(name: str, values: Array) -> TypeError:
    row = next((k for k, x in enumerate(values.flat) if not isinstance(x, int | float | None)), 0)
    return TypeError(
        f"{name} holds text or other objects, such as {show(values.flat[row])} in row {row}; "
        "convert it to numbers"
    )
