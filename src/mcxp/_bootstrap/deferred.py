"""A jackknife that calls the statistic, put off until an interval needs it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._backends import Backend
from .._fusion import Array
from .jackknife import Jackknife, jackknife
from .observed import observe
from .resamplers.whole import Whole


class DeferredJackknife:
    """It runs once. Pickling runs it too, since the statistic itself may not pickle."""

    def __init__(self, whole: Whole, observed: Array, spread: Array, backend: Backend) -> None:
        self.pending: tuple[Whole, Array, Array, Backend] | None = whole, observed, spread, backend
        self.found, self.kept = Jackknife.undefined(len(observed)), False

    def keep(self) -> None:
        """Copy the data, which the user may change once `bootstrap` has returned."""
        if self.pending:
            whole, *others = self.pending
            copies = [s._replace(columns=[x.copy() for x in s.columns]) for s in whole.samples]
            self.pending, self.kept = (replace(whole, samples=copies), *others), True  # type: ignore[assignment]

    def __call__(self) -> Jackknife:
        if self.pending:
            whole, observed, spread, backend = self.pending
            try:
                with warnings.catch_warnings(action="ignore"):
                    # A statistic that reads a variable from outside may be another one by now.
                    now = (
                        observe(whole.statistic, whole.samples, backend)[1]
                        if self.kept
                        else observed
                    )
                    if np.allclose(now, observed, 1e-9, 0):
                        bootknife = whole.bootknifed
                        self.found = jackknife(
                            whole.deletions(backend), observed, spread, bootknife
                        )
            except (ValueError, IndexError, ArithmeticError):
                pass  # it needs every row, so BCa becomes BC
            self.pending = None
        return self.found

    def __getstate__(self) -> dict[str, Any]:
        self()
        return vars(self)
