"""A user's statistic of a model's outputs, traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import _checks as check
from .._accumulate.guess import first_guess
from .._accumulate.sums import StatisticSums
from .._fusion import BOOL, F64, Host, Untraceable
from .._messages import arg, say
from .._model import identity
from .._model.contrast import Contrast
from .._model.prepared import Prepared
from .._random.samplers import Sampler
from .._statistic import ColumnType, Signature, Statistic
from .._statistic.streamed import Stream, Streamed, streamed
from .._stats.outputs import Output
from .running import MAX_SUMS, Call

_MAX_THRESHOLDS = 64
_REMEDY = (
    "; write it with NumPy's means, variances, covariances, quantiles and selections such as "
    "y[y > 0], or take keep= samples and work on those"
)


@dataclass(frozen=True)
class TracedStatistic:
    """``columns`` are the positions of the outputs that it takes."""

    streamed: Streamed
    columns: tuple[int, ...]
    function: Any = None  # the user's
    trusts_constants: bool = False

    @classmethod
    def of(cls, function: Any, prepared: Prepared) -> TracedStatistic:
        paired = isinstance(prepared.model, Contrast)
        outputs = prepared.outputs[: len(prepared.outputs) // 2 if paired else None]
        names, columns = _taken(Signature.of(function), outputs)
        statistic = Statistic(function, names, vectorized=False)
        if paired:
            statistic = Statistic(partial(_difference, statistic), None, vectorized=False)
            columns += tuple(k + len(outputs) for k in columns)
        return cls(trace_over(statistic, [prepared.outputs[k] for k in columns]), columns, function)

    def tails(self) -> list[tuple[Callable[[list[Host]], Host], float]]:
        def values(leaf: Stream, outputs: list[Host]) -> Host:
            columns = {("column", k): outputs[c] for k, c in enumerate(self.columns)}
            return leaf.summand.on_host(columns)[0]

        return [
            (partial(values, leaf), leaf.q)
            for leaf in self.streamed.leaves
            if leaf.q is not None and not leaf.thresholds
        ]

    def sums(self, call: Call, points: Sampler, weighted: bool) -> StatisticSums:
        prepared, leaves = call.prepared, self.streamed.leaves
        results = sum(output.size for output in self.streamed.outputs)
        count = sum(leaf.size for leaf in leaves)
        remedy = "use fewer points or outputs, in several calls"
        slopes = prepared.model.points * count * max(count, results)
        check.fits(say("the ", arg("statistic")), slopes, MAX_SUMS, remedy)
        ends = np.cumsum([0, *(output.size for output in prepared.outputs)])
        typical = [prepared.typical[..., ends[k] : ends[k + 1]] for k in self.columns]
        kinds = [BOOL if prepared.outputs[k].boolean else F64 for k in self.columns]
        with np.errstate(all="ignore"):
            rows = [x.astype(kind) for x, kind in zip(typical, kinds, strict=True)]
            guess = first_guess(self.streamed, rows, results)
        # The sums are checked against those of a checkpoint, and the formula comes only after them.
        layout = (
            f"statistic {identity.digest([self.columns, *(leaf.q or 0 for leaf in leaves)])[:8]}"
        )
        sums = StatisticSums(
            self.streamed, self.columns, guess, call.options.omit, weighted, layout,
            self.trusts_constants,
        )  # fmt: skip
        cells = (call.options.replicates or 1) * points.copies * prepared.model.points
        check.fits(say("the ", arg("statistic")), cells * sums.width, MAX_SUMS, remedy)
        return sums


def trace_over(statistic: Statistic, outputs: Sequence[Output]) -> Streamed:
    columns = [ColumnType(BOOL if output.boolean else F64, output.shape) for output in outputs]
    try:
        found = streamed(statistic, columns)
        if all(leaf.constant for leaf in found.leaves):
            raise Untraceable("its result does not depend on the outputs")
        if max(sum(leaf.threshold_sizes) for leaf in found.leaves) > _MAX_THRESHOLDS:
            raise Untraceable(f"it compares rows with more than {_MAX_THRESHOLDS} of their totals")
    except Untraceable as error:
        problem = f" cannot be computed as the samples go by: {error}{_REMEDY}"
        raise ValueError(say("the ", arg("statistic"), problem)) from None
    return found


def _taken(
    signature: Signature, outputs: Sequence[Output]
) -> tuple[list[str] | None, tuple[int, ...]]:
    """The names by which the statistic takes outputs, or None for a lone one, and their places."""
    present = [output.name for output in outputs]
    required = [name for name in signature.required if name != "axis"]
    named = [name for name in present if name in signature.named or signature.takes_any]
    if present != [None] and named and set(required) <= set(named):
        return named, tuple(map(present.index, named))
    if len(present) == 1 and len(required) <= 1:
        return None, (0,)
    has = "one output" if present == [None] else f"the outputs {check.show(present)}"
    raise ValueError(
        say(
            "the ", arg("statistic"), f" takes {required} but the model has {has}; return a dict "
            "from the model, and name the statistic's parameters after its keys",
        )
    )  # fmt: skip


def _difference(statistic: Statistic, *columns: Any) -> dict[Any, Any]:
    half = len(columns) // 2
    own, base = statistic.call(columns[:half]), statistic.call(columns[half:])
    return {name: _stacked(y) - _stacked(base[name]) for name, y in own.items()}


def _stacked(y: Any) -> Any:
    return np.stack(y) if isinstance(y, list | tuple) else y
