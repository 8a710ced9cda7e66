"""When will a building project finish, given three-point estimates for its tasks?

Usage: python project_schedule.py [SAMPLES]
"""

import sys

import numpy as np

import mcxp

DEADLINE = 130  # working days


def finish(permit, design, ground, frame, services, interior, rain_days):
    start = np.maximum(permit, design)
    shell = start + ground + frame + rain_days
    return shell + np.maximum(services, interior)


inputs = {
    "permit": mcxp.PERT(10, 15, 40),
    "design": mcxp.PERT(15, 20, 30),
    "services": mcxp.PERT(15, 25, 45),
    "interior": mcxp.PERT(20, 28, 40),
    # The longer the outdoor work lasts, the more days it loses to rain.
    "rain_days": mcxp.Poisson(lambda ground, frame: 0.1 * (ground + frame)),
}
# One crew does both of these, so a delay in one makes a delay in the other likely.
inputs |= mcxp.correlated(
    {"ground": mcxp.PERT(10, 15, 35), "frame": mcxp.PERT(25, 35, 60)}, 0.6, kind="spearman"
)

n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e7
print(f"Mean days: {mcxp.simulate(finish, inputs, n, rng=1).value:.2f}")
late = mcxp.simulate(lambda **days: finish(**days) > DEADLINE, inputs, n, rng=1)
print(f"Chance of missing day {DEADLINE}: {late.value:.4f}")
promise = mcxp.simulate(finish, inputs, n, statistic=lambda days: np.quantile(days, 0.9), rng=1)
print(f"Day to promise, nine times in ten: {promise.value:.1f}")
