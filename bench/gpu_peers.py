"""Time one group of contenders, for gpu.py. Prints a line of JSON for each result.

A contender is a function of a size that does the work and returns its estimate on the host, so
the device has finished. Every estimate is checked against the exact answer.
"""

import functools
import json
import math
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gpu_works import STEPS, STRIKES, WORKS, asian, call, data

KERNELS = Path(__file__).with_name("gpu_kernels.cu")
PI, CALL, BOOTSTRAP = "π", "European call", "Bootstrap of a mean"
PATH, SWEEP = "Asian call, 252 steps", "Call at 100 strikes"
#: The works that have peers, by their names in `WORKS`.
RACED = {"pi": PI, "call": CALL, "path": PATH, "sweep": SWEEP, "bootstrap": BOOTSTRAP}
EAGER, HAND_WRITTEN, JIT, SCIPY = "Eager CuPy", "Hand-written", "jax.jit", "SciPy on CuPy"
ON_CUPY, ON_JAX = "mcxp on CuPy", "mcxp on JAX"
REPEATS = 3


class Sizes(NamedTuple):
    chunk: int  # samples that a peer holds in arrays at once
    rows: int  # of the bootstrap's data
    resamples: int
    seconds: float  # the least that a timed run takes

    @property
    def batch(self):
        return self.chunk // self.rows

    def held(self, work):
        """The samples or resamples of a work that fit in a chunk."""
        return {PATH: self.chunk // 256, SWEEP: self.chunk // 128, BOOTSTRAP: self.batch}.get(
            work, self.chunk
        )

    def data(self):
        return data(self.rows)


REAL, REHEARSAL = Sizes(2**26, 10**6, 9999, 0.2), Sizes(2**18, 10**4, 199, 0.01)


def black_scholes(strike):
    normal, d = statistics.NormalDist().cdf, (math.log(100 / strike) + 0.03) / 0.2
    return 100 * math.exp(0.05) * normal(d + 0.2) - strike * normal(d)


def check(work, size, estimate, sizes):
    """Within six standard errors of the truth.

    The bootstrap's estimate is its standard error, and the sweep's is that at its first strike.
    """
    truth, sd = {
        PI: (math.pi, 1.65),
        CALL: (black_scholes(100), 15.5),
        PATH: (6.0780, 8.5),  # to 0.0002, with the geometric mean's option as a control variate
        SWEEP: (black_scholes(STRIKES[0]), 20.5),
        BOOTSTRAP: (sizes.rows**-0.5, (2 * sizes.rows) ** -0.5),
    }[work]
    if not abs(estimate - truth) <= 6 * sd / math.sqrt(size):
        raise ValueError(f"it estimated {estimate} where the truth is {truth}")


def include_options():
    """Where cuRAND's headers and those they include are."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = dict.fromkeys(map(find_nvidia_header_directory, ("curand", "cudart", "cccl")))
    return tuple(f"-I{folder}" for folder in folders if folder)


def ours(backend, sizes):
    import mcxp

    options, data = {"rng": 1, "backend": backend}, sizes.data()
    return {
        **{
            RACED[name]: lambda n, run=WORKS[name].run: np.ravel(run(n, **options).value)[0]
            for name in ("pi", "call", "path", "sweep")
        },
        BOOTSTRAP: lambda count: (
            mcxp.bootstrap(data, n_resamples=count, method="percentile", **options).standard_error
        ),
    }


def payoffs(work, normal, xp, strikes, sizes):
    """A chunk's, with samples on the last axis."""
    if work == PATH:
        return asian(normal((sizes.held(work), STEPS)), xp)
    return call(normal((sizes.held(work),)), strikes[:, None] if work == SWEEP else 100, xp)


def eager(xp, uniform, normal, integers, sizes):
    data, strikes = xp.asarray(sizes.data()), xp.asarray(STRIKES)

    def hits():
        x, y = uniform((2, sizes.chunk), dtype=np.float32)
        return xp.count_nonzero(x * x + y * y < 1)

    def moments(work, k):
        y = payoffs(work, normal, xp, strikes, sizes)
        return xp.stack([y.sum(axis=-1), y @ y if y.ndim == 1 else (y * y).sum(axis=-1)])

    def means():
        return data[integers(0, sizes.rows, (sizes.batch, sizes.rows), dtype=np.int32)].mean(axis=1)

    return in_chunks(xp, lambda k: hits(), moments, lambda k: means(), sizes)


def jitted(generator, sizes):
    import jax
    import jax.numpy as jnp

    data = jnp.asarray(sizes.data())

    def key(k):
        return jax.random.fold_in(jax.random.key(1, impl=generator), k)

    @jax.jit
    def hits(k):
        x, y = jax.random.uniform(key(k), (2, sizes.chunk), jnp.float32)
        return jnp.sum(x * x + y * y < 1, dtype=jnp.int32).astype(jnp.int64)

    @functools.partial(jax.jit, static_argnums=0)
    def moments(work, k):
        normal = functools.partial(jax.random.normal, key(k), dtype=jnp.float64)
        y = payoffs(work, normal, jnp, STRIKES, sizes)
        return jnp.stack([y.sum(axis=-1), (y * y).sum(axis=-1)])

    @jax.jit
    def means(data, k):
        shape = (sizes.batch, sizes.rows)
        return data[jax.random.randint(key(k), shape, 0, sizes.rows, jnp.int32)].mean(axis=1)

    return in_chunks(jnp, hits, moments, functools.partial(means, data), sizes)


