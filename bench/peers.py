"""How people would do a Monte Carlo job without mcxp. Each keeps a mean and a variance."""

import numpy as np
from harness import THREADS, on_threads


def classic(model, draw):
    """One NumPy expression over all samples."""

    def run(n):
        y = model(**draw(np.random.default_rng(1), n))
        y.std(axis=0)
        return y.mean(axis=0)

    return run


def chunked(model, draw, threads=THREADS, chunk=2**15):
    """NumPy on chunks that fit the cache."""

    def work(generator, n):
        total = squares = 0.0
        for start in range(0, n, chunk):
            y = model(**draw(generator, min(chunk, n - start)))
            total += np.count_nonzero(y, axis=0) if y.dtype == bool else y.sum(axis=0, dtype=float)
            if y.dtype != bool:
                squares += np.einsum("i...,i...->...", y, y)
        return total

    return lambda n: on_threads(work, n, threads)


def numba_loop(one_sample):
    """A compiled loop over `one_sample(generator)`, with a Generator(SFC64) on every core."""
    import numba

    one = numba.njit(one_sample, inline="always", fastmath=True)

    @numba.njit(nogil=True, fastmath=True)
    def loop(generator, n):
        total = squares = 0.0
        for _ in range(n):
            y = one(generator)
            total += y
            squares += y * y
        return total, squares

    return lambda n: on_threads(lambda generator, count: loop(generator, count)[0], n)


def jax_jit(sample, chunk=2**18):
    """`sample(jax, key, count)` under jit, in float64."""
    import jax

    @jax.jit
    def step(key, k):
        y = sample(jax, jax.random.fold_in(key, k), chunk)
        return (y.sum(axis=0), 0) if y.dtype == bool else (y.sum(axis=0), (y * y).sum(axis=0))

    def run(n):
        steps = max(n // chunk, 1)
        with jax.enable_x64(True):
            key = jax.random.key(1)
            sums = [step(key, k)[0] for k in range(steps)]
            return np.sum(jax.device_get(sums), axis=0) / (steps * chunk)

    return run
