"""The suite's table and chart."""

import importlib.metadata
import platform
import statistics
from pathlib import Path

from pages import DOCS, table

from mcxp._backends import HOST
from mcxp._stats.display import duration

PACKAGES = (
    "scipy", "llvmlite", "jax", "numba", "qmcpy", "vegas", "openturns", "SALib", "arch",
    "tsbootstrap", "rapidstats",
)  # fmt: skip
#: Peers that were written and tuned for the suite, by words in their names. The rest are libraries.
TUNED = ("Numba", "chunked", "jax.jit", "Presorted")
SLOW_ENOUGH = 5e-3  # seconds, from which every row should be twice as fast as its peer


def fastest(result, prefix=""):
    """The fastest peer whose name starts with `prefix`, and its time over ours."""
    peers = {name: time for name, time in result["peers"].items() if name.startswith(prefix)}
    name = min(peers, key=peers.get)
    return name, peers[name] / result["ours"]


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×" if ratio >= 1 else f"{ratio:.2g}×"


def line(result):
    name, ratio = fastest(result)
    target = ""
    if result["target"]:
        against, reached = fastest(result, result["against"] or "")
        other = "" if against == name else f" {against}"
        verdict = "met" if reached >= result["target"] else "**missed**"
        target = f"{times(result['target'])}{other}, {verdict}"
    peers = sorted(result["peers"].items(), key=lambda pair: pair[1])
    marked = {peer: peer + "†" * (peer in result["scaled"]) for peer in result["peers"]}
    others = ", ".join(f"{marked[peer]} {times(time / result['ours'])}" for peer, time in peers[1:])
    shown = times(ratio)
    if slowest := result.get("slowest"):
        shown = f"{times(ratio * result['ours'] / slowest)[:-1]}–{shown}"
    label = result["name"] + " (not fused)" * (result["fused"] is False)
    return (
        f"| {label} | {duration(result['ours'])} | {marked[name]} | {shown} | {target} | {others} |"
    )


def machine():
    cpu = next(
        x.split(": ")[1]
        for x in Path("/proc/cpuinfo").read_text().splitlines()
        if "model name" in x
    )
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    return f"{cpu} ({HOST.open()}); Python {platform.python_version()}, {versions}"


def chart(results):
    import matplotlib.pyplot as plt

    rows = sorted(results, key=lambda result: fastest(result)[1])
    figure, ax = plt.subplots(figsize=(8, 1 + 0.17 * len(rows)), layout="constrained")
    ratios = [fastest(result)[1] for result in rows]
    colours = ["#0072B2" if ratio >= 1 else "#D55E00" for ratio in ratios]
    ax.barh([r["name"] for r in rows], [ratio - 1 for ratio in ratios], left=1, color=colours)
    for y, ratio in enumerate(ratios):
        ax.text(max(ratio, 1) * 1.1, y, times(ratio), va="center", size=7)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="Fastest peer's time over mcxp's", ylim=(-1, len(rows)))
    ax.set_xlim(min(ratios) / 2, max(ratios) * 4)
    ax.tick_params(axis="y", labelsize=7, length=0)
    figure.savefig(DOCS / "images" / "benchmarks.png", dpi=110)


def _other_tools(result):
    """A row's peers without mcxp's own calls, which stay out of the summary and the chart."""
    return {name: time for name, time in result["peers"].items() if not name.startswith("mcxp")}


def _ratios(results, tuned):
    """Each row's ratio to its fastest peer of one kind."""
    for result in results:
        peers = [
            time
            for name, time in result["peers"].items()
            if any(word in name for word in TUNED) == tuned
        ]
        if peers:
            yield min(peers), min(peers) / result["ours"]


def summary(results):
    rows = []
    for kind, tuned in (("Code tuned for the suite", True), ("Library calls", False)):
        pairs = list(_ratios(results, tuned))
        ratios, slow = [r for _, r in pairs], [r for time, r in pairs if time >= SLOW_ENOUGH]
        figures = statistics.geometric_mean(ratios), statistics.median(ratios)
        rows.append(
            [kind, len(ratios), *map(times, figures), f"{sum(r < 2 for r in slow)} of {len(slow)}"]
        )
    header = ["Peers", "Rows", "Geometric mean", "Median", "Under 2×, where the peer takes 5 ms"]
    return table(header, rows)


def write(results, footprint):
    raced = [
        result | {"peers": peers}
        for result in results
        if result["group"] != "AVX2" and (peers := _other_tools(result))
    ]
    text = [
        "# Benchmark results",
        "`python bench/run.py` writes this page. [Performance](performance.md) has the method.",
        f"Machine: {machine()}.",
        "A ratio is the peer's best time over mcxp's. A range covers three runs of mcxp. A peer "
        "marked † ran part of the size, and its time was scaled up.",
        summary(raced),
        "![Each row's ratio to its fastest peer](images/benchmarks.png)",
    ]
    for group in dict.fromkeys(result["group"] for result in results):
        header = ["| Work | mcxp | Fastest peer | Ratio | Target | Other peers |", "|---" * 6 + "|"]
        text += [
            f"## {group}",
            "\n".join(header + [line(r) for r in results if r["group"] == group]),
        ]
    (DOCS / "benchmarks.md").write_text("\n\n".join([*text, footprint]) + "\n")
    chart(raced)
