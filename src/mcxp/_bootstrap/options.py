"""The arguments of `bootstrap`, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from .. import _checks as check
from .._messages import arg, say
from .._random.stream import seed_from
from .data import Scheme
from .intervals import ALTERNATIVES, METHODS

_MAX_RESAMPLES, _MAX_VALUES = 2**26, 2**28


@dataclass(frozen=True)
class Options:
    resamples: int
    level: float
    method: str
    alternative: str
    scheme: Scheme
    vectorized: bool | None
    omit: bool
    seed: int
    progress: bool | None
    baseline: Any
    relative: bool

    @classmethod
    def of(
        cls, *, n_resamples: Any, confidence_level: Any, method: Any, alternative: Any, paired: Any,
        axis: Any, vectorized: Any, strata: Any, clusters: Any, block_length: Any, blocks: Any,
        by: Any, compare: Any, baseline: Any, relative: Any, nan_policy: Any, rng: Any,
        progress: Any,
    ) -> Options:  # fmt: skip
        resamples = check.count("n_resamples", n_resamples, 2)
        check.fits(
            arg("n_resamples", shown=f"{resamples:,}"), resamples, _MAX_RESAMPLES, "use fewer"
        )
        block, stationary = _blocks(block_length, blocks, method)
        relative = bool(check.flag("relative", relative))
        if compare is None and (relative or baseline is not None):
            given = arg("relative") if relative else arg("baseline", baseline)
            raise ValueError(say(given, " needs the arms' labels; give them as ", arg("compare")))
        axis, paired = check.count("axis", axis, -64, 63), check.flag("paired", paired)
        return cls(
            resamples=resamples,
            level=check.fraction("confidence_level", confidence_level),
            method=check.option("method", method, ("auto", *METHODS)),
            alternative=check.option("alternative", alternative, ALTERNATIVES),
            scheme=Scheme(paired, axis, strata, clusters, block, stationary, by, compare),
            vectorized=check.flag("vectorized", vectorized),
            omit=check.option("nan_policy", nan_policy, ("raise", "omit")) == "omit",
            progress=check.flag("progress", progress),
            seed=seed_from(rng),
            baseline=baseline,
            relative=relative,
        )

    def check_room(self, values: int) -> None:
        """Refuse more replicates than fit, for a statistic of so many values."""
        asked = say(arg("n_resamples", shown=f"{self.resamples:,}"), f" of {values:,} values")
        check.fits(asked, self.resamples * values, _MAX_VALUES, "use fewer")


def _blocks(length: Any, kind: Any, method: Any) -> tuple[int | Literal["auto"], bool]:
    """The length, which is 0 for no blocks, and whether they are stationary."""
    if length is None and kind is None:
        return 0, False
    kind = check.option("blocks", "circular" if kind is None else kind, ("circular", "stationary"))
    if kind == "stationary" and str(method).lower() == "studentized":
        raise ValueError(
            say(
                arg("method", "studentized"),
                " needs blocks of one length; use ",
                arg("blocks", "circular"),
            )
        )
    if length is None or isinstance(length, str):
        check.option("block_length", "auto" if length is None else length, ("auto",))
        return "auto", kind == "stationary"
    return check.count("block_length", length), kind == "stationary"
