"""A small study of users within sites, and helpers for its groups."""

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)
N = 40
# Sites and users, in no order. Each user is at one site.
USER = RNG.permutation(np.r_[range(12), range(12), RNG.integers(12, size=16)])
USER = pd.factorize(USER)[0]
SITE = USER % 2
Y = np.round(RNG.normal(size=(N, 8)) + 5 * SITE[:, None], 1)
V = np.round(RNG.lognormal(size=N) + SITE, 1)


def apart(values, group):
    return tuple(values[group == at] for at in range(group.max() + 1))


def weighted_gap(summary, y, group, strata):
    cells = [[y[(strata == h) & (group == g)] for g in (0, 1)] for h in set(strata)]
    cells = [(a, b) for a, b in cells if len(a) and len(b)]
    weights = [len(a) * len(b) / (len(a) + len(b)) for a, b in cells]
    return np.average([summary(a) - summary(b) for a, b in cells], weights=weights)
