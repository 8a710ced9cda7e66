"""The runs whose checkpoints lie in tests/data. Every release must resume them.

To store them for a new format, run this file with the release that first writes it, and give it
the version: ``python tests/stored_runs.py 2``.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import mcxp

Z = {"z": mcxp.Normal()}


def asian(z):
    path = 100 * np.exp(np.cumsum(0.05 * z, axis=1))
    return np.maximum(np.mean(path, axis=1) - 100, 0)


def called(z):
    return np.minimum(np.from_dlpack(z), 1.5)


def _simulate(model, inputs):
    return lambda n, **run: mcxp.simulate(model, inputs, n, **run)


#: Each run as a function of n and its options, and the n at which it was stored.
RUNS = {
    "pi": (mcxp.pi, 10**7),
    "rare": (_simulate(lambda z: z > 4.5, Z), 10**7),
    "unseen": (_simulate(lambda z: z > 7, Z), 10**6),
    "path": (_simulate(asian, {"z": mcxp.Normal(shape=16)}), 10**6),
    "called": (_simulate(called, Z), 10**6),
    "scipy": (_simulate(lambda x: x**2, {"x": stats.gamma(2.5)}), 10**6),
    "integral": (
        lambda n, **run: mcxp.integrate(lambda x: np.exp(-x * x), 0, np.inf, n, **run),
        10**6,
    ),
}


def path_of(name, version):
    return Path(__file__).parent / "data" / f"version-{version}-{name}.ckpt"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (run, n) in RUNS.items():
        run(n, rng=2027, checkpoint=path_of(name, sys.argv[1]))
