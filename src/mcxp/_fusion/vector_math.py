"""Elementary functions as branch-free arithmetic, for CPUs, where LLVM has no vector forms.

Each takes and returns traced scalars. The coefficients are Chebyshev fits, lowest power first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple

import numpy as np

from .graph import F32, F64, U64, Array, DType


class _Format(NamedTuple):
    bits: DType
    mantissa: int
    bias: int
    ln2: tuple[float, float]  # the first part is short, so its multiples are exact
    exp_limit: float  # beyond it, exp is zero or infinite
    exp: tuple[float, ...]  # (exp(r) - 1 - r) / r²  for |r| ≤ ln(2) / 2
    log: tuple[float, ...]  # (2 atanh(s) / s - 2) / s²  in s², for |s| ≤ 3 - 2√2


# fmt: off
_FORMATS = {
    F64: _Format(U64, 52, 1023, (0.6931471803691238, 1.9082149292705877e-10), 750.0,
        (0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
         0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05,
         2.7557268276905696e-06, 2.7620201591031547e-07, 2.5100472505694996e-08),
        (0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
         0.1818289243253687, 0.15331611722055002, 0.1461780715341737)),
    F32: _Format(np.dtype("uint32"), 23, 127, (0.693359375, -2.1219444005469057e-4), 110.0,
        (0.5, 0.16666576666119928, 0.04166655421298415, 0.008363232883682618,
         0.0013926250831497611),
        (0.6666668509542907, 0.39988757716604845, 0.29580985929974457)),
}
# ((2 atanh(s) / s - 2) / s² - 2/3) / s²  in s²
_LOG_TAIL = (
    0.4, 0.2857142857142937, 0.22222222221652765, 0.18181818336099848, 0.15384594887007175,
    0.13334808798812547, 0.11706126464558674, 0.1172432706088951,
)
# (sin(r) / r - 1) / r²  in r², for |r| ≤ π/2
_SIN = (
    -0.16666666666666666, 0.008333333333333316, -0.00019841269841254795, 2.7557319219115013e-06,
    -2.505210761086116e-08, 1.6058976915095007e-10, -7.643957622560617e-13,
    2.7312868913092307e-15,
)
# (atan(t) / t - 1) / t²  in t², for |t| ≤ √2 - 1
_ATAN = (
    -0.3333333333333333, 0.1999999999999548, -0.14285714284657894, 0.11111111014561013,
    -0.09090904549884611, 0.07692182535116648, -0.06664502215671447, 0.0585806875686151,
    -0.05085030492810937, 0.03921955253255121, -0.019162068915902483,
)
# fmt: on
_PI_PARTS = (math.pi, 1.224646799147353e-16, 2.165713347843828e-32)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def polynomial(x: Array, coefficients: Sequence[Array]) -> Array:
    """Horner's rule, lowest power first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x.op("muladd", total, coefficient)
    return total


def _in_float64(function: Callable[..., Array]) -> Callable[..., Array]:
    @wraps(function)
    def widened(*args: Array) -> Array:
        return function(*(x.astype(F64) for x in args)).astype(args[0].dtype)

    return widened


def _bits(x: Array) -> Array:
    return x.op("bitcast", dtype=_FORMATS[x.dtype].bits)


def _float(bits: Array) -> Array:
    return bits.op("bitcast", dtype=F64 if bits.dtype == U64 else F32)


def _reduce_exp(x: Array, offset: int) -> tuple[Array, Array]:
    """k + offset, in the low bits of an integer, and r, where x = k ln(2) + r."""
    form = _FORMATS[x.dtype]
    rounder = 1.5 * 2.0**form.mantissa + offset
    shifted = x.op("muladd", 1 / math.log(2), rounder)
    k = shifted - rounder
    return _bits(shifted), k.op("muladd", -form.ln2[1], k.op("muladd", -form.ln2[0], x))


def exp(x: Array, correction: Array = None) -> Array:
    form = _FORMATS[x.dtype]
    k, r = _reduce_exp(np.clip(x, -form.exp_limit, form.exp_limit), 2 * form.bias)
    if correction is not None:
        r = r + correction
    # 2**k in two factors, so that overflow and subnormal results round as they should.
    half = (k >> 1) << form.mantissa
    rest = (k << form.mantissa) - half
    return polynomial(r, (1.0, 1.0, *form.exp)) * _float(half) * _float(rest)


