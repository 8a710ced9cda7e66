"""Latency, memory and growth, each in a new process. `python bench/footprint.py` prints them."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pages

from mcxp._stats.display import duration

PRELUDE = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
import json, time, warnings, numpy as np, mcxp
from harness import peak_megabytes
warnings.simplefilter("ignore")
Z, g = {{"z": mcxp.Normal()}}, np.random.default_rng(0)
PATH = {{"z": mcxp.Normal(shape=252)}}
call = lambda z, k=100: np.maximum(100 * np.exp(0.03 + 0.2 * z) - k, 0)
asian = lambda z: np.maximum(100 * np.exp(np.cumsum(0.0126 * z, axis=1)).mean(axis=1) - 100, 0)
"""
DATA = "x = g.lognormal(size=n)"
AB_TEST = """
user = g.integers(n // 10, size=n)
x = {"user": user, "arm": user % 2, "spend": g.exponential(size=n)}
lift = lambda arm, spend: spend[arm == 1].mean() / spend[arm == 0].mean() - 1
"""
WARM = "mcxp.pi(1000)"

#: The call, what comes before it, and the targets in seconds for its first and later runs.
LATENCY = {
    "π, n = 1,000, with the import of llvmlite and SciPy": ("mcxp.pi(1000)", "", 0.15, 0.002),
    "European call, n = 1,000, with the import of llvmlite": (
        "mcxp.simulate(call, Z, 1000)", "", 0.15, 0.002
    ),
    "European call, n = 1,000": ("mcxp.simulate(call, Z, 1000)", WARM, 0.15, 0.002),
    "European call, float32": ("mcxp.simulate(call, Z, 1000, dtype='float32')", WARM, 0.15, 0.002),
    "Asian call, n = 1,000": ("mcxp.simulate(asian, PATH, 1000)", WARM, 2, 0),
    "A gamma input, n = 1,000": (
        "mcxp.simulate(call, {'z': gamma(2.5)}, 1000)", f"{WARM}; from scipy.stats import *", 0, 0
    ),
    "integrate, n = 1,000": ("mcxp.integrate(np.sin, 0, 1, 1000)", WARM, 0, 0),
    "sample, n = 1,000": ("mcxp.sample(Z, 1000)", WARM, 0, 0),
    "plan, to rtol = 10⁻⁴": ("mcxp.plan(call, Z, rtol=1e-4)", WARM, 0, 0),
    "sample_size": ("mcxp.sample_size(sd=15, atol=2)", "", 0, 0),
    "bootstrap, n = 100": ("mcxp.bootstrap(x)", f"x = g.random(100); {WARM}", 0, 0),
    "European call on JAX, n = 1,000": (
        "mcxp.simulate(call, Z, 1000, backend='jax')", "mcxp.pi(1000, backend='jax')", 0, 0
    ),
    "plot.convergence, n = 10⁹": (
        "mcxp.plot.convergence(r).figure.canvas.draw()", "r = mcxp.pi(1e9); mcxp.plot.pi", 0, 0
    ),
}  # fmt: skip

#: The call, what comes before it, and the larger n.
GROWTH = {
    "π": ("mcxp.pi(n)", "", 10**11),
    "European call": ("mcxp.simulate(call, Z, n)", "", 10**10),
    "European call on JAX": ("mcxp.simulate(call, Z, n, backend='jax')", "import jax", 10**9),
    "Untraced call": ("mcxp.simulate(lambda z: call(np.asarray(z)), Z, n)", "", 10**9),
    "Sweep of n strikes": ("mcxp.simulate(call, Z, 1e5, sweep={'k': range(n)})", "", 10**4),
    "n replicates of π": ("mcxp.pi(1000, replicates=n)", "", 10**6),
    "keep=n": ("mcxp.simulate(call, Z, n, keep=n)", "", 10**8),
    "sample": ("mcxp.sample(Z, n)", "", 10**8),
    "Bootstrap of a mean, 999 resamples": ("mcxp.bootstrap(x, n_resamples=999)", DATA, 10**7),
    "Bootstrap of a median": ("mcxp.bootstrap(x, np.median)", DATA, 10**7),
    "Untraced bootstrap, 999 resamples": (
        "mcxp.bootstrap(x, lambda x: np.diff(x).std(), n_resamples=999)", DATA, 10**6
    ),
    "A/B test, n / 10 users": ("mcxp.bootstrap(x, lift, clusters='user')", AB_TEST, 10**7),
}  # fmt: skip


