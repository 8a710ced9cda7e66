"""Models written as long Python loops."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import THREADS, Race, row

import mcxp

RATE, PULL, LEVEL, WOBBLE, RHO = 0.03, 2.0, 0.04, 0.3, -0.7
REST = math.sqrt(1 - RHO**2)


def heston(steps):
    """A call under Heston's model, by Euler's scheme with full truncation, and its inputs."""
    dt = 1 / steps

    def payoff(z):
        s, v = np.full(len(z), 100.0), np.full(len(z), LEVEL)
        for t in range(steps):
            a, b, positive = z[:, t, 0], z[:, t, 1], np.maximum(v, 0)
            root = np.sqrt(positive * dt)
            s = s * np.exp((RATE - 0.5 * positive) * dt + root * a)
            v = v + PULL * dt * (LEVEL - positive) + WOBBLE * root * (RHO * a + REST * b)
        return np.maximum(s - 100, 0)

    return payoff, {"z": mcxp.Normal(shape=(steps, 2))}


def numba_heston(steps):
    import numba

    dt = 1 / steps

    @numba.njit(nogil=True, fastmath=True)
    def total(g, n):
        paid = 0.0
        for _ in range(n):
            s, v = 100.0, LEVEL
            for _ in range(steps):
                a, b, positive = g.standard_normal(), g.standard_normal(), max(v, 0.0)
                root = math.sqrt(positive * dt)
                s = s * math.exp((RATE - 0.5 * positive) * dt + root * a)
                v = v + PULL * dt * (LEVEL - positive) + WOBBLE * root * (RHO * a + REST * b)
            paid += max(s - 100, 0.0)
        return paid

    def run(n):
        # Paths are long, so even a few of them are worth sharing between threads.
        share = max(n // THREADS, 1)
        generators = [np.random.Generator(np.random.SFC64(seed)) for seed in range(THREADS)]
        with ThreadPoolExecutor(THREADS) as pool:
            return sum(pool.map(total, generators, [share] * THREADS)) / (share * THREADS)

    return run


def heston_race(steps, n):
    model, inputs = heston(steps)
    return Race(
        n,
        lambda n: mcxp.simulate(model, inputs, n, rng=1),
        {"Numba": numba_heston(steps)},
        parts={"Numba": 5e7 / (n * steps)},
    )


# Tracing takes a time for each step, so both rows have the same n and their steps compare.
@row("Loops", "Heston as a Python loop, 252 steps", target=3, against="Numba")
def heston_252():
    return heston_race(252, 10**6)


@row("Loops", "Heston as a Python loop, 5,000 steps", target=3, against="Numba")
def heston_5000():
    return heston_race(5000, 10**6)
