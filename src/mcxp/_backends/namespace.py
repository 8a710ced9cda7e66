"""Any array API namespace, on which graphs are replayed tile by tile."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._fusion import Array, Program
from .._fusion.halting import watched
from .._fusion.replay import Replay, peak_elements
from .._lazy import cached_property
from .base import Backend, Kernel, to_host

T = TypeVar("T")

_MANY_STEPS = 1000
_WORK = 16  # operations in a launch with loops, for each value that it may hold


class ReplayKernel(Kernel):
    """Cuts jobs into tiles of a fixed number of rows, and replays many tiles at once."""

    def __init__(
        self, backend: Backend, program: Program, why: str | None, budget: int = 2**19
    ) -> None:
        """`budget` is how many values a launch may hold at once."""
        super().__init__(backend, program)
        self.why_not_fused = why
        held = peak_elements(program.code) * program.pack * program.points  # for each row
        least = min(256, 2**23 // program.width, 2**25 // held)
        if len(program.code.steps) > _MANY_STEPS:  # the calls would cost more than their work
            least = max(least, min(4096, 2**23 // held))
        rows = 1 << max(budget // held, least, 1).bit_length() - 1
        if program.code.loops:  # padding makes as many passes as samples do
            rows = min(rows, 1 << max(int(_WORK * budget / program.cost), 16).bit_length() - 1)
        self.rows = min(max(rows // 16, min(rows, 256)), self._rows_for(program.span))
        self.launch_limit = min(self.launch_limit, rows // self.rows)

    def _rows_for(self, samples: int) -> int:
        return 1 << (-(-samples // self.program.pack) - 1).bit_length()

    def _replay(self, tiles: Array, arrays: list[Array], rows: int) -> list[Array]:
        """The outputs for `tiles`, which are job records that end with a first row."""
        backend, program = self.backend, self.program
        replay = Replay(
            backend.xp, arrays[0], arrays[1], arrays[2:], backend.asarray(tiles), rows,
            program.pack, program.points, special=backend.special,
        )  # fmt: skip
        with backend.scope(), np.errstate(all="ignore"):
            return replay.run(program.code)

    def _watched(self, launch: Callable[[ReplayKernel], T]) -> T:
        """``launch(self)``, in such a way that loops with no known end can be stopped."""
        if not self.program.code.open_ended:
            return launch(self)

        def with_ticket(ticket: int) -> T:
            own = copy.copy(self)
            own.arrays = list(self.arrays)
            own.arrays[1] = self.backend.asarray(np.append(self.integers[:-1], ticket))
            return launch(own)

        return watched(with_ticket)

    @cached_property
    def integers(self) -> Array:
        return self.program.arguments()[1]

    def sums(self, jobs: Array, feed: Any = ()) -> Array:
        counts = np.maximum(1, -(-jobs[:, 0] // (self.rows * self.program.pack)))
        firsts = np.cumsum(counts) - counts
        rows = (np.arange(counts.sum()) - np.repeat(firsts, counts)) * self.rows
        tiles = np.column_stack([np.repeat(jobs, counts, axis=0), rows])
        sums = self._watched(lambda own: Kernel.sums(own, tiles, feed))
        with np.errstate(all="ignore"):
            return np.add.reduceat(sums, firsts)

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        outputs = [to_host(x)[: len(jobs)] for x in self._replay(jobs, arrays, self.rows)]
        return np.concatenate(outputs, axis=2).reshape(len(jobs), -1)

    def stores(self, jobs: Array) -> list[Array]:
        tiles = np.column_stack([jobs, np.zeros(len(jobs), np.int64)])

        def launch(own: ReplayKernel) -> list[Array]:
            outputs = own._replay(tiles, own.arrays, self._rows_for(int(jobs[:, 0].max())))
            if own is not self:  # it is watched only until it returns, so wait for the device
                with self.backend.scope():
                    to_host(outputs[0][:1, :1, :1])
            return outputs

        return self._watched(launch)


class NamespaceBackend(Backend):
    def __init__(self, xp: Any) -> None:
        super().__init__(xp.__name__)
        self.xp = xp

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (self.name,)

    def open(self) -> str:
        return "an array namespace"

    def load(self, program: Program) -> Kernel:
        return ReplayKernel(self, program, f"{self.name} has no compiler, so the graph is replayed")


def _imported(name: str) -> Backend:
    return NamespaceBackend(importlib.import_module(name))
