"""The search's prices, against SciPy's minimiser."""

from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from labelflip.ranking.methods.prices import Pricing


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("groups", "rows", "cap"), [(2, 500, 30), (6, 500, 30), (6, 500, 0.1), (3, 60_000, 30)]
)
def test_repeated_pricing_reaches_the_optimum(seed, groups, rows, cap):
    random = np.random.default_rng(seed)
    goals = np.array([ahead - behind for ahead, behind in permutations(np.eye(groups), 2)])
    effects = random.normal(size=(rows, groups)) * np.geomspace(1, 10, groups)
    weights, support, step = np.full(rows, 1 / rows), random.normal(-2, 1, rows), 2.0
    target = goals @ random.normal(0, 0.2, groups) + 0.01

    def dual(prices):
        proposed = support - step * (effects @ goals.T @ prices + 1)
        value = weights @ np.logaddexp(0, proposed) / step + prices @ target
        return value, target - goals @ (weights * expit(proposed) @ effects)

    prices, caps = np.zeros(len(goals)), np.full(len(goals), cap)
    best = minimize(dual, prices, jac=True, bounds=[(0, cap)] * len(goals), tol=1e-13)
    gain = dual(prices)[0] - best.fun
    for _ in range(5):
        prices = Pricing(goals, effects, weights, support, step, target).prices(prices, caps)
    assert ((prices >= 0) & (prices <= cap)).all()
    assert dual(prices)[0] - best.fun <= 1e-3 * gain
