"""Whole models, generated at random, against NumPy on the same draws.

MCXP_MODEL_SEEDS=0:5000 runs more of them.
"""

import os
import random

import numpy as np
import pytest
from support import sampled

import mcxp
from mcxp._fusion import Untraceable, evaluator
from mcxp._model.model import Model
from mcxp._model.recording import record_first
from mcxp._random.samplers import Independent

INPUTS = {
    "z": mcxp.Normal(),
    "x": mcxp.Normal(shape=4),
    "m": mcxp.Normal(shape=(2, 2)),
    "k": mcxp.Choice([0, 1, 2, 3]),
}
SEEDS = range(*map(int, os.environ.get("MCXP_MODEL_SEEDS", "0:200").split(":")))
N = 1500

# A variable is a number (z), a vector (x), a matrix (m) or an integer (k) for each sample. In a
# statement, {z}, {x}, {m} and {k} are any earlier ones, and {r} is a condition, often a rare one.
# Nothing compares computed floats for equality, or lets rounding errors grow much.
NEW = {
    "z": [
        "{z}", "{z}[:]", "{z}.copy()", "+{z}", "{z}.real", "{z}.ravel()", "{z}.flatten()",
        "{z}.astype(float)", "{z}.astype(float, copy=False)", "np.asarray({z}, float)",
        "np.array({z})", "np.clip({z}, None, None)", "np.squeeze({z}[:, None])", "{x}[:, 2]",
        "{x}.T[1]", "{x}[:, [1]][:, 0]", "np.take({x}, 3, axis=1)", "{m}[:, 1, 0]",
        "np.zeros(len(z))", "np.ones(z.shape)", "np.full(z.size, 0.5)", "np.zeros_like({z})",
        "np.array([0.25] * len(z))", "np.where({r}, {z}, 2 * {z})", "np.sin({z}) + {k}",
        "np.max([{z}, {z}], axis=0)", "{x}.sum(axis=1, where={x} > 0.1)", "TABLE[{k} % 4]",
        "{x}[np.arange(len(z)), {k} % 4]", "np.select([{r}, {r}], [{z}, 1], {z})",
        "np.broadcast_arrays({z}, {z})[0]", "np.einsum('i->i', {z})", "np.linalg.det(np.tanh({m}))",
        "np.nan_to_num({z})", "np.polyval([2], {z})", "{z} ** 1", "np.sum({x}[:, :1], axis=1)",
    ],
    "x": [
        "{x}", "{x}[:, ::-1]", "np.flip({x}, 1)", "{x}[:, [0, 0, 3, 1]]", "{x}.T.T", "{x}.copy()",
        "{m}.reshape(-1, 4)", "{m}.mT.reshape(len(z), 4)", "np.roll({x}, 0, 1)", "np.sort({x})",
        "np.zeros((len(z), 4))", "np.ones((4, len(z))).T", "np.tile(TABLE, (len(z), 1))",
        "np.cumsum({x}, axis=1)", "{x} * TABLE - {z}[:, None]", "np.diff({x}, 0)",
        "np.array([{z}, {z}, {k}, {z}]).T", "np.concatenate([{x}], axis=1)", "np.atleast_2d({x})",
        "np.ascontiguousarray({x})", "np.hstack([{m}[:, 0], {x}[:, :2]])", "np.repeat({x}, 1, 1)",
    ],
    "m": [
        "{m}", "{m}.mT", "{x}.reshape(-1, 2, 2)", "np.swapaxes({m}, 1, 2)", "{m}[:, ::-1]",
        "np.tanh({m}) @ {m}", "np.zeros((len(z), 2, 2))", "{m}.copy()", "np.moveaxis({m}, 1, 1)",
    ],
    "k": [
        "{k}", "np.round({k})", "np.floor({k})", "abs({k})", "{k}.astype(np.int8)", "{k}[...]",
        "np.zeros(len(z), int)", "np.clip({k}, 0, 2)", "({r}).astype(int)", "2 ** ({k} % 5)",
        "({k} * 100).astype(np.uint8).astype(int)", "np.full_like({k}, 2.7)", "{k} // 2",
    ],
}  # fmt: skip
WRITES = [
    "{z} += {z}", "{z} *= 0.5", "{z} += 100 * ({r})", "{z}[{r}] = 7", "{z}[{r}] -= 30",
    "{z}[:] = {k}", "c = {r}; {z}[c] = {z}[c] + {k}[c]", "np.add({z}, 1, out={z})",
    "np.multiply({z}, 3, out={z}, where={r})", "np.copyto({z}, {z}, where={r})",
    "np.clip({z}, -1, 1, out={z})", "for t in [{z}, {z}]: t += 10 * ({r})",
    "{x} -= {z}[:, None]", "{x}[:, 1] = {z}", "{x}[:, 1:] += {x}[:, :-1]", "{x}[{r}] = TABLE",
    "{x}[{r}, 2] = -9", "{x}[:, [0, 0]] += 1", "{x}[{x} > 2.5] = 0", "{x}.sort(axis=1)",
    "{x}[np.arange(len(z)), {k} % 4] += {z}", "{m}[:, 0] = {x}[:, 2:]", "{m} += {m}.mT",
    "c = {x} > 0.3; {x}[c] = np.sin({x}[c]) * {x}[c]", "c = {r}; {z}[c] += {x}[c, 1]",
    "{m}[{r}] *= -2", "{k} += {r}", "{k}[{r}] = 13.9", "{k}[{k} == 13] = 100", "{k}.fill(1)",
]  # fmt: skip
CONDITIONS = ["abs({z} - 1.01) < 0.01", "{z} > 2.7", "{z} < 0.1", "{k} == 3", "{x}[:, 0] < -2.6"]


