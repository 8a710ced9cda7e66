"""How people would do a Monte Carlo job without mcxp. Each keeps a mean and a variance."""

import numpy as np
from harness import THREADS, in_turns, on_threads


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
    """A compiled loop over `one_sample(generator)`, with a Generator(SFC64) on every core.

    Running sums of floats leave their registers at each call of the generator, which can triple
    the time. So Booleans are counted in integers, and a loop that sums a buffer is tried too.
    """
    import numba

    one = numba.njit(one_sample, inline="always", fastmath=True)

    @numba.njit(nogil=True, fastmath=True)
    def direct(generator, n):
        total = squares = 0 * one(generator)
        for _ in range(n):
            y = one(generator)
            total += y
            squares += y * y
        return total, squares

    @numba.njit(nogil=True, fastmath=True)
    def buffered(generator, n):
        y = np.full(256, 0 * one(generator))
        total = squares = y[0]
        for start in range(0, n, 256):
            count = min(256, n - start)
            for k in range(count):
                y[k] = one(generator)
            for k in range(count):
                total += y[k]
                squares += y[k] * y[k]
        return total, squares

    runs = [lambda n, f=f: on_threads(lambda *args: f(*args)[0], n) for f in (direct, buffered)]
    return runs[np.argmin([taken for taken, _ in in_turns([(run, 50_000) for run in runs])])]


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
