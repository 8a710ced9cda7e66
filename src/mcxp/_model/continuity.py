"""Which outputs a model's graph shows to be continuous in the points that a sampler places."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from .._fusion import Code, Traced, freeze
from .._random.samplers.blocks import Block, Symbols
from .prepared import Prepared

#: Operations without jumps. A pole shows in the samples, as a heavy tail.
_CONTINUOUS = {
    "add", "subtract", "multiply", "divide", "negative", "positive", "conjugate", "square",
    "reciprocal", "absolute", "fabs", "sqrt", "maximum", "minimum", "fmax", "fmin", "at_least",
    "at_most", "deg2rad", "rad2deg", "where", "muladd", "fma", "exp", "expm1", "exp2", "log",
    "log1p", "log2", "log10", "log_positive", "logaddexp", "power", "float_power", "cbrt", "hypot",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh",
    "arctanh", "erf", "erfc", "gammaln", "lgamma", "ndtr", "ndtri", "ndtri_inside", "expit",
    "logit", "xlogy", "cast", "gather", "concat", "scan", "reduce", "matmul", "pack",
}  # fmt: skip
_FIXED, _SMOOTH, _ROUGH = range(3)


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
    codes = {id(graph.code): graph.code for graph in prepared.graphs}.values()
    return tuple(map(all, zip(*(_outputs(code, smooth) for code in codes), strict=True)))


def _outputs(code: Code, smooth: Container[Any]) -> list[bool]:
    """Which outputs are continuous, if the `smooth` inputs are. Whatever is not a float jumps."""
    kinds: list[int] = []
    for step in code.steps:
        kind = max((kinds[i] for i in step.args), default=_FIXED)
        if step.op == "input":
            kind = _SMOOTH if step.attr in smooth else _ROUGH
        elif not step.args:
            kind = _FIXED if step.op in ("const", "param", "table", "iota") else _ROUGH
        elif kind == _SMOOTH and (step.op not in _CONTINUOUS or step.dtype.kind != "f"):
            kind = _ROUGH
        kinds.append(kind)
    return [kinds[k] != _ROUGH for k in code.outputs]
