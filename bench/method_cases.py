"""Rare events and integrals with known values: closed forms, or quadratures in one dimension."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import mcxp


class Case(NamedTuple):
    """`run` takes the options of `simulate`. An event's `margin` is negative where it fails."""

    run: Callable
    truth: float
    tolerance: dict
    size: int = 1
    margin: Callable | None = None


def normals(size):
    return {"z": mcxp.Normal(shape=size)}


def mean(model, inputs, truth, **tolerance):
    return Case(lambda **options: mcxp.simulate(model, inputs, **options), truth, tolerance)


def event(margin, size, truth, inputs=None):
    case = mean(lambda z: margin(z) < 0, inputs or normals(size), truth, rtol=0.01)
    return case._replace(size=size, margin=margin)


def integral(f, a, b, truth, **tolerance):
    return Case(lambda **options: mcxp.integrate(f, a, b, **options), truth, tolerance, np.size(a))


def four_branches(z):
    along, across = abs(z[:, 0] + z[:, 1]) / 2**0.5, z[:, 0] - z[:, 1]
    return np.minimum(6 + 0.1 * across**2 - along, 6.2 - abs(across) / 2**0.5)


def peak(x):
    return (100 / np.pi) ** (x.shape[1] / 2) * np.exp(-100 * ((x - 0.5) ** 2).sum(axis=1))


Z, U = {"z": mcxp.Normal()}, {"u": mcxp.Uniform()}

RARE = {
    "Sum of 100 normals > 60": event(lambda z: 60 - z.sum(axis=1), 100, 9.865876e-10),
    "Sum of 2 normals > 7": event(lambda z: 7 - z.sum(axis=1), 2, math.erfc(3.5) / 2),
    "Four branches": event(four_branches, 2, 1.619858e-9),
    "abs(x·y) > 12.5": event(lambda z: 12.5 - abs(z[:, 0] * z[:, 1]), 2, 8.035086e-7),
    "10 squares > 60": event(lambda z: 60 - (z * z).sum(axis=1), 10, 3.624301e-9),
    "Largest of 20 normals > 5.5": event(lambda z: 5.5 - z.max(axis=1), 20, 3.797912e-7),
    "Sum of 20 exponentials > 55": event(
        lambda z: 55 - z.sum(axis=1), 20, 1.878467e-8, {"z": mcxp.Exponential(shape=20)}
    ),
    "Two modes, one steep": event(
        lambda z: np.minimum(0.2 * (5.5 - z[:, 0]), 3 * (5 - z[:, 1])), 2, 3.056411e-7
    ),
    "Payoff max(z − 6, 0)": mean(lambda z: np.maximum(z - 6, 0), Z, 1.563570e-10, rtol=0.01),
}

INTEGRALS = {
    **{f"Peak, d = {d}": integral(peak, [0] * d, [1] * d, 1.0, atol=1e-4) for d in (4, 6, 8)},
    "exp(mean of x), d = 5": integral(
        lambda x: np.exp(x.mean(axis=1)), [0] * 5, [1] * 5, (5 * math.expm1(0.2)) ** 5, atol=1e-5
    ),
    "exp(−‖x‖²), d = 4": integral(
        lambda x: np.exp(-(x * x).sum(axis=1)),
        [0] * 4,
        [1] * 4,
        (math.pi**0.5 * math.erf(1) / 2) ** 4,
        atol=1e-5,
    ),
    "x³/(eˣ − 1), 0 to ∞": integral(
        lambda x: x**3 / (np.exp(x) - 1), 0, np.inf, math.pi**4 / 15, rtol=1e-5
    ),
    "eˣ/(1 + eˣ)², the line": integral(
        lambda x: np.exp(x) / (1 + np.exp(x)) ** 2, -np.inf, np.inf, 1.0, rtol=1e-5
    ),
}

#: Outputs on which the usual intervals fail, those of bench/intervals.py among them.
AWKWARD = {
    "Normal": mean(lambda z: z, Z, 0.0, atol=0.005),
    "Lognormal, σ = 2": mean(lambda z: np.exp(2 * z), Z, math.e**2, rtol=0.05),
    "Pareto(2.5)": mean(lambda u: u**-0.4, U, 5 / 3, rtol=0.01),
    "Spike of 1,000, once in 5,000": mean(
        lambda u, v: u + 1000 * (v < 1 / 5000), U | {"v": mcxp.Uniform()}, 0.7, atol=0.05
    ),
    "Payoff max(z − 3, 0)": mean(lambda z: np.maximum(z - 3, 0), Z, 3.8215431704772e-4, rtol=0.2),
    "Probability 0.250001": mean(lambda u: u < 0.250001, U, 0.250001, atol=1e-5),
    "Probability 10⁻³": mean(lambda u: u < 1e-3, U, 1e-3, rtol=0.2),
    "Probability 10⁻⁴": mean(lambda u: u < 1e-4, U, 1e-4, rtol=0.02),
    "Probability 10⁻⁶": mean(lambda u: u < 1e-6, U, 1e-6, rtol=0.2),
    "π": Case(mcxp.pi, math.pi, {"atol": 2e-4}),
    "European call": mean(
        lambda z: np.maximum(100 * np.exp(0.03 + 0.2 * z) - 100, 0),
        Z,
        10.450583572185565 * math.exp(0.05),
        rtol=1e-5,
    ),
}
