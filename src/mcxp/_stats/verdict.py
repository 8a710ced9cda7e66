"""Whether a run can vouch for its intervals and, if not, what would help."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Host
from .._messages import Message, Part, arg, say
from .intervals import MAX_TAIL_WEIGHT, Summary
from .stopping import Tolerance, heavy, unbounded, unvaried

_ATOL, _RTOL, _MAX_N = arg("atol"), arg("rtol"), arg("max_n")
_RARE = 1e-3


class Verdict(NamedTuple):
    """``sound`` marks the values (point, element) that converged. A warning covers the others."""

    reason: str
    sound: Host
    warning: Message | None = None


def verdict(
    summary: Summary,
    n: int,
    ended: str,
    tolerance: Tolerance | None,
    naming: Callable[[Host], str],
) -> Verdict:
    """The verdict on one result, whose `summary` has the axes (replicate, point, element).

    `ended` is what ended the sampling: "limit", "settled", "max_time" or "interrupted". A doubt
    counts if most replicates share it. `naming` gives an aside on some of its values.
    """
    if ended in ("max_time", "interrupted"):
        cause = arg(ended) if ended == "max_time" else "Ctrl-C"
        parts = say("The run stopped at ", cause, f" after {n:,} samples.")
        nowhere = np.zeros(summary.n.shape[1:], bool)
        return Verdict(ended, nowhere, say(parts, advice([summary], n, tolerance)))
    flat, tailed, few = (
        doubt(summary).mean(axis=0) > 0.5 for doubt in (unvaried, heavy, unbounded)
    )
    sound: Any = tolerance.met(summary).all(axis=0) if tolerance else ~(flat | tailed | few)
    if sound.all():
        return Verdict("tolerance" if tolerance else "n", sound)
    rest = " The other values converged." * bool(sound.any())
    if flat.any():
        warning = say(
            f"An output showed no variation in {n:,} samples{naming(flat)}, so its error is "
            "unknown: it is constant, or depends on an event too rare to have been seen, which "
            f"would need n far above {n:,}.{rest * bool((sound | flat).all())}"
        )
        return Verdict("no_variation", sound, warning)
    if few.any():
        more = arg("max_n" if tolerance else "n")
        short = f"{n:,} samples are too few to bound the interval{naming(few)}; raise "
        return Verdict("too_few", sound, say(short, more, "."))
    if tailed.any():
        enough = n * float(summary.tail_weight.max()) / MAX_TAIL_WEIGHT
        warning = say(
            f"An output has heavy tails{naming(tailed)}: a few of its {n:,} samples carry much of "
            "its variance, so the interval may be too narrow. If the variance is finite, n = "
            f"{enough:.2g} or more is needed to trust it; if not, estimate a quantile.",
            advice([summary], n, tolerance),
        )
        return Verdict("heavy_tails", sound, warning)
    rounded: Any = tolerance.past_rounding(summary).any(axis=0) if tolerance else np.False_
    if rounded.any():
        warning = say(
            f"The tolerance is finer than the rounding of the draws{naming(rounded)}; loosen it, ",
            "give ", _ATOL, f" for a value near zero, or leave float32 for float64.{rest}",
        )  # fmt: skip
        return Verdict("rounding", sound, warning)
    reached = say(
        "The run reached ", arg("max_n", shown=f"{n:,}"), f" before its tolerance{naming(~sound)}."
    )
    return Verdict("max_n", sound, say(reached, advice([summary], n, tolerance), rest))


def other_method(summaries: Sequence[Summary], reason: str, tolerance: Tolerance | None) -> Part:
    """The method to try where independent draws ended for `reason`, after a space."""
    if reason == "interrupted" or (tolerance is None and reason != "no_variation"):
        return ""
    if any(_rare(s)[~tolerance.met(s) if tolerance else ...].any() for s in summaries):
        return say(" For a rare event, try ", arg("method", "importance"), ".")
    sobol, auto = arg("method", "sobol"), arg("method", "auto")
    return say(" With ", sobol, " or ", auto, " it may need far fewer samples.")


def _rare(summary: Summary) -> Host:
    """Where a value rests on a small share of the samples. One over the kurtosis is about that."""
    seldom = summary.value**2 < _RARE * summary.sd**2
    peaked = summary.n * summary.tail_weight > 1 / _RARE
    return np.where(summary.exact, seldom | (summary.sd == 0), peaked | unvaried(summary))


def advice(summaries: Sequence[Summary], n: int, tolerance: Tolerance | None) -> Part:
    """What it would take to meet the tolerance, after a space."""
    if tolerance is None:
        return ""
    unmet = [(s, ~tolerance.met(s)) for s in summaries]
    if not tolerance.atol and any((s.exact & (s.value == 0))[where].any() for s, where in unmet):
        return say(
            " The event was never seen, so ", _RTOL, f" cannot be met before n is far above {n:,}; "
            "raise ", _MAX_N, ", or give ", _ATOL, " to accept an upper bound.",
        )  # fmt: skip
    needed = tolerance.needed(summaries, n)
    cost = f"It would need about n = {needed:.2g}"
    cost = cost if needed < math.inf else "No n is known to suffice"
    if not tolerance.atol and any(((s.low <= 0) & (s.high >= 0))[k].any() for s, k in unmet):
        return say(
            f" {cost}. The value may be zero, which ", _RTOL, " alone can never meet; give ", _ATOL,
            ".",
        )  # fmt: skip
    return f" {cost}; raise the limit or loosen the tolerance."
