"""Least squares as a formula of sums.

Normal equations square a matrix's condition number. So they are written for the columns that the
data's own fit makes orthonormal, and for its residuals, which every resample is close to.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._fusion import F64, Host, Traced, Untraceable, tnp
from .._fusion.functions.common import handles
from .stored import StoredRows

_MOST_COLUMNS = 32
_LEAST_PIVOT = 1e-5  # where the data's own are 1
_MARGIN = 1e-4  # of the singular values above the cut-off, which a resample must not reach


class Unknown:
    """A part of a result that is not traced. Any use of it ends the recording."""

    def __init__(self, what: str) -> None:
        self._what = what

    def _refuse(self, *args: Any, **options: Any) -> Any:
        raise Untraceable(f"it uses {self._what}")

    __array__ = __bool__ = __eq__ = __float__ = __getitem__ = __len__ = _refuse


def _fit(both: Host, columns: int, rcond: float | None) -> tuple[Host, Host] | None:
    """The matrix that makes the first `columns` orthonormal, and the others' coefficients."""
    if len(both) < both.shape[1] or not np.isfinite(both).all():
        return None
    upper = np.asarray(np.linalg.qr(both, "r"))[:columns]
    singular, eps = np.linalg.svd(upper[:, :columns], compute_uv=False), np.finfo(float).eps
    cut_off = eps * len(both) if rcond is None else max(rcond, eps)
    if not _MARGIN * singular[-1] > cut_off * singular[0]:
        return None
    inverse = np.linalg.inv(upper[:, :columns])
    return inverse, inverse @ upper[:, columns:]


def _solved(system: Traced, rows: StoredRows) -> Traced:
    """Elimination on [A | b], where A is near the identity and needs no pivoting."""
    reduced: list[Traced] = []
    for _ in range(system.dims[0]):
        rows.expect(system[0, 0] > _LEAST_PIVOT, "its columns are collinear on some")
        reduced.append(system[0, 1:] / system[0, 0])
        if system.dims[0] > 1:
            system = system[1:, 1:] - system[1:, :1] * reduced[-1]
    known = reduced.pop()[None]
    for row in reversed(reduced):
        done = known.dims[0]
        known = tnp.concatenate([(row[done:] - row[:done] @ known)[None], known])
    return known


@handles(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, ...]:
    rows = getattr(a, "batch", None)
    if not isinstance(rows, StoredRows) or a.axis or a.ndim != 2 or a.dims[1] > _MOST_COLUMNS:
        raise Untraceable("it calls numpy.linalg.lstsq")
    p, dtype = a.dims[1], np.result_type(a, b, np.float32)
    both = tnp.concatenate([a.astype(F64), (b[:, None] if b.ndim == 1 else b).astype(F64)], axis=1)
    if (fit := rows.look(_fit, both, p, rcond)) is None:
        raise Untraceable("it fits columns that are collinear, or nearly")
    inverse, coefficients = fit
    width = both.dims[1]
    change = np.block([[inverse, -coefficients], [np.zeros((width - p, p)), np.eye(width - p)]])
    columns, (i, j) = both @ change, np.triu_indices(width)
    place = np.empty((width, width), np.intp)
    place[i, j] = place[j, i] = np.arange(len(i))
    products = (columns[:, i] * columns[:, j]).sum(axis=0)[place]
    step = _solved(products[:p], rows)
    solution = (inverse @ step + coefficients).astype(dtype)
    squares = tnp.diagonal(products)[p:] - (products[:p, p:] * step).sum(axis=0)
    singular = Unknown("the singular values of its columns")
    return solution[:, 0] if b.ndim == 1 else solution, squares.astype(dtype), p, singular
