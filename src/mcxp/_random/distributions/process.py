"""Inputs that take many steps to draw: processes, and sums of a random number of terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ... import _checks as check
from ..._checks import ModelError
from ..._fusion import BOOL, I64, Array, DType, Traced, kernel
from ..base import Composite, Distribution, described, host_array, numbers, parameter
from ..named import draw_all, in_drawing_order
from ..scope import Scope, is_reference, names_in, names_of, spelled, traced
from ..stream import Stream
from .counts import Bernoulli, tosses
from .from_scipy import as_distribution, required_distribution
from .loops import DONE, CoinLoop, State, repeated

MAX_STEPS, MAX_TERMS = 10**12, 10**8
_MAX_RANDOM_STEPS = 10**9
_TYPICAL_STEPS = 1000  # a guess for a process that stops by itself, which only sizes the jobs
_STEPS = "steps"
_COUNTED = "/steps"  # in a scope whose "steps" is a process's count


def _part(name: str, value: Any) -> Any:
    """A distribution, a reference, or numbers that keep their type."""
    if (distribution := as_distribution(name, value)) is not None:
        return distribution
    if is_reference(value):
        return value
    numbers(name, value)
    return host_array(name, value)


def _needs(*parts: Any) -> dict[str, bool]:
    return names_in(x.needs() if isinstance(x, Distribution) else x for x in parts)


def _value(scope: Scope, stream: Stream, role: str, part: Any) -> Any:
    if isinstance(part, Distribution):
        return part.draw_in(scope, stream.part(role))
    return scope.resolve(role, part)


def _numeric(scope: Scope, what: str, value: Any, dtype: DType) -> Array:
    """Traced, with fixed numbers as the run's floats, 64-bit integers or Booleans."""
    if isinstance(value, Traced):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ModelError(
            f"in the input {scope.owner!r}, {what} is {spelled(value)}; it must be numbers"
        )
    return traced(array.astype({"f": dtype, "b": BOOL}.get(array.dtype.kind, I64)))


def _passes(scope: Scope, family: str, role: str, value: Any, limit: int) -> Any:
    """A loop's length: an int, or traced integers behind a guard."""
    if not isinstance(value, Traced):
        with scope.blamed():
            if not np.ndim(value):
                passes = check.count(role, np.asarray(value).item(), 0, limit)
                return min(passes, scope.longest or limit)
            value = traced(parameter(role, value))
    valid = (value >= 0) & (value <= limit) & (np.floor(value) == value)
    scope.require(
        valid, family, {role: value}, f"{role} must be a whole number from 0 to {limit:,}"
    )
    return np.minimum(np.where(valid, value, 0).astype(I64), scope.longest or limit)


def _checked_function(name: str, function: Any, example: str) -> Any:
    if not callable(function) or as_distribution(name, function) is not None:
        raise TypeError(f"{name}={check.show(function)} must be a function, such as {example}")
    return function


