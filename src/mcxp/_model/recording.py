"""Record a model at one point of its sweep, and refuse one that does not treat samples alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._checks import ModelError
from .._fusion import (
    BOOL,
    Array,
    Batch,
    Code,
    Node,
    Step,
    Traced,
    Untraceable,
    freeze,
    record,
)
from .._fusion.storage import vector
from .._random.distributions import Bernoulli
from .._stats.outputs import Output
from .model import Model

_LENGTHS = (61, 67)  # of the traced batches; a sound model's graph is the same for both

OWN_RANDOMNESS = (
    "the model draws its own random numbers, or changes between calls, so no seed could repeat "
    "the run; make each random quantity an input, such as mcxp.Normal(0, 1)"
)


def mixing(how: str) -> ModelError:
    return ModelError(
        f"the model mixes samples: {how}. Each row of an input is one sample and must be treated "
        "alone; use element-wise functions (np.maximum, not np.max) or reduce along axis=1"
    )


class _Samples(Batch):
    fault: ModelError | None = None

    def reduce(self, name: str, x: Array, **options: Any) -> Array:
        # These serve in `if` and `while`, where they do no harm. They must not reach an output.
        if name in ("any", "all", "min", "max") or (name == "sum" and x.dtype.kind != "f"):
            return Traced(Node("input", x.dtype, attr=("across", name), size=x.node.size), x.dims)
        self.mix("sum or mean" if name == "sum" else name)

    def mix(self, name: str) -> NoReturn:
        self.fault = mixing(f"it takes a {name} over all of them")
        super().mix(name)

    def meet_outside_values(self) -> NoReturn:
        self.fault = ModelError(
            "the model makes an array with its own value for each sample, so it draws its own "
            "random numbers or depends on a sample's position; make each random quantity an input"
        )
        super().meet_outside_values()


class Graph(NamedTuple):
    """The model at one point, with its draws as inputs by name."""

    outputs: tuple[Output, ...]
    code: Code
    values: list[Any]

    def same_as(self, other: Graph) -> bool:
        return self[:2] == other[:2] and all(map(same_bytes, self.values, other.values))


def same_bytes(a: Array, b: Array) -> bool:
    return a.tobytes() == b.tobytes()


def _trace_point(
    model: Model, draws: Mapping[str, Traced], point: int, length: int
) -> tuple[Graph, bool]:
    """The graph, and whether the model read the batch's length."""
    batch = _Samples(length)
    nodes = {name: x.node for name, x in draws.items()}
    inputs = {name: Traced(nodes[name], (1, *x.dims), batch) for name, x in draws.items()}
    try:
        results = record(lambda: model.call(inputs, point))
    except Untraceable:
        if batch.fault is not None:
            raise batch.fault from None
        raise
    outputs, roots = [], []
    for name, y in results.items():
        if isinstance(y, int | float | np.generic) and not isinstance(y, str) and len(results) > 1:
            y = Traced(vector(np.asarray(y)), (1,), batch)
        if not isinstance(y, Traced):
            raise Untraceable("its output is not computed from its inputs by array operations")
        outputs.append(Output(name, y.dims[1:], y.dtype == BOOL))
        roots.append(y.node)
        if y.batch is batch and (y.axis or y.mask is not None):
            raise Untraceable("its output does not have a row for each sample")
    code, values = freeze(roots, {node: name for name, node in nodes.items()})
    random: list[bool] = []
    for step in code.steps:
        random.append(step.op == "input" or any(random[i] for i in step.args))
        if step.op == "input" and step.attr not in draws:
            raise mixing(f"its output uses the {step.attr[1]} over all of them")
        if step.op == "invert" and step.dtype != BOOL:
            _refuse_inverted_bernoulli(model, code, step)
    outputs = [
        o._replace(constant=not random[i]) for o, i in zip(outputs, code.outputs, strict=True)
    ]
    return Graph(tuple(outputs), code, values), batch.measured


def _refuse_inverted_bernoulli(model: Model, code: Code, step: Step) -> None:
    while step.op in ("invert", "gather", "bitwise_and", "bitwise_or", "bitwise_xor", "cast"):
        step = code.steps[step.args[0]]
    if step.op == "input" and isinstance(model.random[step.attr], Bernoulli):
        raise ModelError(
            f"the model applies ~ to {step.attr!r}, which is the integer 0 or 1, so that gives "
            f"-1 or -2; write ({step.attr} == 0)"
        )


def record_first(model: Model, draws: Mapping[str, Traced]) -> Graph:
    """The graph at the first point, which must not change between calls or with the batch."""
    first, measured = _trace_point(model, draws, 0, _LENGTHS[0])
    if not first.same_as(_trace_point(model, draws, 0, _LENGTHS[1])[0]):
        if measured and first.same_as(_trace_point(model, draws, 0, _LENGTHS[0])[0]):
            raise mixing("its result depends on how many there are in a batch")
        raise ModelError(OWN_RANDOMNESS)
    return first


def record_at(model: Model, draws: Mapping[str, Traced], point: int) -> Graph:
    return _trace_point(model, draws, point, _LENGTHS[0])[0]
