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
visits = {"user": user, "treated": treated[user], "click": rng.random(user.size) < chance[user]}


def lift(click, treated):
    return click[treated].mean() - click[~treated].mean()


by_user = mcxp.bootstrap(visits, lift, clusters="user", rng=1)
by_visit = mcxp.bootstrap(visits, lift, rng=1)
print(by_user)
print(f"standard error by user: {by_user.standard_error:.4f}")
print(f"standard error by visit: {by_visit.standard_error:.4f} (too small)")
