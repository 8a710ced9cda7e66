"""Run the suite, each row in a process of its own, and write its table and chart in docs/.

python bench/run.py            everything
python bench/run.py call Mean  print the rows whose name or group contains one of these
"""

import json
import subprocess
import sys

import harness
import report
import rows_bootstrap
import rows_fields
import rows_models

MODULES = (rows_models, rows_bootstrap, rows_fields)  # importing them registers their rows


def main(arguments):
    if arguments[:1] == ["--row"]:
        harness.limit_memory()
        print(json.dumps(harness.measure(arguments[1])))
        return
    results = []
    for name, entry in harness.ROWS.items():
        if not arguments or any(word in f"{entry['group']} {name}" for word in arguments):
            command = [sys.executable, __file__, "--row", name]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            results.append(json.loads(output.splitlines()[-1]))
            print(report.line(results[-1]), flush=True)
    if not arguments:
        import footprint

        report.write(results, footprint.measure())


if __name__ == "__main__":
    main(sys.argv[1:])
