"""Run the GPU tests, then the GPU benchmarks, offline and in under eight minutes.

    python bench/gpu.py              # writes its table into docs/gpu-performance.md
    python bench/gpu.py --rehearse   # small sizes on the CPU; only prints
    python bench/gpu.py --dry-run    # what each work would launch; needs no GPU

mcxp need not be installed. Pure Python wheels in .whl/ are put on the path.
"""

import argparse
import contextlib
import datetime
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pages

ROOT = Path(__file__).resolve().parents[1]
PATH = [str(ROOT / "src"), *map(str, sorted(ROOT.glob(".whl/*-none-any.whl")))]
sys.path[:0] = [*PATH, str(ROOT / "tests")]
if not importlib.util.find_spec("array_api_compat"):
    sys.exit(
        "array-api-compat is missing. On a machine with a network, run\n"
        "    python -m pip download --no-deps -d .whl array-api-compat\n"
        "and bring .whl/ along with the checkout."
    )

import gpu_peers as peers  # noqa: E402
from gpu_peers import EAGER, HAND_WRITTEN, JIT, ON_CUPY, ON_JAX, SCIPY  # noqa: E402

#: Each stage's seconds. What one leaves unused goes to the next, and all end within 465.
TESTS = [
    (["tests/test_cuda.py", "-k", "gpu"], 60),
    (["tests", "--backend", "cupy"], 80),
    (["tests", "--backend", "jax-gpu"], 70),
]
REHEARSED_TESTS = [(["tests/test_stream.py", "--backend", "jax"], 100)]
BENCHMARKS = [("cupy", 65), ("kinds", 60), ("jax", 100), ("scipy", 30)]
GRACE = 5  # seconds that an interrupted stage has to report

#: How many times each peer's speed mcxp on CuPy should reach on an H100.
TARGETS = {
    **{work: {EAGER: 5, JIT: 2, HAND_WRITTEN: 0.9} for work in peers.RACED.values()},
    peers.BOOTSTRAP: {EAGER: 5, JIT: None, SCIPY: 100},
    **{name: {} for name in peers.WORKS if name not in peers.RACED},
}


class Stages:
    """Runs Python processes one after another, on a fixed schedule."""

    def __init__(self, environment):
        self.environment, self.deadline = os.environ | environment, time.monotonic()

    def run(self, arguments, seconds, **environment):
        """The stage's output, and what went wrong, if anything."""
        print(f"\n$ python {' '.join(arguments)}", flush=True)
        self.deadline += seconds
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            process = subprocess.Popen(
                [sys.executable, *arguments], stdout=log, stderr=subprocess.STDOUT, cwd=ROOT,
                env=self.environment | environment, start_new_session=True,
            )  # fmt: skip
            try:
                status = process.wait(self.deadline - GRACE - time.monotonic())
                problem = f"exit status {status}" if status else None
            except subprocess.TimeoutExpired:
                problem = "out of time"
                process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # its workers too
                process.wait()
            log.seek(0)
            print(output := log.read(), end="", flush=True)
        return output, problem


def card():
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=5)
    except (OSError, subprocess.SubprocessError):
        return None
    return listed.stdout.splitlines()[0].replace(", ", ", driver ")


def versions():
    wanted = re.compile(r"numpy|scipy|jax|cupy(-cuda\w+)?|nvidia-(cuda-nvrtc|curand)(-cu\d+)?")
    found = {d.name: d.version for d in importlib.metadata.distributions()}
    named = [f"{name} {found[name]}" for name in sorted(filter(wanted.fullmatch, found))]
    return ", ".join([f"Python {platform.python_version()}", *named])


def table(results):
    """Markdown rows, with each contender's fastest variant, and whether all of them ran."""
    lines = [
        "| Work | Contender | Billions a second | mcxp on CuPy, times it | Target on an H100 |",
        "|---|---|--:|--:|---|",
    ]
    complete = True
    for work, targets in TARGETS.items():
        best = {}
        for name in (ON_CUPY, ON_JAX, *targets) if targets else (ON_CUPY,):
            tried = [r for r in results if (r["work"], r["name"]) == (work, name)]
            best[name] = found = max(tried, key=lambda r: r.get("rate", 0), default={})
            rate, own, target = found.get("rate"), best[ON_CUPY].get("rate"), targets.get(name)
            label = name + f" ({found['variant']})" if found.get("variant") else name
            speed = f"{rate / 1e9:.4g}" if rate else found.get("error", "not run").replace("|", "/")
            ratio = own / rate if own and rate and name in targets else None
            verdict = f"{target}×" if target else ""
            if target and ratio:
                verdict += ": met" if ratio >= target else ": missed"
            cells = [work, label, speed, f"{ratio:.2f}×" if ratio else "", verdict]
            lines.append(f"| {' | '.join(cells)} |")
            complete &= bool(rate) or not tried
    return lines, complete