def generated(seed):
    rng = random.Random(seed)
    names = {kind: [kind] for kind in NEW}

    class Choices(dict):
        def __missing__(self, kind):
            if kind == "r":
                return f"({rng.choice(CONDITIONS).format_map(self)})"
            return rng.choice(names[kind][-3:])

    lines = []
    for number in range(rng.randint(4, 16)):
        if rng.random() < 0.5:
            lines.append(rng.choice(WRITES).format_map(Choices()))
        else:
            kind = rng.choice("zzzxxmk")
            lines.append(f"{kind}{number} = {rng.choice(NEW[kind]).format_map(Choices())}")
            names[kind].append(f"{kind}{number}")
    outputs = ", ".join(f"{name!r}: {name}" for kind in NEW for name in names[kind])
    return "\n    ".join(["def model(z, x, m, k):", *lines, f"return {{{outputs}}}"])


def compiled(source):
    scope = {"np": np, "TABLE": np.array([0.5, -2.0, 3.0, 0.25])}
    exec(source, scope)
    return scope["model"]


def assert_numpys_values(found, source, draws):
    """Whichever way the inputs lie in memory."""
    for order in "CF":
        expected = compiled(source)(**{name: x.copy(order) for name, x in draws.items()})
        for values, wanted in zip(found, expected.values(), strict=True):
            np.testing.assert_allclose(values.ravel(), wanted.ravel(), 1e-9, 1e-9, err_msg=source)


def test_graphs_give_numpys_values():
    """With none of the checks on real draws, which would hide the tracer's faults."""
    draws, traced = sampled(INPUTS, N, rng=1), 0
    for seed in SEEDS:
        source = generated(seed)
        model = Model.of(compiled(source), INPUTS)
        try:
            graph = record_first(model, model.draws(Independent(1), 0).values)
        except Untraceable as reason:
            known = "may or may not share" in str(reason) or "out of range" in str(reason)
            assert known or "* len(z)" in source, f"{reason}\n{source}"
            continue
        found = evaluator(graph.code, graph.values)(draws)
        assert_numpys_values([np.broadcast_to(y, (N, y.shape[1])) for y in found], source, draws)
        traced += 1
    assert traced > 0.8 * len(SEEDS)


@pytest.mark.filterwarnings("ignore::mcxp.McxpWarning")
@pytest.mark.parametrize("seed", SEEDS[1::50])
def test_runs_give_numpys_values(seed):
    source = generated(seed)
    results = mcxp.simulate(compiled(source), INPUTS, N, keep=N, rng=1)
    if "may or may not share" in (results["z"].why_not_fused or ""):
        pytest.skip("NumPy's own answer depends on how the inputs lie in memory")
    assert_numpys_values([r.samples for r in results.values()], source, sampled(INPUTS, N, rng=1))
