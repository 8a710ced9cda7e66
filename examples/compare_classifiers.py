"""Is one classifier better than another? Score both on the same test set, and resample its rows.

Usage: python compare_classifiers.py [CASES]
"""

import sys

import numpy as np

import mcxp
from mcxp.statistics import average_precision, f1, roc_auc

cases = int(float(sys.argv[1])) if len(sys.argv) > 1 else 20_000
rng = np.random.default_rng(0)

# Both models find the same cases hard. The new one separates the classes a little better.
fraud = rng.random(cases) < 0.2
shared = 0.95 * rng.normal(size=cases)
old, new = (gap * fraud + shared + 0.3 * rng.normal(size=cases) for gap in (1.4, 1.5))


def scores(fraud, score):
    return {
        "AUC": roc_auc(fraud, score),
        "average precision": average_precision(fraud, score),
        "F1": f1(fraud, score > 1),
    }


def gains(fraud, old, new):
    before, after = scores(fraud, old), scores(fraud, new)
    return {name: after[name] - before[name] for name in before}


gain = mcxp.bootstrap((fraud, old, new), gains, paired=True, rng=1)
print("The new model less the old one")
print(gain)

# Two intervals that overlap prove nothing, since the models' errors move together.
alone = [mcxp.bootstrap((fraud, score), roc_auc, paired=True, rng=1) for score in (old, new)]
apart = np.hypot(*(result.standard_error for result in alone))
print(f"\ngain in AUC: {gain['AUC'].value:.4f}")
print(f"p-value: {gain['AUC'].pvalue():.4f}")
print(f"standard error of the gain: {gain['AUC'].standard_error:.5f}")
print(f"standard error if the pairing is ignored: {apart:.5f}")
