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

KERNELS = Path(__file__).with_name("gpu_kernels.cu")
PI, CALL, BOOTSTRAP = "π", "European call", "Bootstrap of a mean"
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

    def data(self):
        x = np.random.default_rng(0).normal(size=self.rows)
        return x / x.std()


REAL, REHEARSAL = Sizes(2**26, 10**6, 9999, 0.3), Sizes(2**18, 10**4, 199, 0.01)


def call(z, xp=np):
    return xp.maximum(100 * xp.exp(0.03 + 0.2 * z) - 100, 0)


def check(work, size, estimate, sizes):
    """Within six standard errors of the truth. The bootstrap's estimate is its standard error."""
    normal = statistics.NormalDist().cdf
    truth, sd = {
        PI: (math.pi, 1.65),
        CALL: (100 * math.exp(0.05) * normal(0.35) - 100 * normal(0.15), 15.5),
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
        PI: lambda n: mcxp.pi(n, **options).value,
        CALL: lambda n: mcxp.simulate(lambda z: call(z), {"z": mcxp.Normal()}, n, **options).value,
        BOOTSTRAP: lambda count: (
            mcxp.bootstrap(data, n_resamples=count, method="percentile", **options).standard_error
        ),
    }


def eager(xp, uniform, normal, integers, sizes):
    data = xp.asarray(sizes.data())

    def hits():
        x, y = uniform((2, sizes.chunk), dtype=np.float32)
        return xp.count_nonzero(x * x + y * y < 1)

    def moments():
        y = call(normal(sizes.chunk), xp)
        return xp.stack([y.sum(), y @ y])

    def means():
        return data[integers(0, sizes.rows, (sizes.batch, sizes.rows), dtype=np.int32)].mean(axis=1)

    return in_chunks(xp, lambda k: hits(), lambda k: moments(), lambda k: means(), sizes)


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

    @jax.jit
    def moments(k):
        y = call(jax.random.normal(key(k), (sizes.chunk,), jnp.float64), jnp)
        return jnp.stack([y.sum(), (y * y).sum()])

    @jax.jit
    def means(data, k):
        shape = (sizes.batch, sizes.rows)
        return data[jax.random.randint(key(k), shape, 0, sizes.rows, jnp.int32)].mean(axis=1)

    return in_chunks(jnp, hits, moments, functools.partial(means, data), sizes)


def in_chunks(xp, hits, moments, means, sizes):
    """Contenders from functions of a chunk's number. Only the last step waits for the device."""
    return {
        PI: lambda n: 4 * float(sum(map(hits, range(n // sizes.chunk)))) / n,
        CALL: lambda n: float(sum(map(moments, range(n // sizes.chunk)))[0]) / n,
        BOOTSTRAP: lambda count: float(
            xp.concatenate([means(k) for k in range(count // sizes.batch)]).std(ddof=1)
        ),
    }


def hand_written(cupy, sizes):
    blocks, threads = 2**14, 256

    def total(name, dtype, n):
        out = cupy.zeros(2, dtype)
        rounds = np.uint32(n // (2 * blocks * threads))
        module().get_function(name)((blocks,), (threads,), (np.uint64(1), rounds, out))
        return float(out[0])

    @functools.cache
    def module():
        return cupy.RawModule(code=KERNELS.read_text(), options=include_options())

    return {
        PI: lambda n: 4 * total("pi", np.uint64, n) / n,
        CALL: lambda n: total("call", np.float64, n) / n,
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


def rate(work, run, size, sizes):
    """Samples or draws a second, at the first size that takes long enough."""

    def seconds():
        start = time.perf_counter()
        estimate = run(size)
        elapsed = time.perf_counter() - start
        check(work, size, estimate, sizes)
        return elapsed

    seconds()  # compiles
    while seconds() < sizes.seconds and not (work == BOOTSTRAP and size >= sizes.resamples):
        size *= 2
    median = statistics.median(seconds() for _ in range(REPEATS))
    return size * (sizes.rows if work == BOOTSTRAP else 1) / median


def main(group, rehearse=None):
    sizes = REHEARSAL if rehearse else REAL
    if group == "jax" and not rehearse and __import__("jax").default_backend() == "cpu":
        sys.exit("JAX has no GPU")
    for name, variant, make in contenders(group, sizes):
        for work, run in make().items():
            size = sizes.chunk
            if work == BOOTSTRAP:
                size = sizes.resamples if name in (ON_CUPY, ON_JAX) else sizes.batch
            result = {"work": work, "name": name, "variant": variant}
            try:
                result["rate"] = rate(work, run, size, sizes)
            except Exception as error:  # one peer's failure must not cost the others' figures
                result["error"] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
