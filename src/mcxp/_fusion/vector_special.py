"""Special functions as branch-free arithmetic on traced scalars.

Each table holds a numerator and maybe a denominator, lowest power first. They are least-squares
fits of the relative error to 40-digit values, at Chebyshev points of the stated range.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .graph import F32, F64, Array
from .vector_math import exp, log_positive, polynomial, unless

# fmt: off
# -ndtri(p) / t  in t = -log(2p), for 2**-53 ≤ p ≤ ½
_NDTRI_INSIDE = {
    F64: (
        (1.2533141373155001, 5.91309880615764, 11.25646695418495, 11.200081339349227,
         6.336291183704535, 2.0914196798597553, 0.4012144208970181, 0.04366709758840968,
         0.0025813345858508997, 7.728477598667861e-05, 1.0422986470365105e-06,
         5.0323432341881715e-09, 4.337196911399389e-12, -1.5153337135589817e-15),
        (1.0, 5.217970243934988, 11.161880259436673, 12.715954735666262, 8.418112733015954,
         3.333227761007735, 0.7888812352828836, 0.10935196701179065, 0.008550165269699971,
         0.0003556989285970887, 7.181457279998473e-06, 5.987317178644008e-08,
         1.4310574924736046e-10),
    ),
    F32: (
        (1.253314112, 2.507627515, 1.485175942, 0.2976077687, 0.01864276154, 0.0002847644916,
         4.611348837e-07),
        (1.0, 2.50079528, 2.006962298, 0.6035956342, 0.06423553726, 0.002018551835,
         1.20975511e-05),
    ),
}
# The same, down to the least positive number
_NDTRI = {
    F64: (
        (1.2533141373155001, 6.049570450800085, 11.886711132957297, 12.369990710161888,
         7.466938345871551, 2.710759456497226, 0.5990397791949605, 0.08059476018147121,
         0.006562593980500521, 0.00032043024122616455, 9.271147138963861e-06,
         1.5658424752175783e-07, 1.5131742700414929e-09, 8.134162549359992e-12,
         2.332484979378668e-14, 3.3399120553080644e-17, 2.132912868572637e-20,
         4.845756541688815e-24, 1.9584799476584664e-28, -3.206684728528341e-33),
        (1.0, 5.326858862182563, 11.7191866683392, 13.881405487982784, 9.711474631663068,
         4.164575436002933, 1.1079434821595522, 0.18270791937625339, 0.01853527240301101,
         0.001144056077886957, 4.240351898897071e-05, 9.294536120622837e-07,
         1.1824901904557855e-08, 8.519087710375386e-11, 3.3561933145015984e-13,
         6.859077457851313e-16, 6.675231169992108e-19, 2.6473245666027006e-22,
         2.984105128889117e-26),
    ),
    F32: (
        (1.25331411, 2.537635899, 1.543612635, 0.329665825, 0.02410329766, 0.0005423896578,
         2.935914678e-06, 1.672173334e-09),
        (1.0, 2.524738348, 2.065561445, 0.6482070587, 0.07620716786, 0.003048677852,
         3.477277547e-05, 7.399684845e-08),
    ),
}
# erfc(x) exp(x²), from 0 to where erfc underflows
_ERFC = {
    F64: (
        (1.0, 2.1930469508850265, 2.3789950024793547, 1.63954820137757, 0.7833926086671916,
         0.26803283441898523, 0.06566153049448131, 0.011144305159882786, 0.0011982023261692864,
         6.308971274673435e-05),
        (1.0, 3.3214261179805247, 5.126823039056147, 4.855375172105537, 3.133825786738364,
         1.4456563187723597, 0.4848963043186068, 0.1174439116233072, 0.019808678401500676,
         0.002123758327136845, 0.00011182360431078346),
    ),
    F32: (
        (1.000000006, 1.243260028, 0.7367004366, 0.231653539, 0.03330907135),
        (1.0, 2.371639827, 2.412799231, 1.334883047, 0.4106193889, 0.05903816852),
    ),
}
# erf(x) / x  in x², for |x| ≤ 1
_ERF = {
    F64: (
        (1.1283791670955126, -0.3761263890318352, 0.1128379167094415, -0.02686617064310622,
         0.005223977606077014, -0.0008548325927400615, 0.00012055293521746309,
         -1.4924711280135125e-05, 1.6447119398096078e-06, -1.6206223645127128e-07,
         1.3710603182399288e-08, -7.778786244161564e-10),
    ),
    F32: (
        (1.128379166, -0.3761262569, 0.1128358365, -0.02685374938, 0.00518820909, -0.000800915359,
         7.850432454e-05),
    ),
}
# lgamma(1 + t) / (t (t - 1)), for 0 ≤ t ≤ 7
_LGAMMA = (
    (0.5772156649015329, 1.787065796264886, 2.1793595405911104, 1.337781115242568,
     0.4396953555467561, 0.07649870026873096, 0.006575139686915942, 0.00024039596996445434,
     2.65943072742288e-06, 1.715142161583302e-09),
    (1.0, 3.520897453699828, 5.002342052112525, 3.6944437073865006, 1.5269986245351674,
     0.3556911909212815, 0.04495710683184669, 0.0028250511246901036, 7.431446266423527e-05,
     5.489502482900006e-07),
)
# x times what Stirling's formula lacks of lgamma(x), in 1 / x², for x ≥ 8
_STIRLING = (
    (0.0833333333333333, -0.002777777777608117, 0.0007936506659031069, -0.0005952027655788913,
     0.0008372958815244803, -0.001652918005852875),
)
# fmt: on


def _fitted(x: Array, fit: Sequence[Sequence[float]]) -> Array:
    top, *bottom = (polynomial(x, coefficients) for coefficients in fit)
    return top / bottom[0] if bottom else top


def ndtri_inside(p: Array) -> Array:
    """The normal quantile, for 2**-53 ≤ p < 1."""
    t = (2.0 * np.where(p < 0.5, p, 1.0 - p)).op("log_positive")
    t = np.copysign(t, p - 0.5).op("apart")
    return t * _fitted(abs(t), _NDTRI_INSIDE[p.dtype])


def ndtri(p: Array) -> Array:
    t = -np.log(2.0 * np.where(p < 0.5, p, 1.0 - p))
    return np.copysign(np.where(t == math.inf, t, t * _fitted(t, _NDTRI[p.dtype])), p - 0.5)


def _tail(x: Array) -> Array:
    """erfc(|x|)"""
    x = np.minimum(abs(x), 27.5 if x.dtype == F64 else 10.5)
    square = x * x
    return exp(-square, (-x).op("fma", x, square)) * _fitted(x, _ERFC[x.dtype])


def erfc(x: Array) -> Array:
    return np.where(x < 0, 2.0 - _tail(x), _tail(x))


def erf(x: Array) -> Array:
    return np.where(abs(x) < 1, x * _fitted(x * x, _ERF[x.dtype]), np.copysign(1.0 - _tail(x), x))


def gamma(given: Array) -> Array:
    x = given.astype(F64)
    # For a large x, the rounding of lgamma would show in its exponential.
    large = np.clip(x, 8.0, 200.0)
    root, inverse = np.power(large, 0.5 * large - 0.25), 1.0 / large
    series = np.exp(inverse * _fitted(inverse * inverse, _STIRLING)) * math.sqrt(math.tau)
    size = np.where(x < 8.0, np.exp(x.op("lgamma")), root * np.exp(-large) * series * root)
    whole, negative = x == np.floor(x), np.signbit(x) & ((np.floor(x) % 2 == 1) | (x == 0))
    value = np.where(negative, -1, 1) * np.where(whole, np.rint(size), size)
    return np.where(whole & (x < 0), math.nan, value).astype(given.dtype)


def lgamma(x: Array) -> Array:
    """In float64 only."""
    logarithm, small = log_positive(x), x < 1.0
    t = np.where(small, x, x - 1.0)  # below 1, Γ(x) = Γ(1 + x) / x
    near = t * (t - 1.0) * _fitted(t, _LGAMMA) - np.where(small, logarithm, 0.0)
    inverse = 1.0 / x
    rest = inverse.op("muladd", _fitted(inverse * inverse, _STIRLING), math.log(math.tau) / 2 - 0.5)
    far = (x - 0.5).op("muladd", logarithm - 1.0, rest)
    return unless(~((x > 1e-300) & (x < 1e300)), np.where(x < 8.0, near, far), "lgamma", x)
