"""Run the suite, each row in a process of its own, and write its table and chart in docs/.

python bench/run.py            everything
python bench/run.py call Mean  print the rows whose name or group contains one of these
python bench/run.py --resume   everything that has no saved result yet

Results are saved as they come, in .bench/results.json.
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import harness
import report

for name in ("rows_models", *sorted(path.stem for path in Path(__file__).parent.glob("rows_*.py"))):
    importlib.import_module(name)  # which registers its rows
ON_AVX2 = {"π, n = 10⁹": 2.5, "European call, n = 2·10⁸": 3, "Mean, n = 10⁴": 3}  # and targets
THREE_TIMES = ("π, n = 10⁹", "European call, n = 2·10⁸")
SAVED = Path(__file__).parents[1] / ".bench" / "results.json"


def run(name, **environment):
    command = [sys.executable, __file__, "--row", name]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    return json.loads(output.splitlines()[-1])


def measure(name):
    """A row's results. A peer that is timed several times gets its best time in all of them."""
    runs = [run(name) for _ in range(3 if name in THREE_TIMES else 1)]
    results = [min(runs, key=lambda result: result["ours"])]
    if len(runs) > 1:
        results[0]["slowest"] = max(result["ours"] for result in runs)
    if name in ON_AVX2 and "512-bit" in report.machine():
        narrow = run(name, MCXP_CPU_FEATURES="-avx512f")
        results.append(narrow | {"group": "AVX2", "target": ON_AVX2[name]})
    every = runs + results
    best = {peer: min(result["peers"][peer] for result in every) for peer in runs[0]["peers"]}
    return [result | {"peers": best} for result in results]


def main(arguments):
    if arguments[:1] == ["--row"]:
        harness.limit_memory()
        print(json.dumps(harness.measure(arguments[1])))
        return
    words = [word for word in arguments if word != "--resume"]
    saved = json.loads(SAVED.read_text()) if arguments and SAVED.exists() else {}
    SAVED.parent.mkdir(exist_ok=True)
    for name, entry in harness.ROWS.items():
        wanted = not words or any(word in f"{entry['group']} {name}" for word in words)
        if wanted and not (name in saved and "--resume" in arguments):
            try:
                saved[name] = measure(name)
            except subprocess.CalledProcessError:
                print(f"| {name} | failed |", flush=True)
                continue
            SAVED.write_text(json.dumps(saved))
            print(*map(report.line, saved[name]), sep="\n", flush=True)
    if not words:
        import footprint

        results = [result for name in harness.ROWS for result in saved[name]]
        report.write(results, footprint.measure())


if __name__ == "__main__":
    main(sys.argv[1:])
