"""Pictures of results. They need Matplotlib, which the extra ``plot`` installs."""

from __future__ import annotations

import importlib.util
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _checks as check
from ._backends import HOST
from ._bootstrap.result import BootstrapResult
from ._estimators.pi import POINTS, RADIUS, inside
from ._estimators.simulate import sample
from ._fusion import Array
from ._stats.display import percent
from ._stats.estimate import Estimate
from ._stats.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "distribution", "pi", "sweep"]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000")
_MAX_POINTS, _MAX_REPLICATES, _MAX_BINNED, _BINS = 5000, 30, 10**6, 60


def pi(n: float = _MAX_POINTS, rng: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the points that `mcxp.pi` counts, folded into a quarter circle.

    Parameters
    ----------
    n : int
        The number of points. At most the first 5,000 are shown, as the title then says.
    rng : int, SeedSequence or Generator, optional
        The seed. ``rng=result.seed`` gives the points behind that result.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> mcxp.plot.pi(10**9, rng=1).get_title()
    'The first 5,000 of 1,000,000,000 points'
    """
    count = check.count("n", n)
    shown = min(count, _MAX_POINTS)
    points = sample(POINTS, shown, rng=rng, backend=HOST)
    hit = inside(**points)
    x, y = (abs(points[name]) / RADIUS for name in "xy")
    ax = _axes(ax)
    size = min(20_000 / shown, 30)
    for where, name, colour in ((hit, "inside", _COLOURS[0]), (~hit, "outside", _COLOURS[1])):
        label = f"{name}: {where.sum():,}"
        ax.scatter(x[where], y[where], size, colour, linewidths=0, label=label)
    angle = np.linspace(0, np.pi / 2, 200)
    ax.plot(np.cos(angle), np.sin(angle), color="black", linewidth=1)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="|x|", ylabel="|y|")
    ax.set_title(f"The first {shown:,} of " * (shown < count) + f"{count:,} points")
    ax.legend(
        loc="lower left",
        title=f"4 × {hit.sum():,} / {shown:,} = {4 * hit.mean():.3f}",
        markerscale=math.sqrt(30 / size),
        framealpha=0.95,
    )
    return ax


def convergence(result: Estimate | Mapping[Any, Estimate], *, ax: Axes | None = None) -> Axes:
    """Draw an estimate and its confidence band against the number of samples.

    Parameters
    ----------
    result : Estimate, or a dict of them
        Each output, element and sweep point gets a line, up to seven. With replicates, the band
        is the first one's, and up to 30 are drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> mcxp.plot.convergence(mcxp.pi(10**5, rng=1)).get_xscale()
    'log'
    """
    series, note = _series(_named(result, Estimate, "convergence"))
    histories = [one.result.history for one in series]
    curves = [
        _Curve(history.n, *(one.pick(np.moveaxis(x, 0, -1)) for x in history[1:]))
        for one, history in zip(series, histories, strict=True)
    ]
    ax = _axes(ax)
    ax.set_xscale("log")
    _draw_curves(ax, series, curves, note, joined=True)
    ax.set_xlabel("samples")
    return ax


def sweep(result: Estimate | Mapping[Any, Estimate], *, ax: Axes | None = None) -> Axes:
    """Draw an estimate and its confidence band against a swept input.

    Parameters
    ----------
    result : Estimate, or a dict of them
        From ``simulate(..., sweep=...)``. The input with the most values lies along the x axis;
        other inputs, outputs and elements get a line each, up to seven. Values that are not
        numbers get error bars.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> late = lambda trip, margin: trip > margin
    >>> run = mcxp.simulate(late, {"trip": mcxp.Normal(30, 5)}, sweep={"margin": [30, 35, 40]})
    >>> mcxp.plot.sweep(run).get_xlabel()
    'margin'
    """
    named = _named(result, Estimate, "sweep")
    swept = next(iter(named.values())).sweep
    if not swept:
        raise ValueError("the result has no sweep; run simulate(..., sweep={'name': values})")
    key = max(swept, key=lambda name: len(swept[name]))
    values = swept[key]
    numeric = values.dtype.kind in "iuf" and bool(np.isfinite(values).all())
    x = values if numeric else np.arange(len(values))
    order = np.argsort(x)
    series, note = _series(named, along=list(swept).index(key))
    curves = [_Curve(x[order], *(y[:, order] for y in one.estimate())) for one in series]
    ax = _axes(ax)
    _draw_curves(ax, series, curves, note, joined=numeric)
    if not numeric:
        ticks = x[:: math.ceil(len(x) / 30)]
        labels = [_text(values[k]) for k in ticks]
        slant: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 50 else {}
        )
        ax.set_xticks(ticks, labels, parse_math=False, **slant)
        ax.set_xlim(-0.5, len(x) - 0.5)
    ax.set_xlabel(key, parse_math=False)
    return ax


def distribution(result: Result | Mapping[Any, Result], *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of bootstrap replicates or kept outputs, with the interval marked.

    Parameters
    ----------
    result : BootstrapResult or Estimate, or a dict of them
        An `Estimate` needs ``keep=``, and shows its first replicate's outputs; one with
        ``replicates=`` alone shows the replicates' estimates. Each output, element and sweep
        point gets a histogram, up to seven.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> mcxp.plot.distribution(mcxp.bootstrap([2, 3, 5, 7, 11, 13], rng=1)).get_ylabel()
    'share of resamples'
    """
    series, note = _series(_named(result, Result, "distribution"))
    first = series[0].result
    xlabel, unit, centre = _meaning(first)
    columns = [_binned_values(one) for one in series]
    ax = _axes(ax)
    handles, notes, intervals = [], [note], []
    if max(map(len, columns)) > _MAX_BINNED:
        notes.append(f"the first {_MAX_BINNED:,} {unit}")
    for one, column, colour in zip(series, columns, _COLOURS, strict=False):
        values = column[:_MAX_BINNED].astype(float)
        values = values[np.isfinite(values)]
        if not values.size:
            raise ValueError("every kept output is NaN or infinite; keep more")
        edges = _edges(values)
        counts = np.histogram(values, edges)[0]
        if counts.sum() < values.size:
            notes.append("far tails left out")
        handles.append(ax.stairs(counts / values.size, edges, fill=True, color=colour, alpha=0.45))
        value, low, high = (x[0] for x in one.estimate())
        ink = colour if len(series) > 1 else "black"
        marks = [ax.axvline(value, color=ink)]
        marks += [ax.axvline(x, color=ink, linestyle="--") for x in (low, high) if np.isfinite(x)]
        intervals.append((low, high, ink))
    limits = ax.get_xlim()
    for low, high, ink in intervals:
        span = ax.axvspan(*np.clip([low, high], *limits), color=ink, alpha=0.07, linewidth=0)
    ax.set_xlim(limits)
    if all(column.dtype == bool for column in columns):
        ax.set_xticks([0, 1], ["False", "True"])
    interval = f"{percent(first.confidence_level)} interval"
    if len(series) > 1:
        notes.append(f"lines: {centre} and {interval}")
        _legend(ax, handles, [one.label for one in series], notes)
    else:
        dashes = marks[-1] if len(marks) > 1 else span
        _legend(ax, [marks[0], dashes], [centre, f"its {interval}"], notes)
        xlabel = series[0].label or xlabel
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(f"share of {unit}")
    return ax


def _require_matplotlib() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            "plots need Matplotlib; install mcxp's extra 'plot', as in pip install \".[plot]\"",
            name="matplotlib",
        )


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    _require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _named(result: Any, kind: type[Result], picture: str) -> dict[Any, Any]:
    """The results by name, which is None for a lone one."""
    named = dict(result) if isinstance(result, Mapping) and result else {None: result}
    for one in named.values():
        if not isinstance(one, kind):
            hint = "; use plot.distribution()" * isinstance(one, BootstrapResult)
            raise TypeError(
                f"plot.{picture}() takes an mcxp {kind.__name__} or a dict of them, "
                f"not {type(one).__name__}{hint}"
            )
    return named


