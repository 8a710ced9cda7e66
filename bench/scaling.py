"""Dask, checkpoints and long-lived processes. Writes the tables in docs/scaling.md.

python bench/scaling.py [dask] [checkpoints] [models]
"""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pages
from harness import peak_megabytes
from rows_models import Z, call

import mcxp


def seconds(n, **options):
    return mcxp.simulate(call, Z, n, rng=1, **options).seconds


def samples_for(duration):
    seconds(10**6)
    return round(10**9 * duration / seconds(10**9, workers=2))


def dask():
    from distributed import Client, LocalCluster

    from mcxp._backends import HOST
    from mcxp._run import remote

    n = samples_for(20)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        seconds(10**9, executor=client)
        pairs = [(seconds(n, workers=2), seconds(n, executor=client)) for _ in range(2)]
        threads, workers = np.min(pairs, axis=0)
        # With tasks of one chunk, this process (client and scheduler) only hands them out.
        tasks, before = 3000, time.process_time()
        with mock.patch.multiple(remote, _LONGEST_TASK=1e-9, _TASKS_A_SECOND=1e9):
            seconds(tasks * HOST.chunk, executor=client)
        task = (time.process_time() - before) / tasks

    def instant(bound, task):
        return np.ones((len(bound.sampler.cuts.edges(task.start, task.stop)) - 1, 1, 4)), []

    with mock.patch("mcxp._run.fused._Loaded.__call__", instant):
        chunk = seconds(10**7 * HOST.chunk, workers=1) / 10**7
    rows = [
        ["Two Dask workers' rate over two threads', 20 s", f"{threads / workers:.1%}", "90%"],
        ["CPU time of client and scheduler for one task", f"{1000 * task:.2f} ms", ""],
        ["The client's time to add one chunk's sums", f"{1e9 * chunk:.0f} ns", ""],
    ]
    pages.fill("scaling.md", "dask", pages.table(["Measure", "Result", "Target"], rows))


def checkpoints():
    from mcxp._run.checkpoint import Checkpoint

    n, writing, write = samples_for(5), [], Checkpoint.write

    def timed_write(*args):
        start = time.perf_counter()
        write(*args)
        writing.append(time.perf_counter() - start)

    Checkpoint.write = timed_write
    with tempfile.TemporaryDirectory() as folder:
        pairs = [(seconds(n), seconds(n, checkpoint=Path(folder, str(k)))) for k in range(12)]
        size = Path(folder, "0").stat().st_size
    changes = np.percentile([saving / plain - 1 for plain, saving in pairs], [25, 50, 75])
    text = (
        f"Saving a file of {size / 1000:.0f} kB took "
        f"{sum(writing) / np.sum(pairs, axis=0)[1]:.2%} of a run's time; the target is under 2%. "
        f"Over 12 pairs of 5-second runs, checkpoints changed the time by a median of "
        f"{changes[1]:+.1%}, with quartiles of {changes[0]:+.1%} and {changes[2]:+.1%}."
    )
    pages.fill("scaling.md", "checkpoints", text)


def models():
    steps = [np.negative, np.abs, np.square, np.floor, np.ceil, np.rint, np.trunc, np.sign]
    steps += [lambda x: x + 1, lambda x: x * 3]
    peaks = []
    for k, chosen in enumerate(itertools.product(steps, repeat=4), 1):

        def model(u, chosen=chosen):
            y = u
            for step in chosen:
                y = step(y)
            return y > u

        mcxp.simulate(model, {"u": mcxp.Uniform(-2, 2)}, 100, rng=1)
        if k in (100, 1000, 10_000):
            peaks.append(f"{peak_megabytes():.0f} MB after {k:,}")
    text = f"Peak memory of a process that compiles different models: {', '.join(peaks)}."
    pages.fill("scaling.md", "models", text)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in (models, checkpoints, dask):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