@_in_float64
def expm1(x: Array) -> Array:
    k, r = _reduce_exp(np.clip(x, -50.0, 710.0), 1022)
    half_scale = _float(k << 52)
    small = (r * r).op("muladd", polynomial(r, _FORMATS[F64].exp), r)
    return np.copysign(2.0 * small.op("muladd", half_scale, half_scale - 0.5), x)


@_in_float64
def tanh(x: Array) -> Array:
    grown = expm1(np.minimum(2.0 * abs(x), 40.0))
    return np.copysign(grown / (grown + 2.0), x)


def _split(x: Array) -> tuple[Array, Array]:
    """k and f, where a positive normal x = 2**k (1 + f) and √½ ≤ 1 + f < √2."""
    form = _FORMATS[x.dtype]
    one, root, whole = (
        int(np.asarray(value, x.dtype).view(form.bits))
        for value in (1.0, math.sqrt(0.5), 2.0**form.mantissa)
    )
    moved = _bits(x) + (one - root)
    k = _float((moved >> form.mantissa) | whole) - (2.0**form.mantissa + form.bias)
    return k, _float((moved & (2**form.mantissa - 1)) + root) - 1.0


def log_positive(x: Array, scaled_by: Array = None) -> Array:
    """The logarithm of a positive normal number, less `scaled_by` times ln(2)."""
    k, f = _split(x)
    if scaled_by is not None:
        k = k - scaled_by
    s = f / (f + 2.0)
    z = s * s
    # 2s = f - sf, which keeps the rounding of s out of the leading term.
    rest = z.op("muladd", polynomial(z, _FORMATS[x.dtype].log), -f)
    return k.op("muladd", math.log(2), s.op("muladd", rest, f))


def log(x: Array) -> Array:
    subnormal = x < float(np.finfo(x.dtype).tiny)
    zero, shift = x.dtype.type(0), x.dtype.type(64)
    value = log_positive(np.where(subnormal, x * 2.0**64, x), np.where(subnormal, shift, zero))
    special = np.where(x == 0, -math.inf, np.where(x < 0, math.nan, x))
    return np.where((x > 0) & (x < math.inf), value, special)


@_in_float64
def log1p(x: Array) -> Array:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return np.copysign(log(rounded) + np.where(abs(lost) < 1.0, lost, 0.0), x)


def _add_exactly(large: Array, small: Array) -> tuple[Array, Array]:
    total = large + small
    return total, (large - total) + small


def _multiply_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    product = a * b
    return product, a.op("fma", b, -product)


def _log_in_two_parts(x: Array) -> tuple[Array, Array]:
    """log(x) to about 64 bits, since `power` multiplies its error by up to 745."""
    k, f = _split(x)
    below, below_low = _add_exactly(2.0, f)
    inverse = 1.0 / below
    s = f * inverse
    s_low = ((-s).op("fma", below, f) - s * below_low) * inverse
    z, z_low = _multiply_exactly(s, s)
    cube, cube_low = _multiply_exactly(z, s)
    third, third_low = _multiply_exactly(cube, 2 / 3)
    small = z.op("muladd", polynomial(z, _LOG_TAIL), 3.700743415417188e-17)  # what 2/3 lost
    low = cube.op("muladd", small, z_low.op("muladd", s, cube_low).op("muladd", 2 / 3, third_low))
    low = s_low.op("muladd", z.op("muladd", z.op("muladd", 2.0, 2.0), 2.0), low)
    high, lost = _add_exactly(2.0 * s, third)
    high, lost_too = _add_exactly(k * _FORMATS[F64].ln2[0], high)
    return _add_exactly(high, k.op("muladd", _FORMATS[F64].ln2[1], low + lost) + lost_too)


@_in_float64
def power(x: Array, y: Array) -> Array:
    high, low = _log_in_two_parts(x)
    product, lost = _multiply_exactly(y, high)
    value = exp(product, np.clip(y.op("muladd", low, lost), -1e-9, 1e-9))
    vanishes = (x == 0) & (y > 0) & ~np.signbit(x)
    usual = (x >= float(np.finfo(F64).tiny)) & (x < math.inf) & (abs(y) < 1e300)
    return unless(~(usual | vanishes), np.where(vanishes, 0.0, value), "pow", x, y)


