"""How often the intervals of "importance", "vegas", "auto" and their peers hold the truth.

python bench/coverage_methods.py LOG [SECONDS]

Writes the tables in docs/methods.md. Each run is added to the file LOG, so the study can be stopped
and continued. The method and case that has had the least time goes next, up to 1,000 seeds.
"""

import json
import math
import sys
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import method_peers as peers
import pages
from method_cases import AWKWARD, INTEGRALS, RARE

SEEDS, PEER_SEEDS, TARGET = 1000, 200, 0.935
FORM, SUBSET, VEGAS = "OpenTURNS, FORM", "OpenTURNS, subset", "`vegas` package"
#: Importance sampling has nothing to do for these, and VEGAS is not meant for events.
COMMON = ("Normal", "Probability 0.250001", "π", "European call")
MAPPED = ("Lognormal, σ = 2", "Pareto(2.5)", "European call")


def ours(case, method, seed):
    result = case.run(method=method, rng=seed, workers=1, **case.tolerance)
    low, high = result.confidence_interval
    return bool(low <= case.truth <= high) if result.converged else None


def theirs(case, peer, seed):
    value, half = peer(seed=seed + 1)
    return bool(abs(value - case.truth) <= half)


def studies():
    """(case, column) -> a function of the seed: whether it held, or None if it did not converge."""
    found = {}
    for name, case in (RARE | INTEGRALS | AWKWARD).items():
        methods = {
            "importance": name not in INTEGRALS and name not in COMMON,
            "vegas": name in INTEGRALS or name in MAPPED,
            "auto": True,
        }
        found |= {(name, m): partial(ours, case, m) for m, meant in methods.items() if meant}
        others = {}
        if name in peers.FORMULAS:
            others[FORM] = partial(peers.form, name, case.size, 0.1)
            others[SUBSET] = partial(peers.subset, name, case.size, round(10_000 / case.size**0.5))
        if name.startswith("Peak"):
            others[VEGAS] = partial(peers.vegas_peak, case.size, 2e-3)
        found |= {(name, column): partial(theirs, case, f) for column, f in others.items()}
    return found


def cell(held, own):
    ended = [x for x in held if x is not None]
    if not ended:
        return ""
    share, failed = sum(ended) / len(ended), len(held) - len(ended)
    text = f"{share:.1%} of {len(ended):,}" + f", {failed} unconverged" * bool(failed)
    return text + " (**below the target**)" * (own and len(held) == SEEDS and share < TARGET)


def table(cases, columns, held):
    header = ["Case", "Tolerance", *(f'`"{c}"`' if c.isalpha() else c for c in columns)]
    rows = [
        [name, "`{}={:g}`".format(*next(iter(case.tolerance.items())))]
        + [cell(held[name, column], column.isalpha()) for column in columns]
        for name, case in cases.items()
    ]
    return pages.table(header, rows)


def main(log, seconds=math.inf):
    held, taken, todo = defaultdict(list), defaultdict(float), studies()
    for line in log.read_text().splitlines() if log.exists() else ():
        name, column, result, spent = json.loads(line)
        held[name, column].append(result)
        taken[name, column] += spent
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        left = [key for key in todo if len(held[key]) < (SEEDS if key[1].isalpha() else PEER_SEEDS)]
        if not left:
            break
        key = min(left, key=lambda key: taken[key] * (1 if key[1].isalpha() else 8))
        for _ in range(10):
            began = time.process_time()
            held[key].append(todo[key](len(held[key])))
            taken[key] += (spent := time.process_time() - began)
            with log.open("a") as file:
                print(json.dumps([*key, held[key][-1], round(spent, 4)]), file=file)
    tables = [
        table(RARE, ["importance", "auto", FORM, SUBSET], held),
        table(INTEGRALS, ["vegas", "auto", VEGAS], held),
        table(AWKWARD, ["importance", "vegas", "auto"], held),
    ]
    pages.fill("methods.md", "coverage", "\n\n".join(tables))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), *map(float, sys.argv[2:]))
