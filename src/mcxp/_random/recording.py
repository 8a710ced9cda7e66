"""Record a user's function of other inputs, such as a parameter's or a process's step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._fusion import Code, Node, Step, Traced, Untraceable, freeze, private, record, thaw
from .._fusion.bounds import Bounds
from .._fusion.closure import generator_states
from .._fusion.length import SymbolicBatch
from .._fusion.tracing import Raised

_LENGTHS = (61, 67)  # of the traced batches; a sound function's graph is the same for both

#: A value, the ends of the range outside which NumPy would raise, and the value's role.
Range = tuple[Traced, int, int, str]


class Unsound(Exception):
    """The function has no graph. The message goes on from "the function"."""


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of a value, or of each value in dicts of them."""
    if type(value) is dict:
        return {key: _mapped(function, x) for key, x in value.items()}
    return function(value)


def leaves(values: Sequence[Any]) -> list[Any]:
    """The values, and those in dicts among them."""
    found: list[Any] = []
    for value in values:
        _mapped(found.append, value)
    return found


@dataclass(frozen=True)
class Recording:
    """The code's outputs are the traced values in ``result``, and then those of ``ranges``.

    It holds on to the constants that it was ``given``, so that their ids stay their own.
    """

    given: list[Any]
    result: Any
    ranges: list[Range]
    code: Code
    values: list[Any]

    @classmethod
    def of(cls, function: Callable[..., Any], given: list[Any]) -> Recording:
        """`given` has the positional arguments and, last, a dict of the named ones."""
        places = itertools.count()

        def blank(x: Any) -> Any:
            if not isinstance(x, Traced):
                return x
            return Traced(Node("input", x.dtype, attr=next(places), size=x.node.size), x.dims)

        given, states = [_mapped(blank, x) for x in given], generator_states(function)
        try:
            first, second = (cls._at(length, function, given) for length in _LENGTHS)
        except Untraceable as error:
            raise Unsound(
                f"cannot be traced: {error}. Inputs are drawn inside the kernel, so their "
                "functions must fuse"
            ) from None
        if first._contents() != second._contents() or states != generator_states(function):
            raise Unsound(
                "draws its own random numbers, or changes between calls or with the batch's "
                "length; make each random quantity an input, or one of a Process's draws"
            )
        return first

    @classmethod
    def _at(cls, length: int, function: Callable[..., Any], given: list[Any]) -> Recording:
        batch = _Samples(length)
        result = _on_batch(function, given, batch)
        outputs = leaves([result, *(each[0] for each in batch.ranges)])
        roots = [y.node for y in outputs if isinstance(y, Traced)]
        return cls(given, result, batch.ranges, *freeze(roots))

    def _contents(self) -> tuple[Code, list[bytes]]:
        fixed = [np.asarray(y) for y in leaves([self.result]) if not isinstance(y, Traced)]
        return self.code, [x.tobytes() for x in (*self.values, *fixed) if x.dtype != object]

    @property
    def inverted(self) -> list[int]:
        """The traced arguments to which it applies ``~``."""
        steps = self.code.steps
        operands = (steps[step.args[0]] for step in steps if step.op == "invert")
        return [step.attr for step in operands if step.op == "input"]

    def on(self, draws: Sequence[Traced]) -> tuple[Any, list[Range]]:
        """The result and the ranges, with `draws` as the traced arguments."""

        def bind(step: Step, _: list[Node]) -> Node | None:
            if step.op in ("param", "table"):
                return Node(step.op, step.dtype, value=self.values[step.attr])
            return draws[step.attr].node if step.op == "input" else None

        nodes = iter(thaw(self.code, bind))

        def bound(y: Any) -> Any:
            return Traced(next(nodes), y.dims) if isinstance(y, Traced) else y

        result = _mapped(bound, self.result)
        return result, [(bound(x), low, high, what) for x, low, high, what in self.ranges]


class _Samples(SymbolicBatch):
    """Notes the values that NumPy would refuse outside a range, such as indices."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.ranges: list[Range] = []

    def require(self, x: Traced, low: int, high: int, what: str) -> None:
        if x.mask is not None:
            super().require(x, low, high, what)
        elif not Bounds().within(x.node, low, high):
            self.ranges.append(
                (Traced(x.node, (x.node.size,) * (x.node.size > 1)), low, high, what)
            )


def _on_batch(function: Callable[..., Any], given: list[Any], batch: _Samples) -> Any:
    """The function's result for one sample."""

    def batched(x: Any) -> Any:
        if type(x) is np.ndarray:
            x = x.copy()  # the function may write into it
        return Traced(x.node, (1, *x.dims), batch) if isinstance(x, Traced) else private(x)

    def one_sample(y: Any) -> Any:
        if not isinstance(y, Traced):
            return np.asarray(y) if isinstance(y, np.ndarray) else y
        if y.batch is None:
            return y
        if y.batch is not batch or y.axis or y.mask is not None:
            raise Untraceable("its result does not have a row for each sample")
        return Traced(y.node, y.dims[1:])

    def run(copy: Callable[[Any], Any]) -> Any:
        *first, named = [_mapped(batched, x) for x in given]
        result = copy(function)(*first, **named)
        if batch.measured or batch.turning_points:
            raise Untraceable("it uses the number of samples", "make arrays with np.zeros_like(x)")
        return _mapped(one_sample, dict(result) if isinstance(result, Mapping) else result)

    try:
        return record(lambda: run(private))
    except Raised:  # it may have tripped over a stand-in
        return record(lambda: run(lambda function: function))
