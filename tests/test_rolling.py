"""A graph with its repeats rolled into loops computes what the unrolled graph does."""

from dataclasses import replace

import numpy as np
import pytest
from test_loops import device  # noqa: F401

from mcxp._backends import choose, to_host
from mcxp._backends.namespace import ReplayKernel
from mcxp._fusion import F64, I64, Program, kernel, repeats, roll, tnp
from mcxp._fusion.repeats import weights

JOB = kernel.JobLayout("count")
JOBS = JOB.records(count=37)


def draws(*shape):
    """Values in [0, 1) that differ for each sample of a row, and for each element."""
    index = kernel.elements(shape) * 37 + kernel.row(I64) * 101
    return kernel.pack([((index + 53 * p) & 63).astype(F64) / 64 for p in range(2)])


def heston():
    z, s, v = draws(150, 2) - 0.5, 100.0, 0.04
    for t in range(150):
        root = np.sqrt(abs(v) / 150)
        s = s * (1 + t / 1e4 + root * z[t, 0])
        v = v + 0.01 * (0.04 - v) + 0.3 * root * (z[t, 1] - 0.7 * z[t, 0])
    return [s]


def stored_path():
    z, path = draws(300), [draws(), draws() * 2]
    for t in range(300):
        path.append(0.5 * path[-1] + 0.25 * path[-2] + z[t])
    return [tnp.stack(path).max(), tnp.stack(path[::30]), path[-2]]


def nested_loops():
    z, x, yearly = draws(12, 40), draws(), []
    for year in range(12):
        for week in range(40):
            x = np.sqrt(x * (week + 1) / 40 + z[year, week])
        x = np.minimum(x, 1 + year / 10)
        yearly.append(x)
    return [sum(y * y for y in reversed(yearly))]


def like_inputs():
    values = []
    for k in range(120):
        table = kernel.table(np.arange(64.0 + k) * k)
        u = draws() * (k + 1) / 120
        values.append(kernel.lookup(table, (u * 63).astype(I64)) + np.sqrt(u) * (1 - u))
    total = 0.0
    for value in values:
        total = np.sqrt(abs(total - value)) * 3 + 1
    return [total, values[7]]


def mixed_inputs():
    def searched(u):
        return kernel.repeat([u], lambda j, y: [y * 3 + 0.1], 9, lambda y: y > 2)[1] + u

    kinds = [lambda u: np.sqrt(u) * 2 + 1, lambda u: np.maximum(u * u, 0.3) / 7, searched]
    u, order = draws(), np.random.default_rng(0).integers(3, size=80)
    twice = [lambda x, f=f: f(f(x) / 9) for f in kinds]
    inputs = [twice[kind](u * (k + 1) / 80) for k, kind in enumerate(order)]
    return [sum(inputs)]


def vectors_and_matrices():
    z, x = draws(200, 3), draws(3)
    for t in range(200):
        x = x @ (np.eye(3)[[1, 2, 0]] / 2 ** (t % 3)) + z[t] * np.array([1, 2, t])
        x = x - x.max() / 4
    return [x]


def inner_loops_and_points():
    x = draws()
    for k in range(60):
        (y,), passes = kernel.repeat([x + k], lambda j, y: [y / 2], 9, lambda y: y < 1)
        x = y + passes * (kernel.point() + 1)
    return [x]


def inside_a_loop():
    def body(k, x):
        for t in range(300):
            x = np.sqrt(x * t + k + 1)
        return [x]

    return kernel.repeat([draws()], body, 3)[0]


MODELS = [
    heston, stored_path, nested_loops, like_inputs, vectors_and_matrices, inner_loops_and_points,
    inside_a_loop, mixed_inputs,
]  # fmt: skip


def program_of(outputs):
    return Program.of([kernel.store(y) for y in outputs], 64, pack=2, points=2)


def stored(loaded):
    return [to_host(x)[:, 0, :37] for x in loaded.stores(JOBS)]


def unrolled(program):
    return stored(ReplayKernel(choose("numpy")[0], program, None))


@pytest.mark.parametrize("model", MODELS)
def test_a_rolled_graph_is_short_and_gives_the_same_values(device, model):  # noqa: F811
    program = program_of(model())
    short = roll.rolled(program)
    assert weights(short.code).sum() < weights(program.code).sum() / 3
    found = stored(choose(device)[0].load(short))
    for x, expected in zip(found, unrolled(program), strict=True):
        # XLA may fuse a product with a sum.
        np.testing.assert_allclose(x, expected, rtol=1e-11 if device == "jax" else 0)


def test_a_long_input_is_drawn_where_it_is_read():
    assert max(step.size for step in roll.rolled(program_of(heston())).code.steps) < 10


def test_new_numbers_reuse_the_loop():
    program = program_of(heston())
    other = replace(program, values=[x * 2 if x == 0.3 else x for x in program.values])
    assert roll.rolled(other).code is roll.rolled(program).code
    np.testing.assert_array_equal(stored(choose("numpy")[0].load(other)), unrolled(other))


def generated(rng):
    """Loops whose bodies read recent values, old ones, numbers and draws, with odd passes."""
    binary = [np.add, np.subtract, np.maximum, lambda a, b: np.sqrt(abs(a * b))]
    z, values = draws(80), [draws() + k for k in range(6)]
    for _ in range(rng.integers(1, 4)):
        older, body = list(values), rng.integers(0, [4, 6, 6, 6], (rng.integers(1, 9), 4))
        odd = rng.choice([3, 7, 25, 1000])
        for t in range(rng.integers(30, 80)):
            for op, back, kind, other in body:
                choices = (values[-1 - other], older[t % len(older)], older[other], z[t], t / 7, 2)
                values.append(binary[op](values[-1 - back], choices[kind]))
            if t % odd == 2:
                values.append(-values[-1] if rng.random() < 0.9 else values[len(values) // 2] + 1)
    return [values[-1], tnp.stack(values[:: rng.integers(2, 90)])]


def test_generated_graphs(monkeypatch):
    monkeypatch.setattr(roll, "_UNROLLED", 0)
    monkeypatch.setattr(repeats, "_LEAST_SAVING", -1000)  # roll even what does not pay
    rng, loops = np.random.default_rng(0), 0
    for _ in range(12):
        program = program_of(generated(rng))
        loaded = choose("numpy")[0].load(program)
        loops += len(loaded.program.code.loops)
        for x, expected in zip(stored(loaded), unrolled(program), strict=True):
            np.testing.assert_array_equal(x, expected)
    assert loops > 15
