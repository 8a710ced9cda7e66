"""The bootstrap by groups and arms. A race's size is its number of resamples."""

import numpy as np
from harness import Race, row

import mcxp


@row("Bootstrap", "20 groups × 3 arms × 3 metrics, 10⁶ rows", target=1 / 3)
def groups():
    rng, n = np.random.default_rng(0), 10**6
    frame = {
        "country": np.array([f"country {k}" for k in range(20)])[rng.integers(20, size=n)],
        "arm": rng.choice(["A", "B", "C"], n),
        "spend": rng.lognormal(size=n),
        "seconds": rng.exponential(size=n),
        "bought": rng.random(n) < 0.1,
    }

    def metrics(spend, seconds, bought):
        return {"spend": spend.mean(), "seconds": seconds.mean(), "bought": bought.mean()}

    def ours(count):
        found = mcxp.bootstrap(
            frame, metrics, by="country", compare="arm", n_resamples=count, rng=1
        )
        return found["country 0", "B"]["spend"]

    def one_metric(count):
        return mcxp.bootstrap(frame["spend"], n_resamples=count, rng=1)

    return Race(9999, ours, {"mcxp, one metric on all rows": one_metric}, compare=False)
