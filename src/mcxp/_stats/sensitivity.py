"""The result of a sensitivity analysis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import display
from .estimate import Estimate
from .result import Results, by_name


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Sobol's indices of one output.

    Attributes
    ----------
    first, total : dict
        An `Estimate` for each random input.
    n : int
        Samples, each of which ran the model twice and once more for each input.
    converged : bool
        Whether every index did.
    seed : int
    """

    first: Results
    total: Results

    @classmethod
    def by_output(cls, outputs: list[Any], names: list[str], found: Mapping[Any, Estimate]) -> Any:
        """From estimates by (output, order, input)."""

        def indices(output: Any, order: str) -> Results:
            return Results({name: found[output, order, name] for name in names})

        return by_name(outputs, [cls(indices(k, "first"), indices(k, "total")) for k in outputs])

    def _each(self) -> list[tuple[dict[str, str], Estimate]]:
        return [
            ({"input": name, "order": order}, getattr(self, order)[name])
            for name in self.first
            for order in ("first", "total")
        ]

    @property
    def _leading(self) -> Estimate:
        """One that did not converge, if there is any."""
        return min((one for _, one in self._each()), key=lambda one: one.converged)

    def __getattr__(self, name: str) -> Any:
        shared = "n converged stop_reason seed method backend fused why_not_fused seconds"
        if name not in shared.split():
            raise AttributeError(f"'Sensitivity' object has no attribute {name!r}")
        return getattr(self._leading, name)

    def to_dict(self) -> dict[str, Any]:
        """The indices, ready for `json.dumps`."""
        return {"first": self.first.to_dict(), "total": self.total.to_dict()}

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each input and order, ready for a data frame."""
        return [labels | row for labels, one in self._each() for row in one.to_records()]

    def _shown(self) -> tuple[list[dict[str, Any]], int]:
        rows = [labels | row for labels, one in self._each() for row in one._shown()[0]]
        return rows, len(rows)

    def _caption(self) -> str:
        return self._leading._caption()

    def __repr__(self) -> str:
        return f"{display.text_table(*self._shown())}\n{self._caption()}"

    def _repr_html_(self) -> str:
        return display.html_table(*self._shown(), self._caption())