def _replicates(result: Result) -> int:
    return getattr(result, "replicates", None) or 0


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


class _Series(NamedTuple):
    """What gets one colour. ``where`` picks it from the axes after the replicates'."""

    label: str
    result: Any
    where: tuple[int | slice, ...]

    def pick(self, x: Array) -> Array:
        """This series of `x`, whose first axes are the value's, with replicates first."""
        x = np.asarray(x)
        return (x if _replicates(self.result) else x[None])[:, *self.where]

    def estimate(self) -> list[Array]:
        return [self.pick(x) for x in (self.result.value, *self.result.confidence_interval)]


def _series(named: dict[Any, Any], along: int | None = None) -> tuple[list[_Series], str]:
    """At most one series a colour, spread evenly, and a note if some are left out."""
    shapes = [list(np.shape(one.value)[bool(_replicates(one)) :]) for one in named.values()]
    if along is not None:
        for shape in shapes:
            shape[along] = 1
    starts = np.cumsum([0, *map(math.prod, shapes)])
    total, series = int(starts[-1]), []
    for place in np.linspace(0, total - 1, min(total, len(_COLOURS))).round().astype(int):
        k = int(np.searchsorted(starts, place, "right")) - 1
        name, result = list(named.items())[k]
        index: list[Any] = [int(i) for i in np.unravel_index(place - starts[k], shapes[k])]
        swept = getattr(result, "sweep", {})
        words = [] if name is None else [str(name)]
        words += [
            f"{key} = {_text(values[index[axis]])}"
            for axis, (key, values) in enumerate(swept.items())
            if axis != along
        ]
        if own := index[len(swept) :]:
            words.append(f"element {own}")
        if along is not None:
            index[along] = slice(None)
        series.append(_Series(", ".join(words), result, tuple(index)))
    return series, f"{len(series)} of {total:,} series" * (len(series) < total)


