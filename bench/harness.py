"""Timing, and the rows of the suite."""

import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

THREADS = len(os.sched_getaffinity(0))
ROWS = {}
ROUNDS, LONG = 3, 1.0  # a call that takes LONG seconds is timed twice


@dataclass
class Race:
    """Functions that do the same job. Each takes its size, and peers may be given a smaller one."""

    size: int
    ours: Callable
    peers: dict[str, Callable]
    #: For slow peers, the part of the size that they run; their time is scaled up.
    parts: dict[str, float] = field(default_factory=dict)
    #: Whether a peer's value must agree with ours, as a check that the job is the same.
    compare: bool = True


def row(group, name, target=None, against=None, large=True):
    """Register a function that returns a `Race`.

    `target` is the ratio wanted over the peers whose names start with `against`, or the fastest.
    """

    def register(make):
        ROWS[name] = {
            "group": group,
            "target": target,
            "against": against,
            "large": large,
            "make": make,
        }
        return make

    return register


def seconds(function, *args, budget=0.15):
    """The least time of a few calls, or the median of many short ones, and the last result."""
    times = []
    while sum(times) < budget and len(times) < 300:
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return (statistics.median if len(times) > 30 else min)(times), result


def peak_megabytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def limit_memory(gigabytes=16):
    """Some peers would take all there is."""
    resource.setrlimit(resource.RLIMIT_DATA, (gigabytes << 30, gigabytes << 30))


def measure(name):
    """Run one row, in this process."""
    warnings.simplefilter("ignore")
    entry = dict(ROWS[name])
    race = entry.pop("make")()
    sizes = {peer: max(round(race.size * race.parts.get(peer, 1)), 1) for peer in race.peers}
    (ours, result), *others = in_turns(
        [(race.ours, race.size), *zip(race.peers.values(), sizes.values(), strict=True)]
    )
    found = {"name": name, "ours": ours, "fused": getattr(result, "fused", None), "peers": {}}
    found["scaled"] = [peer for peer, size in sizes.items() if size < race.size]
    for (peer, size), (taken, value) in zip(sizes.items(), others, strict=True):
        found["peers"][peer] = taken * race.size / size
        if race.compare and value is not None:
            error = np.asarray(result.standard_error) * np.sqrt(1 + race.size / size)
            assert np.all(abs(value - result.value) <= 6 * error), (name, peer, value, result)
    return entry | found


def in_turns(calls):
    """Each (function, size)'s best time and its result. Taking turns, they share any slow spell."""
    best = [(0.0, function(min(size, max(size // 50, 64)))) for function, size in calls]
    for turn in range(ROUNDS):
        for k, (function, size) in enumerate(calls):
            if turn < 2 or best[k][0] < LONG:
                taken, result = seconds(function, size)
                best[k] = min(taken, best[k][0] or taken), result
    return best


def on_threads(work, n, threads=THREADS):
    """The mean of `work(generator, count)`'s sums, with n shared between threads."""
    generators = [np.random.Generator(np.random.SFC64(seed)) for seed in range(threads)]
    if threads == 1 or n < 10**5:
        return work(generators[0], n) / n
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, generators, [n // threads] * threads)) / (n // threads * threads)