def method(sizes):
    return (
        f"Each rate is the median of {peers.REPEATS} whole calls by the wall clock, after one that "
        f"compiles, at a size doubled until a call takes {sizes.seconds} s, or up to five times as "
        "long where tracing would weigh in. Rates count points, "
        f"paths or draws. The bootstrap has {sizes.rows:,} rows, of which mcxp takes "
        f"{sizes.resamples:,} resamples. Array peers work in chunks of {sizes.chunk:,} values, "
        "with float32 for π and float64 elsewhere. Where there are peers, every estimate "
        "is checked against the truth."
    )


def dry_run(names, as_json, write):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import gpu_dry_run

    rows = list(gpu_dry_run.rows(names))
    columns = [x for x in gpu_dry_run.COLUMNS if not (write and x == "host_seconds")]
    cells = ([f"{row[x]:,}" if type(row[x]) is int else row[x] for x in columns] for row in rows)
    if write:
        pages.fill("gpu-performance.md", "dry run", pages.table(columns, cells))
    else:
        print(json.dumps(rows, indent=1) if as_json else pages.table(columns, cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rehearse", action="store_true", help="use the CPU, and small sizes")
    parser.add_argument("--no-tests", action="store_true", help="run only the benchmarks")
    parser.add_argument(
        "--dry-run", nargs="*", choices=peers.WORKS, metavar="WORK",
        help="plan the launches of these works, or of all, without a GPU",
    )  # fmt: skip
    parser.add_argument("--json", action="store_true", help="print the dry run as JSON")
    parser.add_argument("--write", action="store_true", help="put the dry run in the docs")
    options = parser.parse_args()
    if options.dry_run is not None:
        return dry_run(options.dry_run, options.json, options.write)
    if options.json or options.write:
        parser.error("--json and --write go with --dry-run")
    rehearse = options.rehearse
    device = "a rehearsal on the CPU, with NumPy in CuPy's place" if rehearse else card()
    if not device:
        sys.exit("nvidia-smi finds no GPU; --rehearse runs without one")
    path = os.pathsep.join(filter(None, [*PATH, os.environ.get("PYTHONPATH")]))
    stages = Stages({"PYTHONPATH": path} | ({"JAX_PLATFORMS": "cpu"} if rehearse else {}))

    notes, results, failed = [], [], False
    pytest = ["-m", "pytest", "-q", "--tb=short", "-rfE", "--continue-on-collection-errors"]
    if importlib.util.find_spec("xdist") and not rehearse:
        pytest += ["-n", "auto", "--maxprocesses", "8"]  # the tests' time goes into compiling
    for arguments, seconds in [] if options.no_tests else REHEARSED_TESTS if rehearse else TESTS:
        output, problem = stages.run(pytest + arguments, seconds)
        summary = re.findall(r"^(\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)[-1:]
        said = "; ".join(summary + [problem] * bool(problem))
        notes.append(f"- `pytest {' '.join(arguments)}`: {said}")
        failed |= bool(problem)
    for group, seconds in BENCHMARKS:
        arguments = ["bench/gpu_peers.py", group, *["rehearse"] * rehearse]
        # SciPy takes CuPy's arrays only when told to, which would slow mcxp's calls of it.
        extra = {"SCIPY_ARRAY_API": "1"} if group == "scipy" else {}
        output, problem = stages.run(arguments, seconds, **extra)
        results += [
            json.loads(line) for line in re.findall(r'^\{"work".*\}$', output, re.MULTILINE)
        ]
        if problem:
            notes.append(f"- The {group} benchmarks stopped early: {problem}")
            failed = True

    rows, complete = table(results)
    heading = f"Measured on {datetime.date.today()}: {device}. {versions()}."
    sizes = peers.REHEARSAL if rehearse else peers.REAL
    report = "\n".join([heading, "", *rows, "", method(sizes), "", *notes]).rstrip()
    if not rehearse and any("rate" in result for result in results):
        pages.fill("gpu-performance.md", "measured", report)
    else:
        print(report)
    return failed or not complete


if __name__ == "__main__":
    sys.exit(main())
