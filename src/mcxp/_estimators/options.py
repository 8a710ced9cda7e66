"""The options that every run takes, checked once."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any, TypedDict

from .. import _checks as check
from .._messages import Message, arg, say
from .._random.stream import seed_from
from .._run.checkpoint import Checkpoint, Saved
from .._run.placement import Placement
from .._stats.stopping import Tolerance

DEFAULT_N = 10**6
METHODS = ("mc", "sobol", "importance", "vegas", "auto")


class RunOptions(TypedDict, total=False):
    """The keywords shared by `pi`, `simulate`, `integrate` and `plan`."""

    method: str
    atol: float | None
    rtol: float | None
    confidence_level: float
    replicates: int | None
    keep: int | None
    max_n: float | None
    max_time: float | None
    rng: Any
    backend: Any
    workers: int | None
    executor: Any
    checkpoint: Any
    progress: bool | None


@dataclass(frozen=True)
class Options:
    """``limit`` is the number of samples or, with a tolerance, the most there may be."""

    limit: int
    tolerance: Tolerance | None
    confidence_level: float
    replicates: int | None
    keep: int
    max_time: float | None
    seed: int
    placement: Placement
    checkpoint: Checkpoint | None
    saved: Saved | None
    progress: bool | None
    omit: bool
    method: str
    started: float = field(default_factory=time.perf_counter)

    @property
    def deadline(self) -> float | None:
        return None if self.max_time is None else self.started + self.max_time

    @classmethod
    def of(
        cls, n: Any, given: RunOptions, nan_policy: Any = "raise", vectorized: Any = True
    ) -> Options:
        omit = check.option("nan_policy", nan_policy, ("raise", "omit")) == "omit"
        default_max_n = 10**7 if check.flag("vectorized", vectorized) is False else 10**10
        if unknown := sorted(given.keys() - RunOptions.__annotations__.keys()):
            hint = "; for the seed, use rng=" * (unknown[0] in ("seed", "random_state"))
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}{hint}")

        def optional(name: str, checked: Any, *args: Any) -> Any:
            return None if (value := given.get(name)) is None else checked(name, value, *args)

        method = check.option("method", given.get("method", "mc"), METHODS)
        level = check.fraction("confidence_level", given.get("confidence_level", 0.95))
        tolerance = Tolerance.of(given.get("atol"), given.get("rtol"), level)
        replicates, max_n = (
            optional("replicates", check.count),
            optional("max_n", check.count),
        )
        if replicates is not None and n is None:
            needs = say(" needs ", arg("n"), ", the samples in each; give that and no tolerance")
            raise ValueError(say(arg("replicates", replicates), needs))
        limit = _limit(n, tolerance, max_n, default_max_n)
        keep, max_time = optional("keep", check.count, 0) or 0, optional("max_time", check.positive)
        if keep and method in ("importance", "vegas"):
            raise ValueError(misleading(keep, method))
        progress = check.flag("progress", given.get("progress"))
        placement = Placement.of(given.get("backend"), given.get("workers"), given.get("executor"))
        checkpoint = None if given.get("checkpoint") is None else Checkpoint(given["checkpoint"])
        saved = checkpoint.read() if checkpoint else None
        seed = saved.seed if saved and given.get("rng") is None else seed_from(given.get("rng"))
        return cls(
            limit, tolerance, level, replicates, min(keep, limit), max_time, seed, placement,
            checkpoint, saved, progress, omit, method,
        )  # fmt: skip


def misleading(keep: int, method: str) -> Message:
    """Why a method with weights keeps no samples."""
    return say(
        arg("keep", keep), " would mislead under ", arg("method", method), ", which draws some "
        "outputs more often than they occur; use ", arg("statistic"), " for a quantile, or ",
        arg("method", "sobol"), " for samples",
    )  # fmt: skip


def _limit(n: Any, tolerance: Tolerance | None, max_n: int | None, default_max_n: int) -> int:
    if n is None:
        return (max_n or default_max_n) if tolerance else min(DEFAULT_N, max_n or DEFAULT_N)
    if tolerance is not None:
        remedy = say("; give one, or bound the run with ", arg("max_n"))
        raise ValueError(say(arg("n", n), " and a tolerance conflict", remedy))
    if (limit := check.count("n", n)) > (max_n or limit):
        remedy = say(", which is for tolerances; leave it out")
        raise ValueError(say(arg("n", limit), " exceeds ", arg("max_n", max_n), remedy))
    return limit
