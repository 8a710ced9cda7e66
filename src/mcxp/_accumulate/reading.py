"""A statistic's value and interval from its sums."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from .._fusion import Host
from .._lazy import cached_property
from .._statistic.formula import inputs_of
from .._statistic.streamed import Graph
from .._stats.intervals import MAX_TAIL_WEIGHT, Summary
from .._stats.quantiles import critical, student
from .brackets import Counts
from .guess import side

if TYPE_CHECKING:
    from .sums import StatisticSums

#: Gives quantile leaf k, for a tail that holds some more weight than its bins counted.
Solver = Callable[[int, Host], Host]
#: How a total is interpolated: on straight lines, which stay true beside an atom; on a parabola,
#: which has the better slope; or on the lines and then off by as much as they may be wrong.
Curve = Literal["lines", "parabola", "doubt"]


class Worked(NamedTuple):
    """The statistic worked out from totals, in arrays (..., point, element)."""

    results: Host
    leaves: list[Host]
    thresholds: list[Host]
    excesses: list[Host]


class Reading:
    """The sums (..., replicate and copy, point, sum) of `n` samples in each copy."""

    def __init__(
        self, sums_of: StatisticSums, n: Host | int, sums: Host, level: float, copies: int
    ) -> None:
        self.of, self.level, self.copies = sums_of, level, copies
        self.statistic, self.guess, self.places = sums_of.statistic, sums_of.guess, sums_of.places
        self.raw, self.each = sums, n
        self.by_copy = sums.reshape(*sums.shape[:-3], -1, copies, *sums.shape[-2:])
        self.sums = self.by_copy.sum(axis=-3) if copies > 1 else sums
        self.n = np.zeros_like(self.sums[..., :1]) + np.multiply(n, copies)
        pairs = list(zip(self.places.leaves, self.guess.leaves, strict=True))
        #: Each column's total, and that total's standard deviation between independent runs.
        self.totals = [
            self.sums[..., place.totals] / own.scale + self.n * own.shift
            if place
            else self.n * own.shift
            for place, own in pairs
        ]
        self.errors = [
            np.sqrt(
                np.maximum(self.sums[..., p.squares] - self.sums[..., p.totals] ** 2 / self.n, 0)
            )
            / own.scale
            if p
            else 0 * total
            for (p, own), total in zip(pairs, self.totals, strict=True)
        ]
        self.counts = {k: self._counts(k) for k, (_, own) in enumerate(pairs) if own.bracket}

    def _counts(self, k: int) -> Counts:
        place, bracket, leaf = (
            self.places.leaves[k],
            self.guess.leaves[k].bracket,
            self.statistic.leaves[k],
        )
        assert place and bracket
        bins = self.sums[..., place.bins].reshape(*self.sums.shape[:-1], leaf.size, -1)
        members = self.sums[..., place.members]
        total = members if members.size else self.n + np.zeros(leaf.size)
        variance = self.errors[k] ** 2 if self.of.weighted else None
        return Counts(bracket, side(leaf)[1], self.sums[..., place.above], bins, total, variance)

    def work_out(
        self, totals: list[Host], n: Host, solve: Solver, along: Curve = "lines"
    ) -> Worked:
        """The leaves in turn, each mended for where its thresholds turn out to lie."""
        shape = np.broadcast_shapes(*(x.shape[:-1] for x in totals))

        def flat(x: Host) -> Host:
            return np.broadcast_to(x, (*shape, x.shape[-1])).reshape(-1, x.shape[-1])

        known = {("centre", k): flat(own.centre) for k, own in enumerate(self.guess.leaves)}

        def evaluate(graph: Graph) -> Host:
            found = [np.broadcast_to(x, (len(flat(n)), x.shape[1])) for x in graph.on_host(known)]
            return np.concatenate(found, axis=1).reshape(*shape, -1)

        worked = Worked(n, [], [], [])
        for k, (leaf, total) in enumerate(zip(self.statistic.leaves, totals, strict=True)):
            thresholds = evaluate(leaf.thresholds) if leaf.thresholds else n[..., :0]
            if leaf.thresholds:
                total = total + self._mended(k, thresholds, along) * (n / self.n)
            excess = total * (self.n / n) - self.totals[k]
            value = total if leaf.q is None else side(leaf)[0] * solve(k, excess)
            known["leaf", k] = flat(value)
            worked.leaves.append(value)
            worked.thresholds.append(thresholds)
            worked.excesses.append(excess)
        return worked._replace(results=evaluate(self.statistic.formula))

    def _mended(self, k: int, thresholds: Host, along: Curve) -> Host:
        """The change in a total, from its sums with each threshold at either end."""
        own, place, total = self.guess.leaves[k], self.places.leaves[k], self.totals[k]
        assert place
        moved = self.sums[..., place.moved].reshape(*total.shape[:-1], -1, 2, total.shape[-1])
        up, down = (moved[..., side, :] - total[..., None, :] for side in (0, 1))
        rising, falling = (
            np.where(end != own.thresholds, 1 / (end - own.thresholds), 0.0)[..., None] * change
            for end, change in ((own.upper, up), (own.lower, down))
        )
        moved = (thresholds - own.thresholds)[..., None]
        change = moved * np.where(moved > 0, rising, falling)
        span = (own.upper - own.lower)[..., None]
        if along == "doubt":
            change = change + (rising - falling) * np.maximum(abs(moved), span / 8)
        elif along == "parabola":
            above = (own.upper - own.thresholds)[..., None]
            curved = moved * (rising + (rising - falling) * ((moved - above) / span))
            change = np.where((above > 0) & (above < span), curved, change)
        return change.sum(axis=-2)

    def held(self, moved: dict[int, Host]) -> Solver:
        """Gives the quantiles as they came out, but for those that are `moved`."""
        leaves, values = self.statistic.leaves, self.worked.leaves
        return lambda k, _: moved[k] if k in moved else side(leaves[k])[0] * values[k]

    @cached_property
    def shaken(self) -> list[tuple[Worked, Worked]]:
        """The statistic with each leaf that a threshold rests on at either end of its interval."""
        leaves, z, pairs = self.statistic.leaves, critical(self.level), []
        causes = {k for x in leaves if x.thresholds for k in inputs_of(x.thresholds.code, "leaf")}
        for k in sorted(k for k in causes if not leaves[k].constant):
            if k in self.counts:
                cases = [(self.totals, {k: end}) for end in self._ends(k)]
            else:
                ends = (self.totals[k] + sign * z * self.errors[k] for sign in (-1, 1))
                cases = [([*self.totals[:k], end, *self.totals[k + 1 :]], {}) for end in ends]
            low, high = (self.work_out(totals, self.n, self.held(moved)) for totals, moved in cases)
            pairs.append((low, high))
        return pairs

    @cached_property
    def worked(self) -> Worked:
        return self.work_out(self.totals, self.n, lambda k, excess: self.counts[k].quantile(excess))

    @cached_property
    def slopes(self) -> dict[int, Host]:
        """Each quantile's change for a unit of weight that joins its tail."""
        return {k: x.slope(self.worked.excesses[k], self.level) for k, x in self.counts.items()}

    @cached_property
    def influence(self) -> Summary:
        """Each result's error by its influence, with the interval about 0; all 0 if it has none."""
        linear, shape = self.statistic.linear, (*self.n.shape[:-1], len(self.statistic.linear))
        sd, low, high, weight, zero = np.zeros((5, *shape))
        rate = np.full(shape, 0.5) if self.copies > 1 else None
        if linear.any():
            sums = self.raw[..., self.places.influence]
            (own,) = self.of.influence.summarise(self.each, sums, self.level, self.copies)
            sd[..., linear], weight[..., linear] = own.sd, own.tail_weight
            low[..., linear], high[..., linear] = own.low - own.value, own.high - own.value
            if rate is not None and own.rate is not None:
                rate[..., linear] = own.rate
        return Summary(zero + self.n, zero, sd, low, high, weight, zero > 0, rate=rate)

    def summary(self) -> Summary:
        """All results end to end."""
        value, level, n = self.worked.results, self.level, self.n
        error = self.influence
        sd, weight = error.sd, error.tail_weight
        # An influence that never varied means an exact result, unless it rests on a column that
        # never did either.
        unknown = (self.guess.slopes != 0) & self._unvaried()[..., None, :]
        flat = ~(sd > 0)
        reach = np.where(unknown.any(axis=-1), np.inf, 0.0)
        below, above = np.where(flat, -reach, error.low), np.where(flat, reach, error.high)
        low, high = value + below, value + above
        # A threshold may lie on either side of an atom, and no slope describes that jump.
        for first, second in ((a.results, b.results) for a, b in self.shaken):
            jumps = abs(first + second - 2 * value) > error.half_width
            low = np.where(jumps, np.fmin(np.fmin(first, second), value) + below, low).clip(max=low)
            high = np.where(jumps, np.fmax(np.fmax(first, second), value) + above, high).clip(
                min=high
            )
        if (chosen := ~self.statistic.linear).any():
            ends = self._through_order_statistics()
            low, high = np.where(chosen, ends[0], low), np.where(chosen, ends[1], high)
            sd = np.where(chosen, (high - low) / (2 * critical(level)) * np.sqrt(n), sd)
            # As h does for a mean, this says how little is known of the error's own size.
            ranks = np.min([counts.sd.min(axis=-1) for counts in self.counts.values()], axis=0)
            weight = np.where(chosen, np.fmin(0.125 / ranks, MAX_TAIL_WEIGHT)[..., None], weight)
        # With no slopes yet, or a quantile out of reach, nothing is known of the error.
        blind = ~np.isfinite(value) | (~chosen & flat & self._blind())
        low, high, sd = (np.where(blind, np.nan, x) for x in (low, high, sd))
        kept = np.zeros_like(value) + (self.sums[..., :1] if self.of.omit else n)
        sd = sd * np.sqrt(kept / n)
        exact = np.zeros(value.shape, bool)
        return Summary(kept, value, sd, low, high, weight, exact, rate=error.rate)

    def _unvaried(self) -> Host:
        """Which columns (..., point, column) are sums that have not varied."""
        columns = [
            (error == 0) & (leaf.q is None and not leaf.constant and not self.of.trusts_constants)
            for error, leaf in zip(self.errors, self.statistic.leaves, strict=True)
        ]
        return np.concatenate(columns, axis=-1)

    def _blind(self) -> Host:
        """Results (..., point, result) whose slopes may be missing, and not just zero."""
        doubt = self._unvaried().any(axis=-1, keepdims=True) | (self.guess.stage[0] == 0)
        for k, counts in self.counts.items():
            low, high = counts.ends(self.worked.excesses[k], critical(self.level))
            doubt = doubt | (low.value != high.value).any(axis=-1, keepdims=True)
        return doubt & ~self.guess.slopes.any(axis=-1)

    def _through_order_statistics(self) -> tuple[Host, Host]:
        """The results with every quantile at either end of its interval, which needs no slope."""
        ends = {k: self._ends(k) for k in self.counts}
        first, second = (
            self.work_out(self.totals, self.n, lambda k, _, end=end: ends[k][end]).results  # type: ignore[misc]
            for end in (0, 1)
        )
        value = self.worked.results
        return np.minimum(np.minimum(first, second), value), np.maximum(
            np.maximum(first, second), value
        )

    def _ends(self, k: int) -> list[Host]:
        counts, place, z, sd = self.counts[k], self.places.leaves[k], critical(self.level), None
        assert place
        if self.copies > 1:
            # Each copy's count may be off by half a sample, even where all happen to agree.
            spread = (
                self.by_copy[..., place.totals].std(axis=-3, ddof=1) / self.guess.leaves[k].scale
            )
            sd = 1.1 * np.sqrt(self.copies) * np.hypot(spread, 0.5 * counts.single)
            z = float(student(self.level, np.array(self.copies - 1)))
        return [end.value for end in counts.ends(self.worked.excesses[k], z, sd)]
