"""The one table of element-wise operations, under their NumPy names.

An entry tells each consumer how to do the operation. Where a consumer has no entry for the
operands' kind (``f`` float, ``i`` signed, ``u`` unsigned, ``b`` Boolean), ``expand`` rewrites the
operation in simpler ones.

``replay``
    The array API's name, ``special.<name>`` for `scipy.special`, or a function of the namespace
    and the arrays.
``llvm``
    An instruction (``fadd``), an intrinsic (``llvm.sqrt``), a function of the C library
    (``c.tan``), or a template with ``{T}`` for the type.
``cuda``
    A C expression, or the name of a function of doubles; floats use the name with an ``f``.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import vector_math as vm
from . import vector_special as vs
from .graph import F64, Array

if TYPE_CHECKING:
    from .traced import Traced


@dataclass(frozen=True)
class Op:
    replay: str | Callable[..., Array] | None = None
    llvm: dict[str, str] = field(default_factory=dict)
    cuda: dict[str, str] = field(default_factory=dict)
    expand: Callable[..., Array] | None = None

    def spelling(self, target: str, kind: str) -> Any:
        """How `target` does this operation on operands of `kind`, or None if it must expand."""
        if target == "replay":
            return self.replay
        forms: dict[str, str] = getattr(self, target)
        return next((form for kinds, form in forms.items() if kind in kinds), None)


def _infix(replay: str, symbol: str, **llvm: str) -> Op:
    return Op(replay, llvm, {"".join(llvm): f"{{0}} {symbol} {{1}}"})


def _comparison(replay: str, symbol: str, name: str) -> Op:
    return _infix(replay, symbol, f=f"fcmp o{name}", i=f"icmp s{name}", u=f"icmp u{name}")


def _intrinsic(replay: str, name: str) -> Op:
    return Op(replay, {"f": f"llvm.{name}"}, {"f": name}, expand=lambda x: x)


def _library(replay: str, name: str, expand: Callable[..., Array] | None = None) -> Op:
    """A function of the C library, which on a CPU is `expand` if there is one."""
    return Op(replay, {} if expand else {"f": f"c.{name}"}, {"f": name}, expand)


def _truncated(a: Array, b: Array) -> tuple[Array, Array]:
    """C's quotient and remainder, with NumPy's results for a zero divisor."""
    if a.dtype.kind == "f":
        rest = a.op("float_remainder", b)
        return np.where(b == 0, a / b, np.rint((a - rest) / b)), rest
    minus_one = (b < 0) & (b + 1 == 0)
    safe = np.where((b == 0) | minus_one, 1, b)  # either can trap
    quotient = a.op("truncated_divide", safe)
    return np.where(b == 0, 0, np.where(minus_one, -a, quotient)), a - quotient * safe


def _floored(a: Array, b: Array) -> tuple[Array, Array]:
    quotient, rest = _truncated(a, b)
    wrong_side = (rest != 0) & ((rest < 0) != (b < 0))
    rest = np.where(wrong_side, rest + b, rest)
    if a.dtype.kind == "f":
        rest = np.copysign(rest, b)
    return np.where(wrong_side & (b != 0), quotient - 1, quotient), rest


def _shift(name: str) -> Callable[[Array, Array], Array]:
    def shift(x: Array, by: Array) -> Array:
        last = 8 * x.dtype.itemsize - 1
        inside = (by >= 0) & (by <= last)
        moved = x.op(name, np.where(inside, by, last))
        return moved if name == "shr" and x.dtype.kind == "i" else np.where(inside, moved, 0)

    return shift


def _count_ones(x: Traced) -> Traced:
    """Of a uint64."""
    x = x - ((x >> 1) & 0x5555_5555_5555_5555)
    x = (x & 0x3333_3333_3333_3333) + ((x >> 2) & 0x3333_3333_3333_3333)
    return (((x + (x >> 4)) & 0x0F0F_0F0F_0F0F_0F0F) * 0x0101_0101_0101_0101) >> 56


def _logaddexp(a: Array, b: Array) -> Array:
    return np.where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


def _gammaln(x: Array) -> Array:
    # In float32, XLA's is not zero at 1.
    return np.where(x == -math.inf, x, x.astype(F64).op("lgamma").astype(x.dtype))


def _exact_at_powers(base: float) -> Callable[[Array], Array]:
    """A logarithm that is whole at powers of `base`, as ``floor(log2(x))`` needs."""

    def log(x: Array) -> Array:
        wide = x.astype(F64)
        value = np.log(wide) * (1 / math.log(base))
        near = abs(value - np.rint(value)) < 1e-12
        return vm.unless(near, value, f"log{base:.0f}", wide).astype(x.dtype)

    return log


def _float_bits(xp: Any, x: Array) -> Array:
    if hasattr(x, "view"):
        return x.view(xp.int64)
    # The array API has no bit casts. The logarithm may round across a power of two.
    power = xp.floor(xp.log2(x))
    power = xp.where(2.0**power > x, power - 1, power)
    power = xp.where(2.0 ** (power + 1) <= x, power + 1, power)
    fraction = xp.astype((x / 2.0**power - 1) * 2.0**52, xp.int64)
    return (xp.astype(power, xp.int64) + 1023) * 2**52 + fraction


_ALL = "fiub"

OPS: dict[str, Op] = {
    "add": _infix("add", "+", f="fadd", iu="add"),
    "subtract": _infix("subtract", "-", f="fsub", iu="sub"),
    "multiply": _infix("multiply", "*", f="fmul", iu="mul"),
    "divide": _infix("divide", "/", f="fdiv"),
    "negative": Op("negative", {"f": "fneg", "iu": "sub {T} zeroinitializer, {0}"}, {_ALL: "-{0}"}),
    "positive": Op(expand=lambda x: x),
    "conjugate": Op(expand=lambda x: x),
    "square": Op(expand=lambda x: x * x),
    "reciprocal": Op(
        expand=lambda x: 1 / x if x.dtype.kind == "f" else np.where(abs(x) == 1, x, 0)
    ),
    "absolute": Op("abs", {"f": "llvm.fabs"}, {"f": "fabs"}, lambda x: np.where(x < 0, -x, x)),
    "fabs": Op(expand=abs),
    "sign": Op(expand=lambda x: np.where(x == x, (x > 0).astype(x.dtype) - (x < 0), x)),
    "copysign": _intrinsic("copysign", "copysign"),
    "sqrt": _intrinsic("sqrt", "sqrt"),
    "floor": _intrinsic("floor", "floor"),
    "ceil": _intrinsic("ceil", "ceil"),
    "trunc": _intrinsic("trunc", "trunc"),
    "rint": _intrinsic("round", "rint"),
    "floor_divide": Op(expand=lambda a, b: _floored(a, b)[0]),
    "remainder": Op(expand=lambda a, b: _floored(a, b)[1]),
    "fmod": Op(expand=lambda a, b: _truncated(a, b)[1]),
    "maximum": Op("maximum", expand=lambda a, b: np.where(b != b, b, a.op("at_least", b))),
    "minimum": Op("minimum", expand=lambda a, b: np.where(b != b, b, a.op("at_most", b))),
    "fmax": Op(expand=lambda a, b: np.where((a > b) | (b != b), a, b)),
    "fmin": Op(expand=lambda a, b: np.where((a < b) | (b != b), a, b)),
    "heaviside": Op(expand=lambda x, h: np.where(x == 0, h, np.maximum(np.sign(x), 0))),
    "deg2rad": Op(expand=lambda x: x * (math.pi / 180)),
    "rad2deg": Op(expand=lambda x: x * (180 / math.pi)),
    # Comparisons and logic
    "less": _comparison("less", "<", "lt"),
    "less_equal": _comparison("less_equal", "<=", "le"),
    "greater": _comparison("greater", ">", "gt"),
    "greater_equal": _comparison("greater_equal", ">=", "ge"),
    "equal": _infix("equal", "==", f="fcmp oeq", iub="icmp eq"),
    "not_equal": _infix("not_equal", "!=", f="fcmp une", iub="icmp ne"),
    "isnan": Op(expand=lambda x: x != x),
    "isinf": Op(expand=lambda x: abs(x) == math.inf),
    "isfinite": Op(expand=lambda x: abs(x) < math.inf),
    "signbit": Op("signbit", expand=lambda x: np.copysign(1.0, x) < 0),
    "bitwise_and": _infix("bitwise_and", "&", iub="and"),
    "bitwise_or": _infix("bitwise_or", "|", iub="or"),
    "bitwise_xor": _infix("bitwise_xor", "^", iub="xor"),
    "invert": Op("bitwise_invert", expand=lambda x: x ^ ~x.dtype.type(0)),
    "logical_and": Op(expand=lambda a, b: a.astype(bool) & b.astype(bool)),
    "logical_or": Op(expand=lambda a, b: a.astype(bool) | b.astype(bool)),
    "logical_xor": Op(expand=lambda a, b: a.astype(bool) ^ b.astype(bool)),
    "logical_not": Op(expand=lambda x: ~x.astype(bool)),
    "left_shift": Op(expand=_shift("shl")),
    "right_shift": Op(expand=_shift("shr")),
    "where": Op("where", {_ALL: "select {B} {0}, {T} {1}, {T} {2}"}, {_ALL: "{0} ? {1} : {2}"}),
    # Elementary functions
    "exp": _library("exp", "exp", vm.exp),
    "expm1": _library("expm1", "expm1", vm.expm1),
    "exp2": Op(cuda={"f": "exp2"}, expand=lambda x: np.power(2.0, x)),
    "log": _library("log", "log", vm.log),
    "log1p": _library("log1p", "log1p", vm.log1p),
    "log2": _library("log2", "log2", _exact_at_powers(2)),
    "log10": _library("log10", "log10", _exact_at_powers(10)),
    "logaddexp": Op(expand=_logaddexp),
    "power": _library("pow", "pow", vm.power),
    "float_power": Op(expand=np.power),
    "cbrt": Op(None, {"f": "c.cbrt"}, {"f": "cbrt"}, lambda x: np.copysign(abs(x) ** (1 / 3), x)),
    "hypot": _library("hypot", "hypot", vm.hypot),
    "sin": _library("sin", "sin", vm.sin),
    "cos": _library("cos", "cos", vm.cos),
    "tan": _library("tan", "tan", lambda x: np.sin(x) / np.cos(x)),
    "arcsin": _library("asin", "asin", vm.arcsin),
    "arccos": _library("acos", "acos", vm.arccos),
    "arctan": _library("atan", "atan", vm.arctan),
    "arctan2": _library("atan2", "atan2", vm.arctan2),
    "sinh": _library("sinh", "sinh", vm.sinh),
    "cosh": _library("cosh", "cosh", vm.cosh),
    "tanh": _library("tanh", "tanh", vm.tanh),
    "arcsinh": _library("asinh", "asinh", vm.arcsinh),
    "arccosh": _library("acosh", "acosh"),
    "arctanh": _library("atanh", "atanh"),
    "nextafter": _library("nextafter", "nextafter"),
    # scipy.special
    "erf": _library("special.erf", "erf", vs.erf),
    "erfc": _library("special.erfc", "erfc", vs.erfc),
    "gammaln": Op(expand=_gammaln),
    "gamma": Op(expand=vs.gamma),
    "xlog1py": Op(expand=lambda x, y: np.where((x == 0) & (y == y), 0.0, x * np.log1p(y))),
    "ndtr": Op(expand=lambda x: 0.5 * (x * -math.sqrt(0.5)).op("erfc")),
    "ndtri": Op(expand=vs.ndtri),
    "expit": Op(expand=lambda x: 1 / (1 + np.exp(-x))),
    "logit": Op(expand=lambda p: np.log(p / (1 - p))),
    "xlogy": Op(expand=lambda x, y: np.where((x == 0) & (y == y), 0.0, x * np.log(y))),
    # mcxp's own, each for operands that its caller has made safe
    "at_least": Op("maximum", expand=lambda x, low: np.where(low > x, low, x)),  # low is not NaN
    "at_most": Op("minimum", expand=lambda x, high: np.where(high < x, high, x)),
    "shl": _infix("bitwise_left_shift", "<<", iu="shl"),
    "shr": _infix("bitwise_right_shift", ">>", i="ashr", u="lshr"),
    "truncated_divide": Op(
        lambda xp, a, b: a // b + xp.astype((a % b != 0) & ((a < 0) != (b < 0)), a.dtype),
        {"i": "sdiv", "u": "udiv"},
        {"iu": "{0} / {1}"},
    ),
    "float_remainder": Op(
        lambda xp, a, b: xp.copysign(abs(a) % abs(b), a), cuda={"f": "fmod"}, expand=vm.fmod
    ),
    "count_ones": Op(
        None, {"u": "llvm.ctpop"}, {"u": "(unsigned long long)__popcll({0})"}, _count_ones
    ),
    "muladd": Op(None, {"f": "llvm.fmuladd"}, {"f": "fma"}, lambda a, b, c: a * b + c),
    "fma": Op(None, {"f": "llvm.fma"}, {"f": "fma"}),  # rounded once, on any CPU
    "lgamma": _library("special.gammaln", "lgamma", vs.lgamma),
    "log_positive": _library("log", "log", vm.log_positive),
    "ndtri_inside": Op(expand=vs.ndtri_inside),  # for 2**-53 ≤ p < 1
    "unit": Op(lambda xp, bits: (xp.astype(bits, xp.float64) + 0.5) * 2.0**-52, expand=vm.unit),
    "whole": Op(),  # to int64, of a float that holds an integer below 2**51; see `expand`
    "float_bits": Op(_float_bits, expand=lambda x: x.op("bitcast", dtype=np.dtype("int64"))),
}

#: The operations that are more than an instruction or two.
LIBRARY_FUNCTIONS = frozenset(
    name for name, op in OPS.items() if "f" in op.cuda and op.llvm.get("f", "c.").startswith("c.")
) | {"ndtri", "ndtri_inside"}
#: NumPy's second names, and what its arithmetic means on Booleans.
ALIASES = {"radians": "deg2rad", "degrees": "rad2deg"}
ON_BOOLEANS = {
    **dict.fromkeys(["add", "maximum", "fmax"], "bitwise_or"),
    **dict.fromkeys(["multiply", "minimum", "fmin"], "bitwise_and"),
    **dict.fromkeys(["absolute", "floor", "ceil", "trunc"], "positive"),
}
