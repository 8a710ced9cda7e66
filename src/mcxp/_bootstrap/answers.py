"""The results for groups and arms, gathered in one dict."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _checks as check
from .._messages import show
from .._stats import display
from .._stats.result import Results, by_name
from .groups import Groups, Question, key
from .result import BootstrapResult


class Answers:
    def __init__(self, groups: Groups, started: float) -> None:
        self.groups, self.started = groups, started
        self.found, self.methods = Results(), dict[str, None]()
        self.last: BootstrapResult | None = None

    def add(self, question: Question, answer: Any) -> None:
        """`answer` is the question's result, a dict of them, or None if it was cut short."""
        if answer is None:
            return
        seed, by_arm = self.groups.options.seed, dict[int, dict[Any, BootstrapResult]]()
        results: dict[Any, Any] = answer if isinstance(answer, dict) else {None: answer}
        for name, result in results.items():
            arm, name = name if question.contrast else (0, name)
            self.last = replace(result, seed=seed, **_sizes(question, arm))
            by_arm.setdefault(arm, {})[name] = self.last
            self.methods[result.method] = None
        for arm, named in by_arm.items():
            label = question.group + (question.arms[arm - 1] if arm else ())
            self.found[key(label)] = by_name(named, named.values())
        if result.omitted_resamples and not self.groups.options.omit:
            where = f" in the group {show(key(question.group))}" if question.group else ""
            check.warn(
                f"left out {result.omitted_resamples:,} resamples{where} that lack an arm, or on "
                "which the statistic is undefined",
                check.DegenerateDataWarning,
            )

    def results(self) -> Results:
        self.found.titles = self.groups.titles
        if self.last:
            self.found.caption = self._caption(self.last)
        return self.found

    def _caption(self, one: BootstrapResult) -> str:
        options, tables, contrast = self.groups.options, self.groups.tables, ""
        if self.groups.baseline:
            baseline = show(key(self.groups.baseline))
            contrast = f" of arm / {baseline} - 1" if options.relative else f" of arm - {baseline}"
        dropped = sum(int((~x.complete).sum()) for x in tables if x.complete is not None)
        rows = f"{sum(x.rows for x in tables) - dropped:,} rows"
        rows += f" ({dropped:,} dropped)" if dropped else ""
        seconds = display.duration(time.perf_counter() - self.started)
        return (
            f"{display.percent(options.level)} intervals{contrast}; {' and '.join(self.methods)}, "
            f"{options.resamples:,} resamples of {rows}, "
            f"seed {one.seed}, {one.backend}, {seconds}"
        )


def _sizes(question: Question, arm: int) -> dict[str, Any]:
    """What an arm and the baseline hold, without the other arms."""
    if not question.contrast:
        return {}
    if question.contrast.shared:
        return {"n_rows": int(np.isin(question.samples[0].columns[-1], [0, arm]).sum())}
    pair = question.samples[0], question.samples[arm]
    return {
        "n_rows": sum(s.design.rows for s in pair),
        "n_clusters": sum(s.design.units for s in pair if s.design.clustered) or None,
        "_units": tuple(s.design.units for s in pair),
        "omitted_rows": sum(s.omitted for s in pair),
    }