def in_new_process(code):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def timed(call, setup, repeats):
    """Each run's seconds, and the peak megabytes before and after."""
    return in_new_process(f"""{setup}
times, before = [], peak_megabytes()
while not times or (len(times) < {repeats} and sum(times) < 2):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
print(json.dumps([times, before, peak_megabytes()]))
""")


def against(seconds, target):
    verdict = f" ({'within' if seconds <= target else '**over**'} {duration(target)})"
    return duration(seconds) + verdict * bool(target)


def latency():
    for name, (call, setup, first, later) in LATENCY.items():
        runs = [timed(call, setup, 50)[0] for _ in range(5)]
        firsts, laters = [times[0] for times in runs], [np.median(times[1:]) for times in runs]
        yield name, against(min(firsts), first), against(min(laters), later)


def growth():
    for name, (call, setup, n) in GROWTH.items():
        runs = [timed(call, f"n = {size}\n{setup}", 1) for size in (n // 10, n)]
        cells = [
            f"{duration(t)}, {peak:.0f} MB (+{peak - before:.0f})" for (t,), before, peak in runs
        ]
        yield name, f"{n:.0e}".replace("e+", "e"), *cells


def commands():
    with tempfile.TemporaryDirectory() as folder:
        x, file = np.random.default_rng(0).lognormal(size=10**6), Path(folder, "big.csv")
        np.savetxt(file, np.c_[x, x > 1], "%.6g", ",", header="x,arm", comments="")
        for arguments, target in [
            ("pi --n 1e6", 1),
            ("pi --n 1e9", 0),
            ("plan --sd 15 --atol 2", 0),
            ("backends", 0),
            ("bootstrap big.csv --column x", 0),
            ("bootstrap big.csv --column x --statistic p95", 0),
            ("bootstrap big.csv --column x --compare arm", 0),
        ]:
            times, command = [], [sys.executable, "-m", "mcxp", *arguments.split()]
            for _ in range(3):
                start = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times.append(time.perf_counter() - start)
            yield f"`mcxp {arguments}`", against(min(times), target)


def interruptions():
    for name, call in {
        "π": "mcxp.pi(1e14)",
        "Asian call": "mcxp.simulate(asian, PATH, 1e12)",
        "Untraced call": "mcxp.simulate(lambda z: call(np.asarray(z)), Z, 1e12, workers=2)",
        "Bootstrap, n = 10⁷": "mcxp.bootstrap(g.random(10**7), n_resamples=1e6)",
    }.items():
        code = f"""
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print(flush=True); {call}
except mcxp.Interrupted:
    print(flush=True)"""
        with subprocess.Popen(
            [sys.executable, "-c", PRELUDE + code], stdout=subprocess.PIPE
        ) as run:
            run.stdout.readline()
            time.sleep(2)
            start = time.perf_counter()
            run.send_signal(signal.SIGINT)
            run.stdout.readline()
            yield name, against(time.perf_counter() - start, 0.5)


def plans():
    for name, arguments in {
        "European call": "call, Z, rtol=1e-4",
        "Probability 3·10⁻⁵": "lambda z: z > 4, Z, rtol=0.01",
        "Asian call": "asian, PATH, rtol=2e-3",
        "Untraced call": "lambda z: call(np.asarray(z)), Z, rtol=3e-4",
    }.items():
        ratios = in_new_process(f"""
plan, run = mcxp.plan({arguments}, rng=1), mcxp.simulate({arguments}, rng=2)
print([plan.n / run.n, plan.seconds / run.seconds])""")
        yield name, *(f"{ratio:.2f}" for ratio in ratios)


def measure():
    return "\n\n".join([
        "## First and repeat calls",
        "The best of five processes. Unless a row names an import, another call came before it.",
        pages.table(["Call", "First", "Repeat"], latency()),
        "## Growth",
        "One first call in a new process: its time, and the process's peak memory with what the "
        "call added to it. The targets are 200 MB for π, and 10 s and 1 GB added for the A/B test.",
        pages.table(["Work", "n", "At n / 10", "At n"], growth()),
        "## Commands",
        "The best of three cold starts. `big.csv` has 10⁶ rows.",
        pages.table(["Command", "Time"], commands()),
        "## Ctrl-C",
        pages.table(["Run", "Time to stop"], interruptions()),
        "## Plans",
        "The forecast over what a run with another seed took. The targets are 0.75 to 1.25 for n, "
        "and a factor of 1.5 for seconds.",
        pages.table(["Model", "n", "Seconds"], plans()),
    ])  # fmt: skip


if __name__ == "__main__":
    print(measure())
