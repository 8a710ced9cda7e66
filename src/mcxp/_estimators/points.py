"""The draws of a model's inputs, as arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from .. import _checks as check
from .._backends import Backend
from .._fusion import Array, DType
from .._messages import arg, say
from .._model.drawing import Drawn
from .._model.inputs import Inputs, Key
from .._model.jobs import Task
from .._random.samplers import Independent, Sampler, Sobol, blocks_of
from .options import METHODS

_MAX_SAMPLED = 2**31


def draws_of(
    inputs: Inputs, count: int, seed: int, dtype: DType, device: Backend, method: Any
) -> dict[Key, Array]:
    """The first `count` samples of each random input."""
    sampler = _sampler(inputs, count, seed, dtype, check.option("method", method, METHODS))
    draws = inputs.draw(sampler.stream(dtype), {})
    size = sum(math.prod(x.dims) for x in draws.values.values())
    remedy = "draw fewer, or let simulate() average them"
    check.fits(f"n={count:,}", count * size, _MAX_SAMPLED, remedy)
    drawn = Drawn(device, draws, dtype)
    if sampler.copies > 1:
        blocks = _in_turn(drawn, count, sampler.copies)
    else:
        tasks = Task(0, count, range(1)).blocks(drawn.block)
        blocks = (list(drawn(task)[0].values()) for task in tasks)
    return dict(zip(draws.values, device.join(blocks, count), strict=True))


def _sampler(inputs: Inputs, count: int, seed: int, dtype: DType, method: str) -> Sampler:
    if method == "mc":
        return Independent(seed)
    if method == "sobol":
        return Sobol.over(seed, blocks_of(lambda stream: inputs.draw(stream, {}), dtype), count)
    needs = " fits its points to a model, so there are none to sample; choose 'mc' or 'sobol'"
    raise ValueError(say(arg("method", method), needs))


def _in_turn(drawn: Drawn, count: int, copies: int) -> Iterator[list[Array]]:
    """Blocks of samples that come from each copy in turn, so that any first part is even."""
    backend, each = drawn.drawer.backend, -(-count // copies)
    xp, step = backend.xp, max(drawn.block // copies, drawn.drawer.pack)
    for start in range(0, each, step):
        task = Task(start, min(start + step, each), range(copies))
        parts = [drawn(block)[0].values() for block in task.blocks(max(drawn.block, step))]
        with backend.scope():
            arrays = []
            for pieces in zip(*parts, strict=True):
                x = pieces[0] if len(pieces) == 1 else xp.concat(pieces)
                turned = xp.moveaxis(xp.reshape(x, (copies, -1, *x.shape[1:])), 0, 1)
                left = min(count - start * copies, x.shape[0])
                arrays.append(xp.reshape(turned, x.shape)[:left, ...])
        yield arrays
