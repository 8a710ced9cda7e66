"""Run the suite, each row in a process of its own, and write its table and chart in docs/.

python bench/run.py            everything
python bench/run.py call Mean  print the rows whose name or group contains one of these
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
ALSO_ON_AVX2 = ("π, n = 10⁹", "European call, n = 2·10⁸", "Mean, n = 10⁴")


def run(name, **environment):
    command = [sys.executable, __file__, "--row", name]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    result = json.loads(output.splitlines()[-1])
    print(report.line(result), flush=True)
    return result


def main(arguments):
    if arguments[:1] == ["--row"]:
        harness.limit_memory()
        print(json.dumps(harness.measure(arguments[1])))
        return
    results = [
        run(name)
        for name, entry in harness.ROWS.items()
        if not arguments or any(word in f"{entry['group']} {name}" for word in arguments)
    ]
    if not arguments:
        import footprint

        for name in ALSO_ON_AVX2 if "512-bit" in report.machine() else ():
            result = run(name, MCXP_CPU_FEATURES="-avx512f")
            results.append(result | {"group": "AVX2", "target": None})
        report.write(results, footprint.measure())


if __name__ == "__main__":
    main(sys.argv[1:])
