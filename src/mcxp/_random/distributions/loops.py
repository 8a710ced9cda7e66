"""Loops over a named state, whose steps may have guards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._fusion import BOOL, I64, Array, kernel
from ..scope import Guard, Scope
from .counts import TOSSES

#: A state's key for whether it has ended. The user's keys are strings, and a loop's own are not.
DONE = None
_TAKEN, _ENDS = ("taken",), ("ends",)

State = dict[Any, Any]


def _widened(x: Array, like: Array) -> Array:
    """`x` with a type and shape that can also hold `like`."""
    dtype, dims = np.result_type(x.dtype, like.dtype), np.broadcast_shapes(x.dims, like.dims)
    return np.broadcast_to(x.astype(dtype), dims)


def repeated(
    scope: Scope, start: State, advance: Callable[..., State], most: Any, typical: float
) -> tuple[State, Array]:
    """The state after `advance(inner scope, k, state)` has run `most` times or set `DONE`.

    A violated guard ends the loop, and is carried out of it with the values that it shows.
    """
    while True:  # as in Python, a state that starts as 0 may become a float
        first = scope.inside({})
        after = advance(first, kernel.literal(0, I64), dict(start))
        wider = {key: _widened(x, after[key]) for key, x in start.items()}
        if all((x.dtype, x.dims) == (start[k].dtype, start[k].dims) for k, x in wider.items()):
            break
        start = wider
    for j, guard in enumerate(first.guards):
        start[j, DONE] = kernel.literal(False, BOOL)
        for i, x in enumerate(guard.shown):
            start[j, i] = np.broadcast_to(kernel.literal(0, x.dtype), x.dims)
    stops = [key for key in (DONE, *((j, DONE) for j in range(len(first.guards)))) if key in start]

    def body(k: Array, *values: Array) -> list[Array]:
        inner = scope.inside({})
        state = advance(inner, k, dict(zip(start, values, strict=True)))
        for j, guard in enumerate(inner.guards):
            state |= {(j, i): x for i, x in enumerate(guard.shown)}
            state[j, DONE] = guard.violated.any()
        return [state[key].astype(x.dtype) for key, x in start.items()]

    def until(*values: Array) -> Array:
        state = dict(zip(start, values, strict=True))
        return sum((state[key] for key in stops[1:]), state[stops[0]])

    last, steps = kernel.repeat(list(start.values()), body, most, until if stops else None, typical)
    state = dict(zip(start, last, strict=True))
    for j, guard in enumerate(first.guards):
        shown = tuple(state[j, i] for i in range(len(guard.shown)))
        scope.guards.append(Guard(state[j, DONE], shown, guard.problem))
    return state, steps


@dataclass(frozen=True)
class CoinLoop:
    """As `repeated`, for steps that toss coins. It goes in rounds, which use a word of each coin.

    ``advance(scope, k, state, coins)`` makes step k, and ``words(j)`` draws for round j.
    """

    advance: Callable[..., State]
    words: Callable[[Array], State]
    most: Any
    typical: float

    def run(self, scope: Scope, start: State, may_run_ahead: bool) -> tuple[State, Array]:
        zero, trial = kernel.literal(0, I64), scope.inside({})
        words = self.words(zero)
        self._stepper(zero, words)(trial, zero, start)
        ahead = may_run_ahead and DONE in start and not trial.guards and self.typical > TOSSES
        rounds, typical = self.most // TOSSES + 1, self.typical / TOSSES
        if not ahead:
            state = repeated(scope, start | {_TAKEN: zero}, self._round, rounds, typical)[0]
            return state, state[_TAKEN]
        kept = {
            (name, "word"): np.broadcast_to(zero.astype(x.dtype), x.dims)
            for name, x in words.items()
        }
        state = repeated(scope, start | kept | {_TAKEN: zero}, self._whole_round, rounds, typical)[
            0
        ]
        words = {name: state[name, "word"] for name in words}
        before = {key: state[key] for key in start} | {DONE: start[DONE]}
        return self._steps(scope, before, state[_TAKEN], words)

    def _stepper(self, taken: Array, words: State) -> Callable[..., State]:
        def step(scope: Scope, i: Array, state: State) -> State:
            coins = {name: x.op("shr", i).astype(I64) & 1 for name, x in words.items()}
            return self.advance(scope, taken + i, state, coins)

        return step

    def _steps(self, scope: Scope, state: State, taken: Array, words: State) -> tuple[State, Array]:
        """Up to a round's steps, after `taken`."""
        left = np.minimum(self.most - taken, TOSSES)
        state, more = repeated(scope, state, self._stepper(taken, words), left, TOSSES)
        return state, taken + more

    def _round(self, scope: Scope, j: Array, state: State) -> State:
        before = {key: x for key, x in state.items() if not isinstance(key, tuple)}
        after, taken = self._steps(scope, before, j * TOSSES, self.words(j))
        return after | {_TAKEN: taken}

    def _whole_round(self, scope: Scope, j: Array, state: State) -> State:
        """A round with no bookkeeping, which is undone for a sample that ends in it.

        The steps run on past a sample's end, so they must be safe on any state.
        """
        words = self.words(j)
        step = self._stepper(j * TOSSES, words)

        def noting_the_end(scope: Scope, i: Array, state: State) -> State:
            after = step(scope, i, state)
            return after | {_ENDS: np.where(after.pop(DONE), 1, state[_ENDS])}

        before = {key: x for key, x in state.items() if isinstance(key, str)}
        first = before | {_ENDS: kernel.literal(0, I64)}
        after = repeated(scope, first, noting_the_end, TOSSES, TOSSES)[0]
        ends = (after[_ENDS] > 0) | ((j + 1) * TOSSES > self.most)
        state = {key: np.where(ends, x, after[key]) for key, x in before.items()}
        state |= {(name, "word"): x for name, x in words.items()}
        return state | {DONE: ends, _TAKEN: j * TOSSES}
