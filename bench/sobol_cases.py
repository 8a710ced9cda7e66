"""Integrals with known values, and the peers' ways to reach a tolerance on them by Sobol points."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import integrate, special, stats

import mcxp

LEVEL = 0.95


@dataclass
class Case:
    """`function` takes uniforms or, if `normal`, standard normals, on the last axis."""

    function: Callable
    size: int
    truth: float
    normal: bool = False
    #: Whether the normals are a path's steps, which peers are then told.
    path: bool = False

    def ours(self, atol, seed, **options):
        law = mcxp.Normal if self.normal else mcxp.Uniform
        inputs = {"x": law(shape=self.size)}
        return mcxp.simulate(self.function, inputs, atol=atol, method="sobol", rng=seed, **options)

    def on_cube(self):
        """The function of uniforms, with a path built from its principal components."""
        if not self.normal:
            return lambda u: 1.0 * self.function(u)
        if not self.path:
            return lambda u: 1.0 * self.function(special.ndtri(u))
        times = np.arange(1.0, self.size + 1)
        spectrum, vectors = np.linalg.eigh(np.minimum.outer(times, times))
        steps = np.diff(vectors * np.sqrt(spectrum), axis=0, prepend=0).T[::-1].copy()
        return lambda u: self.function(special.ndtri(u) @ steps)


def qmc_quad(case, atol, seed, most=2**27, first=2**10):
    """SciPy has no stopping rule, so n is doubled until Student's interval is tight.

    Returns the value, the half-width and n, as the other peers do.
    """
    f, n, estimates = case.on_cube(), first, 8
    t = stats.t.ppf((1 + LEVEL) / 2, estimates - 1)
    ends = np.zeros(case.size), np.ones(case.size)
    while True:
        points = stats.qmc.Sobol(case.size, rng=np.random.default_rng([seed, n]), bits=52)
        with np.errstate(all="ignore"):  # it tries the function at the cube's corners
            value, error = integrate.qmc_quad(
                lambda u: f(u.T), *ends, n_estimates=estimates, n_points=n, qrng=points
            )
        if t * error <= atol or 2 * n * estimates > most:
            return value, t * error, n * estimates
        n *= 2


def _qmcpy(rule, case, atol, seed, most, replications=None, **options):
    import qmcpy

    net = qmcpy.DigitalNetB2(case.size, seed=seed, replications=replications)
    problem = qmcpy.CustomFun(qmcpy.Uniform(net), case.on_cube())
    value, data = getattr(qmcpy, rule)(problem, abs_tol=atol, n_limit=most, **options).integrate()
    return float(value), float(data.comb_bound_high - data.comb_bound_low) / 2, int(data.n_total)


def qmcpy_walsh(case, atol, seed, most=2**27):
    """One net, with a bound from its Walsh coefficients."""
    return _qmcpy("CubQMCNetG", case, atol, seed, most)


def qmcpy_student(case, atol, seed, most=2**27):
    return _qmcpy("CubQMCRepStudentT", case, atol, seed, most, 16, alpha=1 - LEVEL)


PEERS = {
    "qmc_quad": qmc_quad,
    "QMCPy CubQMCNetG": qmcpy_walsh,
    "QMCPy CubQMCRepStudentT": qmcpy_student,
}


def exp_of_mean(size):
    return Case(lambda x: np.exp(x.mean(axis=-1)), size, (size * math.expm1(1 / size)) ** size)


def gaussian(size):
    side = math.sqrt(math.pi) * math.erf(1) / 2
    return Case(lambda x: np.exp(-(x * x).sum(axis=-1)), size, side**size)


def _asian(x):
    prices = 100 * np.exp(np.cumsum(0.03 / 252 + 0.2 / 252**0.5 * x, axis=-1))
    return np.maximum(prices.mean(axis=-1) - 100, 0)


CALL = Case(
    lambda x: np.maximum(100 * np.exp(0.03 + 0.2 * x[..., 0]) - 100, 0),
    1,
    100 * math.exp(0.05) * stats.norm.cdf(0.35) - 100 * stats.norm.cdf(0.15),
    normal=True,
)
KEISTER = Case(
    lambda x: np.pi**4.5 * np.cos(np.sqrt(0.5 * (x * x).sum(axis=-1))),
    9,
    np.pi**4.5 * special.hyp1f1(4.5, 0.5, -0.25),
    normal=True,
)
#: It has no closed form. The value is that of a run of 2**23 points, with an error of 5·10⁻⁶.
ASIAN = Case(_asian, 252, 6.078267, normal=True, path=True)
