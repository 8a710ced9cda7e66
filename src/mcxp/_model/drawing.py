"""Write traced values, such as a model's draws, out as arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._backends import Backend, to_host
from .._checks import ModelError
from .._fusion import Array, DType, Host, Program, Traced, kernel
from .._random.stream import pack_for
from .._sizes import power_of_two
from .inputs import Draws, Key
from .jobs import Slices, Task

VALUES_PER_CALL = 2**4  # times the backend's `call_size`
_WHOLE = Slices()


class Drawer:
    """``block`` is the most samples that one call should ask for."""

    def __init__(
        self, backend: Backend, values: Sequence[Traced], dtype: DType, slices: Slices = _WHOLE
    ) -> None:
        self.backend, self.slices, self.pack = backend, slices, pack_for(dtype)
        self.shapes, most = [x.dims for x in values], backend.call_size
        outputs = [kernel.store(x) for x in values]
        width = slices.size * sum(node.size for node in outputs)
        self.block = power_of_two(most * VALUES_PER_CALL / width, self.pack, most)
        self.kernel = backend.load(Program.of(outputs, self.block, self.pack, slices.size))

    def flat(self, task: Task) -> list[Array]:
        """Arrays with the axes (group and sample, point and element)."""
        jobs = self.slices.records(np.array([task.start, task.stop]), task.groups, self.pack)
        stored, xp = self.kernel.stores(jobs), self.backend.xp
        with self.backend.scope():
            live = (x[:, : len(task.groups), : task.stop - task.start] for x in stored)
            return [xp.reshape(x, (x.shape[0], -1)).T for x in live]

    def __call__(self, task: Task) -> list[Array]:
        """Arrays with a row for each group and sample."""
        pairs = zip(self.flat(task), self.shapes, strict=True)
        with self.backend.scope():
            return [self.backend.xp.reshape(x, (-1, *shape)) for x, shape in pairs]


class Drawn:
    """Makes `draws` real, and the sampler's `weight` with them. A violated guard raises."""

    def __init__(
        self, backend: Backend, draws: Draws, dtype: DType, weight: Traced | None = None
    ) -> None:
        self.draws, self.dtype, self.weighted = draws, dtype, weight is not None
        values = [*draws.values.values(), *(guard.violated for guard in draws.guards)]
        self.drawer = Drawer(backend, values if weight is None else [*values, weight], dtype)
        self.block = self.drawer.block

    def __call__(self, task: Task) -> tuple[dict[Key, Array], Array | None]:
        arrays = self.drawer(task)
        weight = arrays.pop() if self.weighted else None
        for k, violated in enumerate(arrays[len(self.draws.values) :]):
            if (violated := to_host(violated)).any():
                self._complain(k, task, violated.reshape(len(violated), -1).any(axis=1))
        return dict(zip(self.draws.values, arrays, strict=False)), weight

    def _complain(self, k: int, task: Task, violated: Host) -> None:
        guard, row = self.draws.guards[k], int(violated.argmax())
        shown = Drawer(self.drawer.backend, guard.shown, self.dtype)(task) if guard.shown else []
        problem = guard.problem(*(to_host(x)[row] for x in shown))
        raise ModelError(f"at sample {task.start + row % (task.stop - task.start):,}, {problem}")
