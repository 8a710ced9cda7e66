"""Draws docs/images/methods.png: each method's error against its time, on one thread.

python bench/picture_methods.py
"""

import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pages
from matplotlib.ticker import NullFormatter
from method_cases import AWKWARD, INTEGRALS, RARE

CASES = {
    "Smooth: a European call": AWKWARD["European call"],
    "Peaked: a Gaussian in 6 dimensions": INTEGRALS["Peak, d = 6"],
    "Rare: the largest of 20 normals > 5.5": RARE["Largest of 20 normals > 5.5"],
}
STYLES = {
    "mc": {"color": "#7f7f7f", "marker": "o"},
    "sobol": {"color": "#0072b2", "marker": "s"},
    "vegas": {"color": "#009e73", "marker": "^"},
    "importance": {"color": "#d55e00", "marker": "D"},
    "auto": {"color": "black", "marker": "x", "linestyle": ":"},
}
LONGEST = 0.25  # seconds, after which no longer run is made


def curve(case, method):
    """Processor seconds, and the relative 95% half-width, of the runs that vouch for theirs."""
    points, seconds = [], 0
    for n in (2**k for k in range(18, 34, 2)):
        if seconds > LONGEST:
            break
        for _ in range(2 if seconds < LONGEST / 8 else 1):  # the first may compile
            began = time.process_time()
            result = case.run(n=n, method=method, rng=1, workers=1)
            seconds = time.process_time() - began
        low, high = result.confidence_interval
        if result.converged and result.value > 0:
            points.append((seconds, (high - low) / 2 / case.truth))
    return np.reshape(points, (-1, 2)).T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), sharex=True, layout="constrained")
    for ax, (title, case) in zip(axes, CASES.items(), strict=True):
        for method, style in STYLES.items():
            ax.loglog(*curve(case, method), label=f'"{method}"', markersize=5, **style)
        ax.set(xlabel="Processor seconds, pilots included")
        ax.set_title(title, fontsize=11)
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("Relative 95% half-width")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(pages.DOCS / "images" / "methods.png", dpi=110)