def unless(rare: Array, value: Array, name: str, *args: Array) -> Array:
    """`value`, but the C library's function `name` in lanes where `rare` holds."""
    return rare.op("rarely", value, *args, dtype=value.dtype, attr=name, promote=False)


def _sine(x: Array, turns: Array, shifted: Array, name: str) -> Array:
    """±sin(x - turns·π), negative where the integer in `shifted` is odd."""
    r = x
    for part in _PI_PARTS:
        r = turns.op("fma", -part, r)
    z = r * r
    value = r * z.op("muladd", polynomial(z, _SIN), 1.0)
    return unless(abs(x) > 1e9, _float(_bits(value) ^ (_bits(shifted) << 63)), name, x)


@_in_float64
def sin(x: Array) -> Array:
    shifted = x.op("muladd", 1 / math.pi, _ROUNDER)
    return _sine(x, shifted - _ROUNDER, shifted, "sin")


@_in_float64
def cos(x: Array) -> Array:
    shifted = x.op("muladd", 1 / math.pi, 0.5) + _ROUNDER
    return _sine(x, (shifted - _ROUNDER) - 0.5, shifted, "cos")


def _angle(rise: Array, run: Array) -> Array:
    """atan(rise / run) for arguments that are not negative."""
    steep, flat = rise > (math.sqrt(2) + 1) * run, rise <= (math.sqrt(2) - 1) * run
    t = np.where(flat, rise, np.where(steep, -run, rise - run))
    t = t / np.where(flat, run, np.where(steep, rise, rise + run))
    z = t * t
    base = np.where(flat, 0.0, np.where(steep, math.pi / 2, math.pi / 4))
    return base + (t * z).op("muladd", polynomial(z, _ATAN), t)


@_in_float64
def arctan(x: Array) -> Array:
    return np.copysign(_angle(abs(x), 1.0), x)


@_in_float64
def arctan2(y: Array, x: Array) -> Array:
    angle, size = _angle(abs(y), abs(x)), abs(x) + abs(y)
    value = np.copysign(np.where(x < 0, math.pi - angle, angle), y)
    return unless(~((size > 1e-290) & (size < 1e300)), value, "atan2", y, x)


@_in_float64
def arcsin(x: Array) -> Array:
    return np.copysign(_angle(abs(x), np.sqrt((1.0 - x) * (1.0 + x))), x)


@_in_float64
def arccos(x: Array) -> Array:
    return 2.0 * _angle(np.sqrt(1.0 - x), np.sqrt(1.0 + x))


@_in_float64
def sinh(x: Array) -> Array:
    grown = expm1(abs(x))
    value = np.copysign(0.5 * (grown + grown / (grown + 1.0)), x)
    return unless(abs(x) > 700.0, value, "sinh", x)


@_in_float64
def cosh(x: Array) -> Array:
    grown = exp(abs(x))
    return unless(abs(x) > 700.0, 0.5 * grown + 0.5 / grown, "cosh", x)


@_in_float64
def arcsinh(x: Array) -> Array:
    square = x * x
    value = np.copysign(log1p(abs(x) + square / (1.0 + np.sqrt(1.0 + square))), x)
    return unless(abs(x) > 1e150, value, "asinh", x)


@_in_float64
def hypot(x: Array, y: Array) -> Array:
    square = x.op("muladd", x, y * y)
    return unless(~((square > 1e-290) & (square < math.inf)), np.sqrt(square), "hypot", x, y)


def fmod(a: Array, b: Array) -> Array:
    top, bottom = abs(a), abs(b)
    quotient = np.trunc(top / bottom)
    rest = (-quotient).op("fma", bottom, top)  # exact; negative if the quotient was rounded up
    rest = np.copysign(np.where(rest < 0, rest + bottom, rest), a)
    usual = (quotient < 2.0 ** (_FORMATS[a.dtype].mantissa - 1)) & (bottom < math.inf)
    return unless(~usual, rest, "fmod", a, b)


def unit(bits: Array) -> Array:
    """(bits + ½) / 2**52, exactly, with no conversion instruction (AVX2 has none)."""
    return _float(bits | 0x3FF0_0000_0000_0000) - (1.0 - 2.0**-53)


def whole(x: Array) -> Array:
    """A float that holds an integer below 2**51 as that integer, likewise."""
    return (_bits(x + _ROUNDER) - int(np.float64(_ROUNDER).view(U64))).astype(np.int64)
