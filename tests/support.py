"""Helpers that several test modules use."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import mcxp
from mcxp._backends import choose, to_host
from mcxp._fusion import I64, Batch, Program, Traced, kernel

Z = {"z": mcxp.Normal(0, 1)}
U = {"u": mcxp.Uniform(0, 1)}


def european_call(z):
    return np.maximum(100 * np.exp(0.03 + 0.2 * z) - 100, 0)


def untraceable(function):
    """The same function, made to need real arrays. It gets them as they come."""

    def call(*args, **named):
        for x in (*args, *named.values()):
            if x.__class__.__module__.startswith("mcxp"):  # under tracing, isinstance is answered
                np.asarray(x)
        return function(*args, **named)

    return call


def on_kernel(backend, function, *arrays):
    """`function` of arrays with one row for each sample, traced and run as a kernel."""
    rows, batch, inputs = len(arrays[0]), Batch(len(arrays[0])), []
    for x in arrays:
        sample = np.minimum(kernel.row(I64), rows - 1)
        value = kernel.lookup(kernel.table(x), sample * x[0].size + kernel.elements(x.shape[1:]))
        inputs.append(Traced(value.node, (1, *x.shape[1:]), batch))
    results = function(*inputs)
    outputs = list(results) if isinstance(results, tuple | list) else [results]
    loaded = choose(backend)[0].load(Program.of([kernel.store(y) for y in outputs], rows))
    stored = loaded.stores(np.array([[rows]]))
    found = [
        to_host(x)[:, 0, :rows].T.reshape(rows, *y.dims[1:])
        for x, y in zip(stored, outputs, strict=True)
    ]
    return found if isinstance(results, tuple | list) else found[0]


def sampled(inputs, n, **options):
    return {name: to_host(x) for name, x in mcxp.sample(inputs, n, **options).items()}


def assert_near(result, truth, errors=4.5):
    """The estimate is within some standard errors of the truth."""
    assert np.all(np.abs(result.value - truth) <= errors * result.standard_error), (result, truth)


def assert_same_bits(a, b):
    assert a.n == b.n
    for x, y in zip(
        (a.value, a.sd, *a.confidence_interval),
        (b.value, b.sd, *b.confidence_interval),
        strict=True,
    ):
        np.testing.assert_array_equal(x, y)


def python(code, *args):
    """The command that runs `code` in a new interpreter, with mcxp and these helpers at hand."""
    paths = [str(Path(mcxp.__file__).parents[1]), str(Path(__file__).parent)]
    prelude = f"import sys; sys.path[:0] = {paths!r}\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, args)]


def output_of(code, *args, **options):
    done = subprocess.run(
        python(code, *args), capture_output=True, text=True, timeout=200, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
