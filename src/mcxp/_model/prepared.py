"""A model made ready to sample: traced if it can be, and tried on real values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._backends import Backend
from .._fusion import Host, Traced, Untraceable
from .._random.samplers import Sampler
from .._stats.outputs import Output
from .graphs import outputs_of, record_sweep
from .inputs import Draws
from .model import Model
from .recording import Graph, record_first
from .trial import try_called, try_traced


@dataclass(frozen=True)
class Prepared:
    """``graphs`` has the model's graph at each point, or else ``why_not_fused`` says why not.

    ``typical`` are outputs for a few fixed draws, with the axes (sample, point, element).
    """

    model: Model
    outputs: tuple[Output, ...]
    typical: Host
    graphs: list[Graph] = field(default_factory=list)
    why_not_fused: str | None = None
    _known: tuple[Sampler, Draws] | None = None

    def draws(self, sampler: Sampler, point: int = 0) -> Draws:
        if self._known and self._known[0] is sampler and not point:
            return self._known[1]
        return self.model.draws(sampler, point)


def prepare(
    model: Model, sampler: Sampler, backend: Backend, admit: Callable[[tuple[Output, ...]], Any]
) -> Prepared:
    """`admit` sees the outputs as soon as they are known, and raises if they are too many."""
    if not model.vectorized:
        reason = "vectorized=False calls the model once for each sample"
        return as_called(model, backend, reason, admit)
    draws = model.draws(sampler, 0)
    values: dict[Any, Traced] = draws.values
    try:
        first = record_first(model, values)
        admit(first.outputs)
        graphs = record_sweep(model, values, first)
        typical = try_traced(model, graphs)
        return Prepared(model, outputs_of(model, graphs), typical, graphs, None, (sampler, draws))
    except Untraceable as error:
        reason = f"the model cannot be traced: {error}"
    return as_called(model, backend, reason, admit)


def as_called(
    model: Model, backend: Backend, reason: str, admit: Callable[[tuple[Output, ...]], Any] = id
) -> Prepared:
    return Prepared(model, *try_called(model, backend, admit), why_not_fused=reason)
