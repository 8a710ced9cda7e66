"""An A/B test in which users, not visits, were assigned: users are the clusters.

Usage: python ab_test.py [USERS]
"""

import sys

import numpy as np

import mcxp

users = int(float(sys.argv[1])) if len(sys.argv) > 1 else 20_000
rng = np.random.default_rng(0)

# Some users click far more than others. The treatment adds 0.02 to the chance of a click.
treated = rng.random(users) < 0.5
chance = 0.9 * rng.beta(1, 4, users) + 0.02 * treated
user = np.repeat(np.arange(users), rng.geometric(0.1, users))
visits = {
    "user": user,
    "arm": np.where(treated, "treatment", "control")[user],
    "phone": (rng.random(users) < 0.6)[user],
    "click": rng.random(user.size) < chance[user],
}


def rate(click):
    return click.mean()


by_user = mcxp.bootstrap(visits, rate, compare="arm", clusters="user", rng=1)["treatment"]
by_visit = mcxp.bootstrap(visits, rate, compare="arm", rng=1)["treatment"]
print(by_user)
print(f"p-value: {by_user.pvalue():.4f}")
print(f"standard error by user: {by_user.standard_error:.4f}")
print(f"standard error by visit: {by_visit.standard_error:.4f} (too small)")

print("\nThe relative lift, on phones and elsewhere")
print(
    mcxp.bootstrap(visits, rate, by="phone", compare="arm", relative=True, clusters="user", rng=1)
)