def _checked_names(name: str, values: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise TypeError(f"{name}={check.show(values)} must be a dict by name, such as {example}")
    if _STEPS in values:
        raise ValueError(f"{name} has the key 'steps', which is the process's own count; rename it")
    return values


class Process(Composite):
    """A state that is updated step by step. It arrives as a dict: the last state, and "steps".

    Parameters
    ----------
    step : callable
        Returns a dict with the parts of the state that change. It may name the state, the draws,
        ``steps`` (those taken so far), and other inputs, constants and sweep keys.
    start : dict
        The first state: numbers, arrays, distributions, or names or functions of other inputs.
    draws : dict, optional
        Distributions that are drawn afresh at each step. Their parameters may name the state.
    until : callable, optional
        Whether to stop. It is asked before every step, the first included.
    steps : int, name or function
        The number of steps or, with `until`, the most. A sample that reaches it arrives as it is.

    Examples
    --------
    >>> import mcxp
    >>> game = mcxp.Process(
    ...     step=lambda money, coin: {"money": money + 2 * coin - 1},
    ...     start={"money": 10},
    ...     draws={"coin": mcxp.Bernoulli(0.5)},
    ...     until=lambda money: (money == 0) | (money == 30),
    ...     steps=10**6,
    ... )
    >>> wins = mcxp.simulate(lambda game: game["money"] == 30, {"game": game}, 10**5, rng=1)
    >>> round(wins.value, 1)
    0.3
    """

    step: Callable[..., Any]
    start: dict[str, Any]
    draws: dict[str, Distribution]
    until: Callable[..., Any] | None
    steps: Any

    def __init__(
        self,
        step: Callable[..., Any],
        start: Mapping[str, Any],
        draws: Mapping[str, Any] | None = None,
        until: Callable[..., Any] | None = None,
        *,
        steps: Any,
    ) -> None:
        start = _checked_names("start", start, "{'money': 10}")
        draws = _checked_names("draws", {} if draws is None else draws, "{'z': mcxp.Normal()}")
        if not start:
            raise ValueError("start is empty; give the first state, such as {'money': 10}")
        if both := sorted(start.keys() & draws.keys()):
            raise ValueError(f"{both[0]!r} is both in start and in draws; rename one")
        steps = _part("steps", steps)
        if isinstance(steps, np.ndarray):
            steps = check.count("steps", steps.tolist(), 0, MAX_STEPS)
        self._set(
            step=_checked_function("step", step, "lambda x, z: {'x': x + z}"),
            start={k: _part(f"start[{k!r}]", x) for k, x in start.items()},
            draws={k: required_distribution(f"draws[{k!r}]", x) for k, x in draws.items()},
            until=None if until is None else _checked_function("until", until, "lambda x: x > 3"),
            steps=steps,
        )
        in_drawing_order(self.draws)
        if early := sorted(_needs(until).keys() & draws.keys()):
            raise ValueError(
                f"until takes the draw {early[0]!r}, but is asked before each step; let step keep "
                "what it needs in the state"
            )

    def needs(self) -> dict[str, bool]:
        inner = _needs(self.step, self.until, *self.draws.values())
        outer = {k: x and k != _STEPS for k, x in inner.items() if k not in self.start | self.draws}
        return names_in([outer, _needs(self.steps, *self.start.values())])

    def description(self) -> list[Any]:
        parts = (self.step, self.start, self.draws, self.until, self.steps)
        return ["Process", *(x for part in parts for x in described(part))]

    def __repr__(self) -> str:
        return f"Process(start={list(self.start)}, draws={self.draws}, steps={spelled(self.steps)})"

    def _seeing(self, scope: Scope, state: State, taken: Array) -> Scope:
        scope.values.update({key: state[key] for key in self.start})
        scope.binary.difference_update(self.start)
        if _STEPS not in scope.values or _COUNTED in scope.values:  # an input's name comes first
            scope.values.update({_STEPS: taken, _COUNTED: None})
        return scope

    def _verdict(self, scope: Scope, state: State, taken: Array) -> State:
        if self.until is None:
            return {}
        own = self._seeing(scope.inside({}), state, taken)
        done = traced(own.call("until", self.until))
        scope.guards.extend(own.guards)
        if done.dtype != BOOL or math.prod(done.dims) > 1:
            raise ModelError(
                f"in the input {scope.owner!r}, until gives {done.dtype} of the shape {done.dims} "
                "for a sample; return one Boolean, as x > 3 or (x > 3).any(axis=1) is"
            )
        return {DONE: Traced(done.node)}

    def _changes(self, scope: Scope, dtype: DType) -> State:
        changes = scope.call("step", self.step)
        if not isinstance(changes, dict) or not changes.keys() <= self.start.keys():
            got = f"the keys {list(changes)}" if isinstance(changes, dict) else "no dict"
            raise ModelError(
                f"in the input {scope.owner!r}, step returned {got}; return a dict with keys "
                f"among those of start, {list(self.start)}"
            )
        return {k: _numeric(scope, f"step's {k!r}", x, dtype) for k, x in changes.items()}

    def draw_in(self, scope: Scope, stream: Stream) -> dict[str, Array]:
        steps = _value(scope, stream, _STEPS, self.steps)
        limit = _MAX_RANDOM_STEPS if isinstance(steps, Traced) else MAX_STEPS
        most = _passes(scope, "Process", _STEPS, steps, limit)
        if np.ndim(most):
            raise ModelError(f"in the input {scope.owner!r}, steps must be one number for a sample")
        bound = limit if isinstance(most, Traced) else max(most, 1)
        start: State = {}
        for key, part in self.start.items():
            first = _value(scope, stream, f"start[{key!r}]", part)
            start[key] = _numeric(scope, f"start[{key!r}]", first, stream.dtype)

        coins: dict[str, Any] = {
            name: self.draws[name].given(scope.of(f"{stream.name}/{name}")) for name in self._coins
        }
        others = {name: d for name, d in self.draws.items() if name not in coins}

        def advance(inner: Scope, k: Array, state: State, tossed: State | None = None) -> State:
            own = self._seeing(inner.inside(tossed or {}), state, k)
            own.binary.update(coins)
            draw_all(others, own, stream.in_pass(k, bound), f"{stream.name}/")
            state = state | self._changes(own, stream.dtype)
            inner.guards.extend(own.guards)
            return state | self._verdict(inner, state, k + 1)

        def words(j: Array) -> State:
            return {
                name: tosses(stream.part(name).with_shape(d.shape).in_pass(j, bound), d.p)
                for name, d in coins.items()
            }

        known = self.until is None and not isinstance(most, Traced)
        start |= self._verdict(scope, start, kernel.literal(0, I64))
        typical = bound if known else min(bound, _TYPICAL_STEPS)
        if coins:
            loop = CoinLoop(advance, words, most, typical)
            state, taken = loop.run(scope, start, may_run_ahead=not others)
        else:
            state, taken = repeated(scope, start, advance, most, typical)
        return {key: state[key] for key in self.start} | {_STEPS: taken}

    @property
    def _coins(self) -> list[str]:
        """The Bernoulli draws whose p no step changes. They are drawn for many steps at once."""
        changing = {*self.start, *self.draws, _STEPS}
        return [
            name
            for name, d in self.draws.items()
            if isinstance(d, Bernoulli)
            and (not d.waits or (d.needs() and not changing & {*d.needs()}))
        ]


class Compound(Composite):
    """The sum of `count` independent draws of `size`, each passed through `each`.

    `count` is a distribution, a number, or a name or function of other inputs. After the draw,
    `each` may name other inputs, constants and sweep keys.

    Examples
    --------
    >>> import mcxp
    >>> loss = mcxp.Compound(mcxp.Poisson(20), mcxp.Exponential(mean=5))
    >>> round(mcxp.simulate(lambda loss: loss, {"loss": loss}, 10**5, rng=1).value)
    100
    """

    count: Any
    size: Distribution
    each: Callable[..., Any] | None

    def __init__(self, count: Any, size: Any, each: Callable[..., Any] | None = None) -> None:
        example = "lambda x: np.minimum(x, 100)"
        self._set(
            count=_part("count", count),
            size=required_distribution("size", size),
            each=None if each is None else _checked_function("each", each, example),
        )

    def needs(self) -> dict[str, bool]:
        others = {} if self.each is None else dict(list(names_of(self.each).items())[1:])
        return names_in([others, _needs(self.count, self.size)])

    def description(self) -> list[Any]:
        return ["Compound", *(x for y in (self.count, self.size, self.each) for x in described(y))]

    def __repr__(self) -> str:
        return f"Compound(count={spelled(self.count)}, size={self.size!r})"

    def draw_in(self, scope: Scope, stream: Stream) -> Any:
        count = _value(scope, stream, "count", self.count)
        most = _passes(scope, "Compound", "count", count, MAX_TERMS)

        def term(inner: Scope, k: Array) -> State:
            x = self.size.draw_in(inner, stream.part("size").in_pass(k, MAX_TERMS))
            if np.ndim(most) and getattr(x, "dims", None) != most.dims:
                raise ModelError(
                    f"in the input {scope.owner!r}, count has the shape {most.dims}; give size "
                    "that shape too, so that each sum has its own draws"
                )
            y = x if self.each is None else inner.call("each", self.each, x)
            terms = y if isinstance(y, dict) else {"": y}
            return {k: _numeric(scope, "a term", x, stream.dtype) for k, x in terms.items()}

        def add(inner: Scope, k: Array, totals: State) -> State:
            return totals | {key: totals[key] + y for key, y in term(inner, k).items()}

        # Floats add up in float64 whatever the run's type, and Booleans are counted.
        first = term(scope.inside({}), kernel.literal(0, I64))
        zeros = {k: traced(0.0 if y.dtype.kind == "f" else 0) for k, y in first.items()}
        mean = count if not isinstance(count, Traced) else getattr(self.count, "mean", None)
        typical = float(np.max(mean)) if isinstance(mean, np.ndarray | int) else 100.0
        totals = repeated(scope, zeros, add, most, max(typical, 1.0))[0]
        sums = {
            k: totals[k].astype(stream.dtype if y.dtype.kind == "f" else I64)
            for k, y in first.items()
        }
        return sums.get("", sums)
