"""Loops and bins in kernels, against plain Python on the same draws."""

import signal
import threading
import time

import numpy as np
import pytest
from support import on_kernel

from mcxp._backends import choose, to_host
from mcxp._fusion import F64, I64, U64, Program, Traced, evaluator, freeze, kernel
from mcxp._fusion.graph import Node
from mcxp._fusion.halting import Halted, halt_when
from mcxp._random.philox import philox

JOB = kernel.JobLayout("count", "first_row")
JOBS = JOB.records(count=np.array([1, 77, 3001]), first_row=np.array([0, 5, 100]))


@pytest.fixture(params=["own", "cuda"])
def device(request, backend):
    """The backend and, beside NumPy, the CUDA kernels."""
    if request.param == "own":
        return backend
    if backend != "numpy":
        pytest.skip("the CUDA kernels are checked in NumPy's run")
    request.getfixturevalue("cupy")
    return "cupy"


def load(device, outputs, pack=2, points=1):
    return choose(device)[0].load(Program.of(outputs, 4096, pack, points))


def words(step):
    """Two random words, one for each sample of the row."""
    zero = kernel.literal(0, U64)
    row = JOB.read("first_row") + kernel.row()
    return kernel.pack(philox(row, step.astype(U64), zero, zero)[:2]).astype(I64)


def plain_words(count, first_row, step):
    row = np.arange(first_row, first_row + (count + 1) // 2, dtype=U64)
    pair = philox(row, row * 0 + step, row * 0, row * 0)[:2]
    return np.column_stack(pair).ravel()[:count].astype(I64)


def test_a_game_ends_for_each_sample_and_point(device):
    goal = kernel.point() + 5
    (money,), steps = kernel.repeat(
        [2], lambda k, m: [m + 2 * (words(k) & 1) - 1], 25, lambda m: (m == 0) | (m == goal)
    )
    found = load(device, [kernel.total(kernel.live(x)) for x in (money, steps)], points=3)
    for (count, first_row), sums in zip(JOBS, found.sums(JOBS), strict=True):
        money, steps = np.full((3, count), 2), np.zeros((3, count))
        for k in range(25):
            going = (money != 0) & (money != np.arange(5, 8)[:, None])
            money += going * (2 * (plain_words(count, first_row, k) & 1) - 1)
            steps += going
        assert sums.tolist() == np.column_stack([money.sum(1), steps.sum(1)]).ravel().tolist()


def collatz(x):
    return np.where(x % 2 == 0, x // 2, 3 * x + 1)


def nested(n, v):
    """Vectors that swap, an inner loop for each element, and a count for each sample."""
    n, v = Traced(n.node), Traced(v.node, (3,))

    def body(k, a, b, total):
        _, lengths = kernel.repeat([a + k], lambda j, x: [collatz(x)], 9, lambda x: x == 1)
        return b, a[::-1] + lengths, total + lengths.sum() * n

    (a, b, total), passes = kernel.repeat([v, np.array([4, 5, 6]), 0.5], body, n)
    return [Traced(x.node, (1, *x.dims)) for x in (a, b, total, passes)]


def plain_nested(n, a):
    b, total = np.array([4, 5, 6]), 0.5
    for k in range(n):
        x, lengths = a + k, 0
        for _ in range(9):
            x, lengths = np.where(x == 1, x, collatz(x)), lengths + (x != 1)
        a, b, total = b, a[::-1] + lengths, total + lengths.sum() * n
    return a, b, total, max(n, 0)


def test_loops_nest_and_carry_vectors(device):
    rng = np.random.default_rng(1)
    n, v = rng.integers(-1, 6, 70), rng.integers(1, 30, (70, 3))
    expected = zip(*map(plain_nested, n, v), strict=True)
    for found, wanted in zip(on_kernel(device, nested, n, v), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_loop_is_evaluated_on_given_arrays():
    x = Traced(Node("input", F64, attr="x"))
    (y,), passes = kernel.repeat([1.0], lambda k, y: [y * x + k], 3)
    y, passes = evaluator(*freeze([y.node, passes.node]))({"x": np.array([0.0, 2.0])})
    assert (y.ravel().tolist(), passes.item()) == ([2, 12], 3)


def test_cost_counts_passes():
    def cost(most):
        (x,), _ = kernel.repeat([0], lambda k, x: [x + words(k)], most)
        return Program.of([kernel.store(x)], 1, 2).cost

    assert 900 < cost(2**20) / cost(2**10) <= 1024


def endless(device):
    (x,), _ = kernel.repeat([1], lambda k, x: [x + words(k)], 10**15, lambda x: x == 0)
    return load(device, [kernel.total(kernel.live(x & 1))])


def test_an_endless_launch_stops_on_request(backend):
    loaded, deadline = endless(backend), time.monotonic() + 0.2
    with pytest.raises(Halted), halt_when(lambda: time.monotonic() > deadline):
        loaded.sums(JOBS)
    assert time.monotonic() < deadline + 5


def test_an_endless_launch_stops_on_ctrl_c():
    loaded = endless("numpy")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        loaded.sums(JOBS)


@pytest.mark.parametrize(("points", "spread"), [(1, 12), (3, 2000)])
def test_bins_beside_sums(device, points, spread):
    word = words(kernel.literal(0, I64))
    index = word % spread - 2 + (kernel.point() if points > 1 else 0)
    outputs = [
        kernel.count(index, 7),
        kernel.total(kernel.live(word & 1)),
        kernel.count(index + np.arange(2), 5, word >> 20)
        if points > 1
        else kernel.count(-index, 5),
        kernel.total(kernel.live(word.astype(F64))),
    ]

    def bins(index, size, weight):
        inside = (index >= 0) & (index < size)
        return np.bincount(index[inside], weight[inside], size)

    found = to_host(load(device, outputs, points=points).sums(JOBS)).reshape(3, points, -1)
    for (count, first_row), sums in zip(JOBS, found, strict=True):
        word = plain_words(count, first_row, 0)
        for point in range(points):
            index, ones = word % spread - 2 + point, np.ones(count)
            second = bins(index, 5, word >> 20) + bins(index + 1, 5, word >> 20)
            second = second if points > 1 else bins(-index, 5, ones)
            expected = [*bins(index, 7, ones), (word & 1).sum(), *second, word.sum()]
            assert sums[point].tolist() == expected
