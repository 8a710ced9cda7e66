"""Which outputs a model's graph shows to have no jumps, in the points that a sampler places.

A continuous function that can be as steep as a jump counts as one: tanh(kx), a ramp between two
kinks, 1 / (1 + exp(kx)) or x / |x|. So does a kink in a tail, behind which anything may lie unseen.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._fusion import Code, Host, Step, Traced, evaluator, freeze
from .._random.samplers.blocks import Block, Symbols
from .prepared import Prepared
from .recording import Graph
from .trial_inputs import trial_inputs

#: A pole shows in the samples, as a heavy tail.
_GENTLE = {
    "add", "subtract", "multiply", "divide", "negative", "positive", "conjugate", "square",
    "reciprocal", "deg2rad", "rad2deg", "where", "muladd", "fma", "log", "log1p", "log2", "log10",
    "log_positive", "power", "float_power", "sin", "cos", "tan", "arcsin", "arccos", "arcsinh",
    "arccosh", "arctanh", "gammaln", "lgamma", "ndtri", "ndtri_inside", "logit", "xlogy", "cast",
    "gather", "concat", "scan", "reduce", "matmul", "pack", "apart",
}  # fmt: skip
_KINKS = {"absolute", "fabs", "maximum", "minimum", "fmax", "fmin", "at_least", "at_most"}
_NO_DIVISORS = {"exp", "expm1", "exp2", "sinh", "cosh", "sqrt", "cbrt", "hypot", *_KINKS}


class _Shape(NamedTuple):
    """What is known of a value that varies with the points, and has no jump."""

    kinks: frozenset[int] = frozenset()
    divides: bool = True  # whether a quotient by it has no jump either


def continuous(prepared: Prepared) -> tuple[bool, ...]:
    """For each output, whether it is so at every point. Of an untraced model nothing is known."""
    model = prepared.model
    if not prepared.graphs or model.inputs.swept:
        return ()
    draws = model.inputs.draw(Symbols(0, "", (), model.dtype), model.point(0)).values
    traced = {key: x.node for key, x in draws.items() if isinstance(x, Traced)}
    code = freeze(list(traced.values()))[0]
    blocks = {step.attr for step in code.steps if isinstance(step.attr, Block)}
    smooth = {key for key, ok in zip(traced, _outputs(code, blocks), strict=True) if ok}
    inputs = {key: x[: len(x) // 2] for key, x in trial_inputs(model, 0, 10).items()}
    each = (_outputs(g.code, smooth, _met_kinks(g, inputs)) for g in prepared.graphs)
    return tuple(map(all, zip(*each, strict=True)))


def _met_kinks(graph: Graph, inputs: Mapping[Any, Host]) -> set[int]:
    """The kinks that have some of these ordinary draws on either side."""
    steps = graph.code.steps
    kinks = [k for k, step in enumerate(steps) if step.op in _KINKS]
    if not kinks:
        return set()
    operands = tuple(i for k in kinks for i in steps[k].args)
    found = evaluator(replace(graph.code, outputs=operands), graph.values)(inputs)
    values, met = dict(zip(operands, found, strict=True)), set()
    for k in kinks:
        first, *other = (values[i] for i in steps[k].args)
        above = first > (other[0] if other else 0)
        if (above.any(axis=0) & ~above.all(axis=0)).all():
            met.add(k)
    return met


def _outputs(code: Code, smooth: Container[Any], met: Container[int] = ()) -> list[bool]:
    """Which outputs have no jumps, if the `smooth` inputs have none and `met` kinks are none."""
    shapes: dict[int, _Shape | None] = {}  # None for a value that may jump; constants have no entry
    for k, step in enumerate(code.steps):
        if step.op == "input":
            shapes[k] = _Shape() if step.attr in smooth else None
        elif not step.args and step.op not in ("const", "param", "table", "iota"):
            shapes[k] = None
        elif any(i in shapes for i in step.args):
            unmet = step.op in _KINKS and k not in met
            operands = [shapes.get(i, _Shape()) for i in step.args]
            shapes[k] = None if unmet else _shape(k, step, operands)
    return [shapes.get(k, _Shape()) is not None for k in code.outputs]


def _shape(k: int, step: Step, operands: list[_Shape | None]) -> _Shape | None:
    known = [x for x in operands if x is not None]
    if len(known) < len(operands) or step.dtype.kind != "f":
        return None
    if step.op not in _GENTLE and step.op not in _NO_DIVISORS:
        return None
    if step.op in ("divide", "reciprocal") and not known[-1].divides:
        return None
    kinks = frozenset([k] * (step.op in _KINKS)).union(*(x.kinks for x in known))
    divides = step.op not in _NO_DIVISORS and all(x.divides for x in known)
    return _Shape(kinks, divides) if len(kinks) < 2 else None