class _Curve(NamedTuple):
    """``value``, ``low`` and ``high`` have the axes (replicate, x)."""

    x: Array
    value: Array
    low: Array
    high: Array


def _draw_curves(
    ax: Axes, series: Sequence[_Series], curves: Sequence[_Curve], note: str, joined: bool
) -> None:
    if not joined:  # side by side, so that error bars do not hide each other
        shifts = 0.08 * (np.arange(len(curves)) - (len(curves) - 1) / 2)
        curves = [c._replace(x=c.x + shift) for c, shift in zip(curves, shifts, strict=True)]
    handles = []
    for curve, colour in zip(curves, _COLOURS, strict=False):
        style: dict[str, Any] = {"color": colour, "linestyle": "-" if joined else "none"}
        style |= {"marker": "o" if not joined or len(curve.x) <= 12 else "", "markersize": 4}
        handles += ax.plot(curve.x, curve.value[0], zorder=3, **style)
        for other in curve.value[1:_MAX_REPLICATES]:
            ax.plot(curve.x, other, linewidth=0.6, alpha=0.35, **style)
        for end in (curve.low[0], curve.high[0]):
            ax.update_datalim(np.column_stack([curve.x, end])[np.isfinite(end)])
    ax.autoscale_view()
    limits = ax.get_ylim()  # an unbounded interval runs to the edge of the picture
    for curve, colour in zip(curves, _COLOURS, strict=False):
        low, high = np.clip([curve.low[0], curve.high[0]], min(limits), max(limits))
        if joined and len(curve.x) > 1:
            ax.fill_between(curve.x, low, high, color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(curve.x, low, high, color=colour)
    if any(np.isinf([curve.low[0], curve.high[0]]).any() for curve in curves):
        ax.set_ylim(limits)
    first, notes = series[0].result, [note]
    if (count := _replicates(first)) > 1:
        notes.append(
            f"{min(count, _MAX_REPLICATES)} of {count:,} replicates; interval of the first"
        )
    labels = [one.label for one in series]
    if len(series) > 1:
        _legend(ax, handles, labels, notes)
    elif any(notes):
        _legend(ax, handles, [labels[0] or "first replicate"], notes)
    name = labels[0] if len(series) == 1 and labels[0] else "estimate"
    ax.set_ylabel(f"{name}, with {percent(first.confidence_level)} interval", parse_math=False)


def _legend(ax: Axes, handles: list[Any], labels: list[str], notes: list[str]) -> None:
    title = "\n".join(dict.fromkeys(filter(None, notes)))
    # The labels go in afterwards, since Matplotlib hides one that starts with an underscore.
    legend = ax.legend(
        handles, ["?"] * len(handles), title=title, title_fontsize="small", framealpha=0.95
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def _meaning(result: Any) -> tuple[str, str, str]:
    """What a histogram's x axis shows, what it counts, and what its solid line marks."""
    if isinstance(result, BootstrapResult):
        return "statistic", "resamples", "statistic of the data"
    if result.samples is not None:
        return "output", "kept outputs", "mean"
    return "estimate", "replicates", "first replicate"


def _binned_values(series: _Series) -> Array:
    result = series.result
    if isinstance(result, BootstrapResult):
        return series.pick(result.bootstrap_distribution)[0]
    if result.samples is not None:
        axis = bool(result.replicates) + len(result.sweep)
        return series.pick(np.moveaxis(result.samples, axis, -1))[0]
    if _replicates(result) > 1:
        return series.pick(result.value)
    raise ValueError("the result has no kept outputs; run again with keep=, such as keep=100_000")


def _edges(values: Array) -> Array:
    """The edges of bins that hold all the values but those far out in a heavy tail."""
    low, high = values.min(), values.max()
    near_low, near_high = np.quantile(values, [0.005, 0.995])
    if reach := near_high - near_low:
        low, high = max(low, near_low - reach), min(high, near_high + reach)
    if high - low <= 1e-12 * abs(high):
        return low + max(0.5, 0.1 * abs(low)) * np.array([-1, 1])
    bins = int(np.clip(2 * math.sqrt(values.size), 5, _BINS))
    distinct = np.unique(values[(low <= values) & (values <= high)])
    low, high = distinct[0], distinct[-1]
    step = np.diff(distinct).min(initial=reach or high - low)
    steps = (distinct - low) / step
    if steps[-1] < 10**4 and np.allclose(steps, steps.round(), rtol=0, atol=1e-3):
        # Counts and proportions lie on a grid. Bins that cut across it would show false teeth.
        each = math.ceil((round(steps[-1]) + 1) / _BINS)
        return low + step * (np.arange(0, round(steps[-1]) + each + 1, each) - 0.5)
    return np.linspace(low, high, bins + 1)
