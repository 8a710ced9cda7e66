"""Loops and bins in a replay that XLA compiles."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._fusion import Array, Step
from .._fusion.graph import JOB, PACK, POINT, ROW
from .._fusion.halting import is_halted
from .._fusion.replay import Replay, State

_PASSES_BETWEEN_LOOKS = 256


class XlaLoops(Replay):
    def _while(
        self, going: Callable[[State], Array], one_pass: Callable[[State], State], state: State
    ) -> State:
        from jax import lax

        return lax.while_loop(going, one_pass, state)

    def _carried(self, value: list[Array], size: int, varies: int) -> list[Array]:
        # XLA needs the same shapes in every pass.
        shape = (
            self.points if varies & POINT else 1,
            size,
            self.jobs.shape[0] if varies & JOB else 1,
            self.rows if varies & ROW else 1,
        )
        copies = self.pack // len(value) if varies & PACK else 1
        return [self.xp.broadcast_to(x, shape) for x in value] * copies

    def _halted(self, passes: Array) -> Array:
        import jax

        def ask() -> Array:
            # The host's thread may lack 64-bit types. `passes` keeps the call inside the loop.
            words = self.xp.stack([self.integers[-1], passes]).astype(np.int32)
            answer = jax.ShapeDtypeStruct((), bool)
            return jax.pure_callback(lambda x: np.bool_(is_halted(np.asarray(x)[0])), answer, words)

        return jax.lax.cond((passes + 1) % _PASSES_BETWEEN_LOOKS == 0, ask, lambda: False)

    def _put(self, step: Step, x: Array, slot: Array, value: Array) -> Array:
        from jax import lax

        value = self.xp.broadcast_to(value, (x.shape[0], value.shape[1], *x.shape[2:]))
        return lax.dynamic_update_slice_in_dim(x, value, slot.reshape(()) * value.shape[1], 1)

    def _tally(self, places: Array, weights: Array, length: int) -> Array:
        return self.xp.zeros(length, np.int64).at[places].add(weights, mode="drop")
