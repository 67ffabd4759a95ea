"""Minimises the objective for one set of labels, or for many at once.

One iteration serves both: L-BFGS in coordinates where a nearby Hessian is the identity. Its first step is
Newton's, and later ones learn how each problem's curvature differs from the shared one. A tolerance bounds
the Newton decrement, sqrt(gradient' H^-1 gradient): a row's log-odds are off by at most that times the
square root of its leverage.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.learners.logistic.curvature import Curvature, OwnCurvatures, curvature_at, not_converged
from labelflip.learners.logistic.objective import Objective

CONVERGED = 1e-5

_MEMORY = 6
_LONG_STEP = 4.0  # in a coefficient, which is about that in log-odds
_SHARED_PASSES = 30
_WARM_PASSES = 20
_PASSES_PER_HESSIAN = 12
_OWN_PASSES, _OWN_HESSIANS = 8, 4
_APART_PASSES, _APART_HESSIANS = 5, 5
_QUASI_NEWTON_HESSIANS = 5
_MAX_HESSIANS = 200


@dataclass(frozen=True)
class Fit:
    theta: Floats
    label_sums: Floats
    curvature: Curvature


def fit(objective: Objective, label_sums: Floats, tolerance: float = CONVERGED / 1000) -> Fit:
    """The optimum from a cold start, with the Hessian at the optimum."""
    objective = replace(objective, may_round=False)  # This is every refit's last resort.
    theta: Floats = np.zeros(objective.design.width)
    theta[0] = np.log((label_sums[0] + 0.5) / (objective.counts.sum() - label_sums[0] + 0.5))
    passes, was_converged = _PASSES_PER_HESSIAN * _patience(objective), False
    for number in range(_MAX_HESSIANS):
        curvature = curvature_at(objective, theta)
        # Near separation, L-BFGS can zigzag where plain damped Newton steps get through.
        memory = _MEMORY if number < _QUASI_NEWTON_HESSIANS or not curvature.is_exact else 0
        thetas, converged = _descend(
            objective, label_sums[:, None], theta, curvature, tolerance, passes, memory
        )
        theta = thetas[:, 0]
        if was_converged and converged[0]:
            return Fit(theta, label_sums, curvature)
        was_converged = converged[0]
    raise not_converged()


def refit(
    objective: Objective, label_sums: Floats, near: Fit, tolerance: float | Floats = CONVERGED
) -> Floats:
    """The optimum for each column of `label_sums`, on the factorisation of a nearby fit."""
    passes = (_SHARED_PASSES if label_sums.shape[1] > 1 else _OWN_PASSES) * _patience(objective)
    thetas, converged = _descend(objective, label_sums, near.theta, near.curvature, tolerance, passes)
    closest = min(CONVERGED, float(np.min(tolerance)))
    for column in np.flatnonzero(~converged):
        thetas[:, column] = _settle(objective, label_sums[:, column], thetas[:, column], closest).theta
    return thetas


def refit_apart(objective: Objective, label_sums: Floats, near: Fit, tolerance: float) -> Floats:
    """As `refit`, for optima too far apart to share a Hessian, on a design that `is_tiny`."""
    thetas, converged = _descend(objective, label_sums, near.theta, near.curvature, tolerance, _APART_PASSES)
    for _ in range(_APART_HESSIANS):
        if len(rest := np.flatnonzero(~converged)):
            own = OwnCurvatures.at(objective, starts := thetas[:, rest])
            thetas[:, rest], converged[rest] = _descend(
                objective, label_sums[:, rest], starts, own, tolerance, _APART_PASSES
            )
    for column in np.flatnonzero(~converged):
        thetas[:, column] = fit(objective, label_sums[:, column], tolerance).theta
    return thetas


def move(objective: Objective, label_sums: Floats, near: Fit, tolerance: float = CONVERGED) -> Fit:
    """A refit with a Hessian of its own, to serve as `near` for the refits around it."""
    passes = _WARM_PASSES * _patience(objective)
    thetas, converged = _descend(
        objective, label_sums[:, None], near.theta, near.curvature, tolerance, passes
    )
    if not converged[0]:
        # A saturated model has no curvature to go by, and is a worse start than none.
        return fit(objective, label_sums, tolerance)
    return Fit(thetas[:, 0], label_sums, curvature_at(objective, thetas[:, 0]))


def leap(objective: Objective, label_sums: Floats, near: Fit, tolerance: float) -> Fit:
    """A refit far from `near`, with a Hessian from around its optimum to serve the refits beside it."""
    step = near.curvature.solve(label_sums - near.label_sums)
    # Where a category's rows are all but certain, Newton's step is the change in odds, not in log-odds.
    theta = objective.design.centred(near.theta + np.sign(step) * np.log1p(abs(step)))
    return _settle(objective, label_sums, theta, tolerance)


def _settle(objective: Objective, label_sums: Floats, theta: Floats, tolerance: float) -> Fit:
    """From a guess, with a new Hessian every few passes. The last is from a little before the optimum."""
    for _ in range(_OWN_HESSIANS):
        curvature, passes = curvature_at(objective, theta), _OWN_PASSES * _patience(objective)
        thetas, converged = _descend(objective, label_sums[:, None], theta, curvature, tolerance, passes)
        theta = thetas[:, 0]
        if converged[0]:
            return Fit(theta, label_sums, curvature)
    return fit(objective, label_sums, tolerance)


def problems_per_block(objective: Objective) -> int:
    """How many refits to solve together: enough to spread the cost of reading X, and of Python."""
    design = objective.design
    return 32 if design.rows < 4_000 or design.is_dense else 16 if design.rows < 16_000 else 8


def _patience(objective: Objective) -> int:
    return 5 if objective.design.is_dense or objective.design.has_long_tail else 1


def _descend(
    objective: Objective,
    label_sums: Floats,
    start: Floats,
    curvature: Curvature,
    tolerance: float | Floats,
    passes: int,
    memory: int = _MEMORY,
) -> tuple[Floats, Bools]:
    """Each column's last iterate, and whether it converged. Columns drop out as they do.

    `start` has a column for each, or is one vector for all.
    """
    count, start = label_sums.shape[1], start.reshape(len(start), -1)
    theta = start + np.zeros(count)
    answer, converged = np.empty_like(theta), np.zeros(count, dtype=bool)
    columns: Ints = np.arange(count)
    length: Floats = np.ones(count)
    enough: Floats = length * np.maximum(tolerance, objective.resolution) ** 2
    finest = float(np.min(tolerance))
    # The objective is linear in the label sums, so one evaluation serves every column at a shared start.
    gradient = objective.gradient(start, label_sums[:, :1]) - (label_sums - label_sums[:, :1])
    # Vectors in whitened coordinates are stored by column, since NumPy is slow along short rows.
    gradient = np.asfortranarray(curvature.whiten(gradient))
    history: list[tuple[Floats, Floats]] = []
    for _ in range(passes):
        direction = _quasi_newton(gradient, history)
        promised = _dots(gradient, direction)
        done = np.maximum(promised, _dots(gradient, gradient)) <= enough
        if done.any():
            # The last Newton step is free, and Retrain's error bound counts on it.
            last_step = curvature.take(np.flatnonzero(done)).unwhiten(gradient[:, done])
            answer[:, columns[done]] = theta[:, done] - last_step
            converged[columns[done]] = True
            if done.all():
                return answer, converged
            rest = np.flatnonzero(~done)
            columns, curvature = columns[rest], curvature.take(rest)
            enough, length, promised = enough[rest], length[rest], promised[rest]
            theta, label_sums = theta.take(rest, axis=1), label_sums.take(rest, axis=1)
            gradient, direction = gradient[:, rest], direction[:, rest]
            history = [(s[:, rest], y[:, rest]) for s, y in history]

        step, promised = direction * -length, length * promised
        trial = theta + (shift := curvature.unwhiten(step))
        trial_gradient = np.asfortranarray(curvature.whiten(objective.gradient(trial, label_sums, finest)))
        change = trial_gradient - gradient
        bend = _dots(step, change)
        scale = np.where(bend > 0, bend, np.inf) ** -0.5
        history.append((step * scale, change * scale))
        del history[: max(0, len(history) - memory)]
        # The slopes at a step's two ends give its rise, as for a parabola. That can mislead only if a long
        # step ends uphill: the objective is convex, so one that ends downhill has fallen all the way.
        rise = bend / 2 - promised
        if (doubtful := (bend > promised) & (rise < 0) & (np.abs(shift).max(axis=0) > _LONG_STEP)).any():
            start_value, end_value = (
                objective.value(end[:, doubtful], label_sums[:, doubtful]) for end in (theta, trial)
            )
            rise[doubtful] = end_value - start_value
        if (descends := rise <= -1e-4 * promised).all():
            theta, gradient, length = trial, trial_gradient, np.ones(len(columns))
        else:
            theta, gradient = np.where(descends, trial, theta), np.where(descends, trial_gradient, gradient)
            length = np.where(descends, 1.0, length * np.clip(_shortening(promised, rise), 0.1, 0.5))
    answer[:, columns] = theta
    return answer, converged


def _shortening(promised: Floats, rise: Floats) -> Floats:
    """Where the parabola through a failed step has its minimum, as a share of that step."""
    return np.asarray(promised / (2 * (promised + np.abs(rise)) + 1e-300))


def _quasi_newton(gradient: Floats, history: list[tuple[Floats, Floats]]) -> Floats:
    """The L-BFGS two-loop recursion for every column at once, from pairs scaled so that step'change = 1."""
    direction = gradient.copy(order="F")
    shares = []
    for step, change in reversed(history):
        shares.append(_dots(step, direction))
        direction -= change * shares[-1]
    for step, change in history:
        direction += step * (shares.pop() - _dots(change, direction))
    return direction


def _dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.vecdot(left, right, axis=0)
    return dots
