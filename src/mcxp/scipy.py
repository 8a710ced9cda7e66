"""SciPy's `bootstrap`, with its signature, defaults and array conventions, on mcxp's resamplers."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _checks as check
from ._backends import to_host
from ._bootstrap.data import Design, Sample
from ._bootstrap.intervals import ALTERNATIVES
from ._bootstrap.textbook import Textbook
from ._fusion import Array
from ._messages import arg, say, show
from ._run.placement import Placement
from ._statistic import Statistic
from ._stats.result import ConfidenceInterval

__all__ = ["BootstrapResult", "bootstrap"]


class _Position(NamedTuple):
    """Where a run ended in the resamples of a seed, and the state in which it left `rng`."""

    seed: int
    resamples: int
    state: str


@dataclass
class BootstrapResult:
    """As SciPy's. The replicates lie along the last axis of ``bootstrap_distribution``."""

    confidence_interval: ConfidenceInterval
    bootstrap_distribution: Any
    standard_error: Any
    _position: _Position | None = field(default=None, repr=False, compare=False)


def bootstrap(
    data: Sequence[Any],
    statistic: Callable[..., Any],
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str = "BCa",
    bootstrap_result: Any = None,
    rng: Any = None,
    random_state: Any = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, as `scipy.stats.bootstrap` does.

    The parameters and the result are SciPy's. Only the draws for a seed differ.

    Examples
    --------
    >>> import numpy as np
    >>> result = bootstrap((np.arange(100.0),), np.mean, rng=1)
    >>> bool(result.confidence_interval.low < 49.5 < result.confidence_interval.high)
    True
    """
    count = check.count("n_resamples", n_resamples, 0)
    batch = None if batch is None else check.count("batch", batch)
    level = check.fraction("confidence_level", confidence_level)
    method = check.option("method", str(method).lower(), ("percentile", "basic", "bca"))
    if (alternative := str(alternative).lower()) not in ALTERNATIVES:
        raise ValueError(f"`alternative` must be one of {ALTERNATIVES}, not {alternative!r}")
    if (vectorized := check.flag("vectorized", vectorized)) is None:
        vectorized = "axis" in inspect.signature(statistic).parameters
    earlier = _earlier(bootstrap_result, count)
    arrays = _broadcast(data, check.count("axis", axis, -64, 63))
    samples = _samples(arrays, bool(check.flag("paired", paired)))
    placement = Placement.of(None, None, None, list(data))

    if not vectorized and arrays[0].ndim > 1:
        statistic = _EachSlice(statistic)
    function = Statistic(statistic, None, vectorized)
    with np.errstate(all="ignore"):
        found = function.on(placement.local).call([function.laid_out(x).copy() for x in arrays])
    if list(found) != [None]:
        raise TypeError(f"the statistic returned {show(found)}; return a number or an array")
    dtype = to_host(found[None][0] if isinstance(found[None], tuple | list) else found[None]).dtype

    position = _position(_generator(rng, random_state), bootstrap_result)
    run = Textbook(function, samples, position.seed, placement, batch)
    values, stop = run.replicates(position.resamples, count)
    if earlier is not None:
        values = np.concatenate([earlier.reshape(len(values), -1), values], axis=1)
    low, high = run.interval(values, method, level, alternative)
    with np.errstate(all="ignore"):
        error = values.std(axis=1, ddof=1)
    if np.isnan([low, high]).any():
        _warn_undefined(method)

    def shaped(x: Array, *last: int) -> Any:
        x = x.reshape((*run.shape, *last)).astype(dtype if dtype.kind == "f" else float)
        return x[()] if placement.local.xp is np else placement.local.asarray(x)

    ends = ConfidenceInterval(shaped(low), shaped(high))
    return BootstrapResult(
        ends, shaped(values, -1), shaped(error), position._replace(resamples=stop)
    )


def _earlier(result: Any, count: int) -> Array | None:
    if result is not None and not hasattr(result, "bootstrap_distribution"):
        raise ValueError(say(arg("bootstrap_result", result), " must be an earlier call's result"))
    earlier = None if result is None else to_host(result.bootstrap_distribution)
    if not count and (earlier is None or not earlier.size):
        raise ValueError("n_resamples=0 needs the replicates of a bootstrap_result; give one")
    return earlier


def _broadcast(data: Sequence[Any], axis: int) -> list[Array]:
    """The samples with their observations first, and one shape along the other axes."""
    if not hasattr(data, "__len__") or not len(data):
        raise ValueError(f"data={show(data)} must be a sequence of samples, such as (x,)")
    arrays = [np.atleast_1d(to_host(x)) for x in data]
    ndim = max(x.ndim for x in arrays)
    arrays = [np.moveaxis(x[(None,) * (ndim - x.ndim)], axis, 0) for x in arrays]
    try:
        shape = np.broadcast_shapes(*(x.shape[1:] for x in arrays))
    except ValueError:
        raise ValueError(
            "Array shapes are incompatible for broadcasting. The samples in data may differ in "
            f"length only along axis={axis}"
        ) from None
    if min(map(len, arrays)) < 2:
        raise ValueError(f"each sample in data needs 2 observations along axis={axis}, as in (x,)")
    return [np.broadcast_to(x, (len(x), *shape)) for x in arrays]


def _samples(arrays: list[Array], paired: bool) -> list[Sample]:
    arrays = [np.ascontiguousarray(x, float if x.dtype.kind == "f" else None) for x in arrays]
    if paired and len(lengths := {len(x) for x in arrays}) > 1:
        raise ValueError(f"paired=True needs samples of one length, not {sorted(lengths)}")
    groups = [arrays] if paired else [[x] for x in arrays]
    return [Sample(group, Design.of(len(group[0]), None, None, 0)) for group in groups]


@dataclass(frozen=True)
class _EachSlice:
    """A statistic of vectors, applied along the first axis. Its own axes come first."""

    function: Callable[..., Any]

    def __call__(self, *arrays: Array) -> Array:
        shape = arrays[0].shape[1:]
        found = [self.function(*(x[:, *at] for x in arrays)) for at in np.ndindex(shape)]
        stacked = np.stack(found, axis=-1)
        return stacked.reshape(*stacked.shape[:-1], *shape)


def _generator(rng: Any, random_state: Any) -> Any:
    """As in SciPy, `np.random.seed` counts if neither is given."""
    if rng is not None and random_state is not None:
        raise TypeError("give rng or random_state, not both")
    if rng is not None:
        return np.random.default_rng(rng)
    if random_state is None or random_state is np.random:
        return np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined,unused-ignore]
    legacy = isinstance(random_state, int | np.integer)
    return np.random.default_rng(np.random.RandomState(random_state) if legacy else random_state)


def _position(rng: Any, earlier: Any) -> _Position:
    """A run goes on where an earlier one ended, if `rng` is as that one left it."""
    before, seed = repr(rng.bit_generator.state), int(rng.integers(2**53))
    last, after = getattr(earlier, "_position", None), repr(rng.bit_generator.state)
    if isinstance(last, _Position) and last.state == before:
        return last._replace(state=after)
    return _Position(seed, 0, after)


def _warn_undefined(method: str) -> None:
    from scipy.stats import DegenerateDataWarning

    name = "BCa" if method == "bca" else method
    warnings.warn(
        f"The {name} confidence interval cannot be calculated, since the replicates or the "
        "jackknife values are NaN or do not vary",
        DegenerateDataWarning,
        stacklevel=3,
    )
