"""Pictures of results. They need Matplotlib, which the extra ``plot`` installs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks as check
from ._backends import HOST
from ._estimators.pi import POINTS, RADIUS, inside
from ._estimators.simulate import sample
from ._plot.drawing import Curve, add_legend, axes_for, draw_curves
from ._plot.forest import MAX_ROWS, draw_rows, name_rows, results_in, rows_of
from ._plot.histogram import bin_edges, binned_values, histogram_of, meaning_of, shares
from ._plot.series import COLOURS, by_name, label_of, series_of
from ._stats.display import percent
from ._stats.estimate import Estimate
from ._stats.result import Result
from ._stats.sensitivity import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["cdf", "convergence", "distribution", "intervals", "pi", "sensitivity", "sweep"]

_MAX_POINTS, _MAX_BINNED = 5000, 10**6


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
    ax = axes_for(ax)
    size = min(20_000 / shown, 30)
    for where, name, colour in ((hit, "inside", COLOURS[0]), (~hit, "outside", COLOURS[1])):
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
    series, note = series_of(by_name(result, Estimate, "convergence"))
    histories = [one.result.history for one in series]
    curves = [
        Curve(history.n, *(one.pick(np.moveaxis(x, 0, -1)) for x in history[1:]))
        for one, history in zip(series, histories, strict=True)
    ]
    ax = axes_for(ax)
    ax.set_xscale("log")
    draw_curves(ax, series, curves, note, joined=True)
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
    named = by_name(result, Estimate, "sweep")
    swept = next(iter(named.values())).sweep
    if not swept:
        raise ValueError("the result has no sweep; run simulate(..., sweep={'name': values})")
    key = max(swept, key=lambda name: len(swept[name]))
    values = swept[key]
    numeric = values.dtype.kind in "iuf" and bool(np.isfinite(values).all())
    x = values if numeric else np.arange(len(values))
    order = np.argsort(x)
    series, note = series_of(named, along=list(swept).index(key))
    curves = [Curve(x[order], *(y[:, order] for y in one.estimate())) for one in series]
    ax = axes_for(ax)
    draw_curves(ax, series, curves, note, joined=numeric)
    if not numeric:
        ticks = x[:: math.ceil(len(x) / 30)]
        labels = [label_of(values[k]) for k in ticks]
        slant: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 50 else {}
        )
        ax.set_xticks(ticks, labels, parse_math=False, **slant)
        ax.set_xlim(-0.5, len(x) - 0.5)
    ax.set_xlabel(key, parse_math=False)
    return ax


def distribution(result: Result | Mapping[Any, Result], *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of bootstrap replicates or of outputs, with the interval marked.

    Parameters
    ----------
    result : BootstrapResult or Estimate, or a dict of them
        An `Estimate` needs ``histogram=True`` or ``keep=``, and shows its first replicate's
        outputs; one with ``replicates=`` alone shows the replicates' estimates. Each output,
        element and sweep point gets a histogram, up to seven.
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
    series, note = series_of(by_name(result, Result, "distribution"))
    first = series[0].result
    xlabel, unit, centre = meaning_of(first)
    columns = [binned_values(one) for one in series]
    ax = axes_for(ax)
    handles, notes, intervals = [], [note], []
    if max(map(len, columns)) > _MAX_BINNED:
        notes.append(f"the first {_MAX_BINNED:,} {unit}")
    for one, column, colour in zip(series, columns, COLOURS, strict=False):
        values = column[:_MAX_BINNED].astype(float)
        values = values[np.isfinite(values)]
        if not values.size:
            raise ValueError("every kept output is NaN or infinite; keep more")
        edges = bin_edges(values)
        heights = shares(one, values, edges)
        if heights.sum() < 1 - (1e-3 if histogram_of(one) else 1e-9):
            notes.append("far tails left out")
        handles.append(ax.stairs(heights, edges, fill=True, color=colour, alpha=0.45))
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
        add_legend(ax, handles, [one.label for one in series], notes)
    else:
        dashes = marks[-1] if len(marks) > 1 else span
        add_legend(ax, [marks[0], dashes], [centre, f"its {interval}"], notes)
        xlabel = series[0].label or xlabel
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(f"share of {unit}")
    return ax


def cdf(result: Result | Mapping[Any, Result], *, ax: Axes | None = None) -> Axes:
    """Draw the S-curve: the share of outputs that are at most each value.

    Parameters
    ----------
    result : Estimate or BootstrapResult, or a dict of them
        As for `distribution`. A lone curve has its 10%, 50% and 90% points marked.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> run = mcxp.simulate(lambda z: z, {"z": mcxp.Normal()}, histogram=True, rng=1)
    >>> mcxp.plot.cdf(run).get_ylabel()
    'share of outputs at or below'
    """
    series, note = series_of(by_name(result, Result, "cdf"))
    xlabel, unit, _ = meaning_of(series[0].result)
    columns = [np.sort(binned_values(one)[:_MAX_BINNED].astype(float)) for one in series]
    columns = [values[np.isfinite(values)] for values in columns]
    ax, handles = axes_for(ax), []
    for values, colour in zip(columns, COLOURS, strict=False):
        ranks = np.unique(np.linspace(0, len(values) - 1, 4000).astype(int))
        x, y = values[np.append(0, ranks)], np.append(0, (ranks + 1) / len(values))
        handles += ax.step(x, y, where="post", color=colour)
    ends = np.array([bin_edges(values)[[0, -1]] for values in columns])
    margin = 0.03 * np.ptp(ends)
    ax.set(xlim=(ends.min() - margin, ends.max() + margin), ylim=(-0.02, 1.02))
    if len(series) > 1:
        add_legend(ax, handles, [one.label for one in series], [note])
    else:
        for p in (0.1, 0.5, 0.9):
            at = float(np.quantile(columns[0], p, method="inverted_cdf"))
            ax.plot(at, p, "o", color="black", markersize=4)
            ax.annotate(f"P{100 * p:.0f}: {at:.4g}", (at, p), (8, -10), textcoords="offset points")
        xlabel = series[0].label or xlabel
    ax.grid(alpha=0.3)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(f"share of {unit} at or below")
    return ax


def sensitivity(result: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Draw each input's first-order and total index with its interval, the largest on top.

    Parameters
    ----------
    result : Sensitivity
        Of one output. With a sweep, a vector or replicates, the first value is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> inputs = {"load": mcxp.Normal(0, 3), "wind": mcxp.Normal(0, 1)}
    >>> indices = mcxp.sensitivity(lambda load, wind: load + wind, inputs, 10**4, rng=1)
    >>> [label.get_text() for label in mcxp.plot.sensitivity(indices).get_yticklabels()]
    ['load', 'wind']
    """
    if not isinstance(result, Sensitivity):
        hint = "; pick one output, as in result['cost']" * isinstance(result, Mapping)
        raise TypeError(
            f"plot.sensitivity() takes a Sensitivity, not {type(result).__name__}{hint}"
        )
    names = sorted(result.total, key=lambda name: -np.ravel(result.total[name].value)[0])[:MAX_ROWS]
    ax, y = axes_for(ax), np.arange(len(names))
    orders = (("first order", result.first, -0.2), ("total", result.total, 0.2))
    for (label, indices, shift), colour in zip(orders, COLOURS, strict=False):
        value, low, high = np.array([rows_of((), indices[name])[0][1:] for name in names]).T
        errors = np.minimum([value - low, high - value], 1)
        ax.barh(y + shift, value, 0.38, xerr=errors, color=colour, label=label, capsize=2)
    name_rows(ax, names)
    leading = result.total[names[0]]
    notes = [f"the largest {len(names)} of {len(result.total)}"] * (len(names) < len(result.total))
    notes += [f"the first of {np.size(leading.value):,} values"] * (np.size(leading.value) > 1)
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, title="; ".join(notes)
    )
    ax.set_xlabel(f"share of the variance, with {percent(leading.confidence_level)} interval")
    return ax


