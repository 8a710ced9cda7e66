"""Work of random length: processes and compound sums."""

import math
import time

import numpy as np
import pytest
from scipy import stats
from support import assert_near, untraceable

import mcxp
from mcxp._backends import to_host

LOSS = mcxp.Compound(mcxp.Poisson(20), mcxp.LogNormal(mu=0, sigma=1))


def game(p=0.5, goal=30, steps=10**6):
    return mcxp.Process(
        step=lambda money, coin: {"money": money + 2 * coin - 1},
        start={"money": goal // 3},
        draws={"coin": mcxp.Bernoulli(p)},
        until=lambda money: (money == 0) | (money == goal),
        steps=steps,
    )


def walk(**changes):
    usual = {"step": lambda x, z: {"x": x + z}, "start": {"x": 0}, "draws": {"z": mcxp.Normal()}}
    return mcxp.Process(**(usual | {"steps": 10} | changes))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_fair_game(dtype):
    model = lambda game: {"wins": game["money"] == 30, "steps": game["steps"]}
    result = mcxp.simulate(model, {"game": game()}, 200_000, rng=1, dtype=dtype)
    assert_near(result["wins"], 1 / 3)
    assert_near(result["steps"], 200)
    assert result["wins"].fused


@pytest.mark.parametrize("p", [18 / 37, 0.5625])
def test_an_unfair_game(p):
    odds = (1 - p) / p
    result = mcxp.simulate(lambda game: game["money"] == 30, {"game": game(p)}, 200_000, rng=1)
    assert_near(result, (1 - odds**10) / (1 - odds**30))


@pytest.mark.parametrize("steps", [127, 128, 200])
def test_running_ahead_changes_nothing(steps):
    def played(**spare):  # a second draw rules it out
        step = lambda x, coin, steps: {"x": x + coin - 0.5 + steps / 1000}
        draws, until = {"coin": mcxp.Bernoulli("p")} | spare, lambda x: abs(x) > 9
        inputs = {
            "p": mcxp.Uniform(0.3, 0.6),
            "x": walk(step=step, draws=draws, until=until, steps=steps),
        }
        return mcxp.sample(inputs, 1000, rng=1)["x"]

    quick, plain = played(), played(spare=mcxp.Normal())
    assert 0.05 < (plain["steps"] == steps).mean() < 0.95
    np.testing.assert_array_equal(quick["steps"], plain["steps"])
    np.testing.assert_allclose(quick["x"], plain["x"])


def test_coins_have_their_probabilities():
    p = np.array([0, 1e-4, 0.25, 1 / 3, 1])
    tosses = walk(start={"x": 0 * p}, draws={"z": mcxp.Bernoulli(p)}, steps=100)
    heads = mcxp.sample({"w": tosses}, 20_000, rng=1)["w"]["x"]
    variance = 100 * p * (1 - p)
    assert np.all(abs(heads.mean(axis=0) - 100 * p) <= 4.5 * np.sqrt(variance / 20_000))
    np.testing.assert_allclose(heads.var(axis=0)[2:], variance[2:], rtol=4.5 * 0.01)


def test_compound_poisson_of_lognormals():
    model = lambda loss: {"mean": loss, "beyond": loss > 75.420}
    result = mcxp.simulate(model, {"loss": LOSS}, rng=1)
    assert_near(result["mean"], 32.974425)
    assert_near(result["beyond"], 0.005)


def test_every_backend_draws_the_same(backend):
    nested = walk(draws={"z": mcxp.Compound(mcxp.Poisson(1), mcxp.Exponential())}, steps=3)
    inputs = {"game": game(goal=6), "nested": nested}
    found, expected = (mcxp.sample(inputs, 101, rng=1, backend=b) for b in (backend, "numpy"))
    for name, fields in found.items():
        for key, x in fields.items():
            np.testing.assert_allclose(to_host(x), expected[name][key], 1e-12, strict=True)


def test_sample_and_untraced_models_get_the_fused_values():
    inputs, model = {"game": game(goal=9), "loss": LOSS}, lambda game, loss: game["steps"] * loss
    expected = model(**mcxp.sample(inputs, 300, rng=1))
    called = lambda game, loss: untraceable(np.multiply)(game["steps"], loss)
    for function, vectorized in ((model, True), (called, True), (model, False)):
        result = mcxp.simulate(function, inputs, 300, keep=300, rng=1, vectorized=vectorized)
        np.testing.assert_allclose(result.samples, expected)


def test_a_process_that_reaches_its_steps_arrives_as_it_is():
    for steps in (0, 14, 99):
        end = mcxp.sample({"game": game(steps=steps)}, 2000, rng=1)["game"]
        assert np.all((end["steps"] == steps) | np.isin(end["money"], [0, 30]))
        assert end["steps"].max() == steps
        assert np.all((end["money"] - end["steps"]) % 2 == 0)
    done = mcxp.sample({"w": walk(until=lambda x: x == 0)}, 5, rng=1)["w"]
    assert not done["steps"].any()


def test_steps_inputs_replicates_and_nested_loops_have_their_own_draws():
    def keep(seen, z, steps):
        return {"seen": np.where(np.arange(4) == steps[:, None], z[:, None], seen)}

    terms = mcxp.Compound(3, mcxp.Normal(0, 3**-0.5))
    inputs = {
        "a": mcxp.Process(keep, {"seen": np.zeros(4)}, {"z": mcxp.Normal()}, steps=4),
        "b": mcxp.Process(keep, {"seen": np.zeros(4)}, {"z": terms}, steps=4),
        "z": mcxp.Normal(),
    }
    model = lambda a, b, z: np.hstack([a["seen"], b["seen"], z[:, None]])
    n = 40_000
    samples = mcxp.simulate(model, inputs, n, keep=n, replicates=2, rng=1).samples
    columns = np.moveaxis(samples, samples.shape.index(n), -1).reshape(18, n)
    np.testing.assert_allclose(np.cov(columns), np.eye(18), atol=4.5 * math.sqrt(2 / n))


def test_functions_name_inputs_constants_and_sweep_keys():
    inputs = {
        "level": mcxp.Uniform(1, 3), "years": mcxp.Poisson(3), "share": 0.5,
        "herd": mcxp.Process(
            lambda size, born: {"size": born}, {"size": mcxp.Poisson("level")},
            {"born": mcxp.Poisson(lambda size, growth: size * growth)}, steps="years",
        ),
        "paid": mcxp.Compound(
            "years", mcxp.Exponential(mean="level"), lambda x, share, growth: x * share * growth
        ),
    }  # fmt: skip
    growth = np.array([0.5, 1.1])
    model = lambda herd, paid: {"herd": herd["size"], "paid": paid}
    result = mcxp.simulate(model, inputs, 10**5, sweep={"growth": growth}, rng=1)
    assert_near(result["herd"], 2 * np.exp(3 * (growth - 1)))
    assert_near(result["paid"], 3 * growth)


def test_a_process_inside_another_counts_its_own_steps():
    inner = mcxp.Process(lambda y, steps: {"y": y + steps}, {"y": 0}, steps=4)
    outer = walk(step=lambda x, z, steps: {"x": x + z["y"] * steps}, draws={"z": inner}, steps=3)
    assert mcxp.sample({"w": outer}, 2)["w"]["x"].tolist() == [18, 18]


def test_a_markov_chain():
    moves = np.array([[0.9, 0.1, 0], [0.2, 0.5, 0.3], [0, 0.4, 0.6]])
    draws = {"next": mcxp.Choice(range(3), p=lambda at: moves[at])}
    chain = mcxp.Process(lambda next: {"at": next}, {"at": 0}, draws, steps=5)
    model = lambda chain: chain["at"][:, None] == np.arange(3)
    result = mcxp.simulate(model, {"chain": chain}, 10**5, rng=1)
    assert_near(result, np.linalg.matrix_power(moves, 5)[0])


def test_sums_of_vectors_booleans_and_correlated_draws():
    pair = mcxp.correlated({"a": mcxp.Normal(), "b": mcxp.Normal()}, 0.5)
    inputs = {
        "lines": mcxp.Compound(mcxp.Poisson([1, 5]), mcxp.FromScipy(stats.gamma(2), shape=2)),
        "large": mcxp.Compound(stats.nbinom(4, 0.5), mcxp.Uniform(), each=lambda x: x > 0.75),
        "w": walk(step=lambda x, a, b: {"x": x + a * b}, draws=pair),
    }
    model = lambda lines, large, w: np.column_stack([lines, large, w["x"]])
    assert_near(mcxp.simulate(model, inputs, 10**5, rng=1), [2, 10, 1, 5])


def test_a_long_process_stops_on_max_time():
    inputs, start = {"w": walk(steps=10**11)}, time.perf_counter()
    with pytest.raises(mcxp.ModelError, match="max_time"):
        mcxp.simulate(lambda w: w["x"], inputs, 1000, max_time=0.3, rng=1)
    assert time.perf_counter() - start < 20


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: walk(step=lambda x, z: {"x": max(x, z)}), "step cannot be traced.*line"),
        (lambda: walk(step=lambda x, z: x + z), "no dict"),
        (lambda: walk(step=lambda x, z: {"y": z}), r"keys \['y'\]"),
        (lambda: walk(step=lambda x, y: {"x": y}), "refers to 'y'"),
        (lambda: walk(step=lambda z: {"x": ~z}, draws={"z": mcxp.Bernoulli(0.5)}), "z == 0"),
        (lambda: walk(until=lambda x: x), "one Boolean"),
        (lambda: walk(until=lambda z: z > 0), "asked before each step"),
        (lambda: walk(start={"steps": 0}), "own count"),
        (lambda: walk(steps=2.5), "whole"),
        (lambda: walk(steps=10**13), "limit"),
        (lambda: walk(draws={"z": 1}), "must be a distribution"),
        (lambda: walk(draws={"z": mcxp.Normal(0, lambda x: x + 2)}), r"'x/z' is Normal.*sd=-"),
        (lambda: mcxp.Compound(mcxp.Normal(), mcxp.Normal()), "count must be a whole number"),
        (lambda: mcxp.Compound(2, "size"), "must be a distribution"),
        (lambda: mcxp.Compound(mcxp.Poisson([1, 2]), mcxp.Normal()), "give size that shape"),
    ],
)  # fmt: skip
def test_faults_show_their_cause(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.sample({"x": make()}, 100, rng=1)
