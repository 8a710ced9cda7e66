"""Axes, curves with their bands, and legends."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._fusion import Array
from .._stats.display import percent
from .series import COLOURS, Series, replicates_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_REPLICATES = 30


def require_matplotlib() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            "plots need Matplotlib; install mcxp's extra 'plot', as in pip install \".[plot]\"",
            name="matplotlib",
        )


def axes_for(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


class Curve(NamedTuple):
    """``value``, ``low`` and ``high`` have the axes (replicate, x)."""

    x: Array
    value: Array
    low: Array
    high: Array


def draw_curves(
    ax: Axes, series: Sequence[Series], curves: Sequence[Curve], note: str, joined: bool
) -> None:
    if not joined:  # side by side, so that error bars do not hide each other
        shifts = 0.08 * (np.arange(len(curves)) - (len(curves) - 1) / 2)
        curves = [c._replace(x=c.x + shift) for c, shift in zip(curves, shifts, strict=True)]
    handles = []
    for curve, colour in zip(curves, COLOURS, strict=False):
        style: dict[str, Any] = {"color": colour, "linestyle": "-" if joined else "none"}
        style |= {"marker": "o" if not joined or len(curve.x) <= 12 else "", "markersize": 4}
        handles += ax.plot(curve.x, curve.value[0], zorder=3, **style)
        for other in curve.value[1:_MAX_REPLICATES]:
            ax.plot(curve.x, other, linewidth=0.6, alpha=0.35, **style)
        for end in (curve.low[0], curve.high[0]):
            ax.update_datalim(np.column_stack([curve.x, end])[np.isfinite(end)])
    ax.autoscale_view()
    limits = ax.get_ylim()  # an unbounded interval runs to the edge of the picture
    for curve, colour in zip(curves, COLOURS, strict=False):
        low, high = np.clip([curve.low[0], curve.high[0]], min(limits), max(limits))
        if joined and len(curve.x) > 1:
            ax.fill_between(curve.x, low, high, color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(curve.x, low, high, color=colour)
    if any(np.isinf([curve.low[0], curve.high[0]]).any() for curve in curves):
        ax.set_ylim(limits)
    first, notes = series[0].result, [note]
    if (count := replicates_of(first)) > 1:
        notes.append(
            f"{min(count, _MAX_REPLICATES)} of {count:,} replicates; interval of the first"
        )
    labels = [one.label for one in series]
    if len(series) > 1:
        add_legend(ax, handles, labels, notes)
    elif any(notes):
        add_legend(ax, handles, [labels[0] or "first replicate"], notes)
    name = labels[0] if len(series) == 1 and labels[0] else "estimate"
    ax.set_ylabel(f"{name}, with {percent(first.confidence_level)} interval", parse_math=False)


def add_legend(ax: Axes, handles: list[Any], labels: list[str], notes: list[str]) -> None:
    title = "\n".join(dict.fromkeys(filter(None, notes)))
    # The labels go in afterwards, since Matplotlib hides one that starts with an underscore.
    legend = ax.legend(
        handles, ["?"] * len(handles), title=title, title_fontsize="small", framealpha=0.95
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