def intervals(result: Result | Mapping[Any, Any], *, ax: Axes | None = None) -> Axes:
    """Draw a forest plot: a row for each value, with its confidence interval.

    Parameters
    ----------
    result : BootstrapResult or Estimate, or dicts of them
        The first 60 values are drawn. A dotted line marks zero, if it is in view.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import mcxp
    >>> both = {name: mcxp.bootstrap(x, rng=1) for name, x in [("a", range(9)), ("b", range(20))]}
    >>> [label.get_text() for label in mcxp.plot.intervals(both).get_yticklabels()]
    ['a', 'b']
    """
    found = results_in(result)
    rows = [row for labels, one in found[:MAX_ROWS] for row in rows_of(labels, one)][:MAX_ROWS]
    if ax is None:
        ax = axes_for(None)
        ax.figure.set_figheight(max(1.5 + 0.25 * len(rows), 2.5))  # type: ignore[union-attr]
    draw_rows(ax, rows, COLOURS[0])
    if (limits := ax.get_xlim())[0] < 0 < limits[1]:
        ax.axvline(0, color="black", linestyle=":", linewidth=1)
    if (total := sum(np.size(one.value) for _, one in found)) > len(rows):
        ax.set_title(f"The first {len(rows)} of {total:,} values")
    ax.grid(axis="x", alpha=0.3)
    ax.set_xlabel(f"estimate, with {percent(found[0][1].confidence_level)} interval")
    return ax
