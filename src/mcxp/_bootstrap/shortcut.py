"""Replicates of a statistic that traces to sums or quantiles, with no resample ever built."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends import Backend, to_host
from .._fusion import Array, Untraceable, evaluator
from .._random.stream import Stream
from .._run.ladder import power_of_two
from .data import Sample
from .design import Urns
from .indices import Units
from .jackknife import Deletions
from .quantiles import Quantiles
from .sums import Sums
from .tracing import Formula

_CHUNK = 2**17  # values


class NoShortcut(Untraceable):
    """The statistic is plain array code, but needs real resamples."""


class Resampler(NamedTuple):
    """Work bound to a device. It gives the statistic's values (resample, value).

    For a studentized interval, each resample's standard errors follow its values.
    """

    function: Callable[[range], Array]
    why_not_fused: str | None

    def __call__(self, task: range) -> Array:
        return self.function(task)


def _rows(formula: Formula, k: int, columns: Sequence[Array], observed: dict[Any, Array]) -> Array:
    """Leaf `k`'s function of each row, (row, element)."""
    leaf = formula.leaves[k]
    evaluate, rows = evaluator(leaf.code, leaf.values), len(columns[0])
    step = rows if len(leaf.code.steps) <= 2 else max(_CHUNK // leaf.size, 1)
    parts = [
        evaluate(
            observed | {("column", j): x[start : start + step] for j, x in enumerate(columns)}
        )[0]
        for start in range(0, rows, step)
    ]
    constant = not any(s.op == "input" and s.attr[0] == "column" for s in leaf.code.steps)
    values = parts[0] if constant or len(parts) == 1 else np.concatenate(parts)
    if not np.isfinite(values).all():
        raise NoShortcut("some rows give values that are not finite")
    return values


class Shortcut:
    def __init__(
        self,
        formula: Formula,
        samples: Sequence[Sample],
        columns: Sequence[Sequence[Array]],
        seed: int,
        studentized: bool,
    ) -> None:
        self.formula, self.seed, self.studentized = formula, seed, studentized
        self.members: dict[int, list[int]] = {}  # each sample's leaves
        for k, leaf in enumerate(formula.leaves):
            self.members.setdefault(leaf.sample, []).append(k)
        for sample, members in self.members.items():
            self._check([formula.leaves[k] for k in members], samples[sample])
        observed: dict[Any, Array] = {}
        values = []
        for k, leaf in enumerate(formula.leaves):
            values.append(x := _rows(formula, k, columns[leaf.sample], observed))
            if any(
                ("observed", k) == step.attr
                for later in formula.leaves[k:]
                for step in later.code.steps
            ):
                total = (
                    x.mean(axis=0) * samples[leaf.sample].design.rows
                    if leaf.q is None
                    else np.quantile(x, leaf.q)
                )
                observed["observed", k] = np.reshape(total, (1, -1))
        self.observed = observed
        self.sources: dict[int, Sums | Quantiles] = {}
        for sample, members in self.members.items():
            levels = [formula.leaves[k].q for k in members]
            if levels[0] is None:
                self.sources[sample] = Sums(
                    [values[k] for k in members], samples[sample].design, [seed, sample]
                )
            else:
                self.sources[sample] = Quantiles(values[members[0]][:, 0], levels, [seed, sample])  # type: ignore[arg-type]
        self.group = 1 if studentized else max(source.group for source in self.sources.values())
        self.cost: float | None = sum(source.cost for source in self.sources.values()) * (
            30 if studentized else 1
        )

    def _check(self, leaves: list[Any], sample: Sample) -> None:
        if all(leaf.q is None for leaf in leaves):
            return
        if (
            len({leaf.summand for leaf in leaves}) > 1
            or leaves[0].size > 1
            or None in {leaf.q for leaf in leaves}
        ):
            raise NoShortcut("it combines a quantile with other functions of the same rows")
        if not sample.design.simple or self.studentized:
            raise NoShortcut("it takes a quantile with strata, clusters, blocks or studentizing")

    def values(self, changed: dict[int, Array]) -> Array:
        """The statistic (case, value), from some samples' leaves and the others' observed ones."""
        inputs = dict(self.observed)
        for sample, members in self.members.items():
            leaves, start = changed.get(sample, self.sources[sample].observed[None]), 0
            for k in members:
                size = self.formula.leaves[k].size
                inputs["leaf", k], start = leaves[:, start : start + size], start + size
        outputs = evaluator(self.formula.code, self.formula.values)(inputs)
        cases = max((len(x) for x in changed.values()), default=1)
        if len(outputs) == 1 and len(outputs[0]) == cases:
            return outputs[0]
        return np.concatenate([np.broadcast_to(x, (cases, x.shape[1])) for x in outputs], axis=1)

    def agrees(self, observed: Array) -> bool:
        """Whether the formula gives the statistic's `observed` values, but for rounding."""
        error = abs(self.values({})[0] - observed)
        if (error <= 1e-9 * abs(observed)).all():
            return True
        # A value near zero, such as the mean of centred data, is judged by what one row moves it.
        moves = [
            abs(part.values - observed).max(axis=0)
            for sample in self.deletions()
            for part in sample
        ]
        return bool((error <= 1e-9 * abs(observed) + 1e-3 * np.fmax.reduce(moves)).all())

    def deletions(self) -> Iterator[Iterator[Deletions]]:
        for sample, source in self.sources.items():
            yield (
                part._replace(values=self.values({sample: part.values}))
                for part in source.deletions()
            )

    def bind(self, backend: Backend) -> Resampler:
        if self.studentized:
            return self._bind_studentized(backend)
        bound = {sample: source.bind(backend) for sample, source in self.sources.items()}
        return Resampler(
            lambda resamples: self.values(
                {sample: draw(resamples) for sample, (draw, _) in bound.items()}
            ),
            next((why for _, why in bound.values() if why), None),
        )

    def _bind_studentized(self, backend: Backend) -> Resampler:
        """Each resample's standard error is its own jackknife's, which follows from its sums."""
        sources = {k: source for k, source in self.sources.items() if isinstance(source, Sums)}
        units = {
            k: Units(backend, Stream(self.seed, f"sample {k}"), s.urns) for k, s in sources.items()
        }
        step = max(_CHUNK // sum(units[k].draws * s.table.shape[1] for k, s in sources.items()), 1)

        def batch(resamples: range) -> Array:
            rows = {
                k: np.take(s.table, to_host(units[k](resamples)), axis=0)
                for k, s in sources.items()
            }
            totals = {k: np.einsum("ijk->ik", x) for k, x in rows.items()}
            leaves = {k: s.leaves(totals[k]) for k, s in sources.items()}
            values, variance = self.values(leaves), 0.0
            for k, source in sources.items():
                count, draws, width = rows[k].shape
                cases = {j: np.repeat(x, draws, axis=0) for j, x in leaves.items() if j != k}
                cases[k] = source.leaves((totals[k][:, None] - rows[k]).reshape(-1, width), 1)
                d = self.values(cases).reshape(count, draws, -1) - values[:, None]
                strata = Urns.of(source.design.disjoint().strata)
                first, second = (np.add.reduceat(x, strata.first, axis=1) for x in (d, d * d))
                n = strata.size[:, None]
                variance += np.where(n > 1, (second - first * first / n) * (n - 1) / n, 0).sum(
                    axis=1
                )
            return np.concatenate([values, np.sqrt(np.maximum(variance, 0))], axis=1)

        return Resampler(in_batches(batch, step), next(iter(units.values())).kernel.why_not_fused)


def in_batches(function: Callable[[range], Array], size: int) -> Callable[[range], Array]:
    """Batches have powers of two up to `size`, since a backend may compile anew for every shape."""

    def batched(resamples: range) -> Array:
        parts = []
        while resamples:
            count = power_of_two(len(resamples), 1, size)
            with np.errstate(all="ignore"):
                parts.append(function(resamples[:count]))
            resamples = resamples[count:]
        return np.concatenate(parts)

    return batched