def in_chunks(xp, hits, moments, means, sizes):
    """Contenders from functions of a chunk's number. Only the last step waits for the device."""

    def mean(work, n):
        return float(sum(moments(work, k) for k in range(n // sizes.held(work))).ravel()[0]) / n

    return {
        PI: lambda n: 4 * float(sum(map(hits, range(n // sizes.chunk)))) / n,
        **{work: functools.partial(mean, work) for work in (CALL, PATH, SWEEP)},
        BOOTSTRAP: lambda count: float(
            xp.concatenate([means(k) for k in range(count // sizes.batch)]).std(ddof=1)
        ),
    }


def hand_written(cupy, sizes):
    threads, strikes = 256, cupy.asarray(STRIKES)

    def total(name, dtype, n, each=2, tiles=1, *tables):
        """A thread takes `each` samples in a round."""
        blocks = min(2**14 if tiles == 1 else 2**11, n // (each * threads))
        out, rounds = cupy.zeros(4 * len(STRIKES), dtype), np.uint32(n // (each * blocks * threads))
        arguments = (np.uint64(1), rounds, out, *tables)
        module().get_function(name)((blocks, tiles), (threads,), arguments)
        return float(out[0])

    @functools.cache
    def module():
        return cupy.RawModule(code=KERNELS.read_text(), options=include_options())

    return {
        PI: lambda n: 4 * total("pi", np.uint64, n) / n,
        CALL: lambda n: total("call", np.float64, n) / n,
        PATH: lambda n: total("path", np.float64, n, 1) / n,
        SWEEP: lambda n: total("sweep", np.float64, n, 2, 10, strikes) / n,
    }


def scipy_bootstrap(xp, sizes):
    import scipy.stats

    data = xp.asarray(sizes.data())
    options = {"batch": sizes.batch, "vectorized": True, "method": "percentile", "rng": 1}
    return {
        BOOTSTRAP: lambda count: float(
            scipy.stats.bootstrap((data,), xp.mean, n_resamples=count, **options).standard_error
        )
    }


def unraced(backend):
    """The works that have no peer. The tests check their values."""
    return {
        name: functools.partial(work.run, rng=1, backend=backend)
        for name, work in WORKS.items()
        if name not in RACED
    }


def contenders(group, sizes):
    """Each one's name, variant and the function that makes it. In a rehearsal, CuPy is NumPy."""
    if group == "jax":
        import jax

        yield ON_JAX, "", lambda: ours("jax", sizes)
        jax.config.update("jax_enable_x64", True)
        for generator in ("threefry2x32", "rbg", "unsafe_rbg", "philox4x32"):
            yield JIT, generator, functools.partial(jitted, generator, sizes)
        return
    xp = __import__("cupy") if sizes is REAL else np
    if group == "kinds":
        yield ON_CUPY, "", lambda: unraced(xp.__name__)
        return
    if group == "scipy":
        yield SCIPY, "", lambda: scipy_bootstrap(xp, sizes)
        return
    yield ON_CUPY, "", lambda: ours(xp.__name__, sizes)
    new = xp.random.default_rng(1)
    yield (
        EAGER,
        "Generator",
        lambda: eager(xp, new.random, new.standard_normal, new.integers, sizes),
    )
    if sizes is REAL:
        yield HAND_WRITTEN, "", lambda: hand_written(xp, sizes)
        old = xp.random.RandomState(1)
        methods = old.random_sample, old.standard_normal, old.randint
        yield EAGER, "RandomState", lambda: eager(xp, *methods, sizes)


def rate(work, run, size, sizes, ours):
    """Samples or draws a second, at the first size that takes long enough."""

    def seconds():
        start = time.perf_counter()
        estimate = run(size)
        elapsed = time.perf_counter() - start
        if work not in WORKS:
            check(work, size, estimate, sizes)
        return elapsed

    seconds()  # compiles
    # At the first size, nearly all of mcxp's time is tracing, which must not decide its rate.
    enough = min(max(8 * seconds() * ours, sizes.seconds), 5 * sizes.seconds)
    while seconds() < enough and not (work == BOOTSTRAP and size >= sizes.resamples):
        size *= 2
    median = statistics.median(seconds() for _ in range(REPEATS))
    return size * (sizes.rows if work == BOOTSTRAP else 1) / median


def main(group, rehearse=None):
    sizes = REHEARSAL if rehearse else REAL
    if group == "jax" and not rehearse and __import__("jax").default_backend() == "cpu":
        sys.exit("JAX has no GPU")
    for name, variant, make in contenders(group, sizes):
        for work, run in make().items():
            size = sizes.held(work)
            if work == BOOTSTRAP and name in (ON_CUPY, ON_JAX):
                size = sizes.resamples
            if work in WORKS:
                size = WORKS[work].sizes[0] if sizes is REAL else WORKS[work].checked_at
            result = {"work": work, "name": name, "variant": variant}
            try:
                result["rate"] = rate(work, run, size, sizes, name in (ON_CUPY, ON_JAX))
            except Exception as error:  # one peer's failure must not cost the others' figures
                result["error"] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
