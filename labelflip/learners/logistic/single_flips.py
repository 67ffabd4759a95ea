"""What refitting with each single label flipped does to a soft contrast, without a refit for most rows.

Flipping a row x by s moves the coefficients by d, where H d = s x - X' (counts * r(X d)) and r is what the
sigmoid has beyond its tangent. Write u = H^-1 s x, v = H^-1 grad(contrast), and a for the weight of each
steering row in the contrast. Then:

1. Exactly, change = s x'v + sum over rows j of c_j r_j(x_j'd), with c = a - counts * X v.
2. To second order, change = s x'v + u'Mu / 2, with M = X' diag(c * sigmoid'') X: one matrix for all rows.
3. What that leaves out is bounded through leverage h = x'H^-1 x, because |x_j'u| <= sqrt(h h_j). Its two
   leading terms are the cubic part of r, at most sqrt(h) u' X' diag(|c| slope sqrt(h_j)) X u / 6, and the
   bend in d, at most |Mu| sqrt(h u' X' diag(counts slope h_j) X u) / 2, where |.| is the norm of H^-1.
4. A row is refitted if that bound is over the tolerance, and only as closely as its score needs.
Where leverage is so high that no series can be trusted, the row is always refitted, and closely.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelflip.arrays import Bools, Floats, Ints, slope
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.curvature import WholeCurvature
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.influence import Influence
from labelflip.learners.logistic.solver import CONVERGED, problems_per_block, refit
from labelflip.progress import OnFraction, part_of
from labelflip.threads import in_parallel

_SERIES_LEVERAGE = 0.5
# Covers the terms past the leading ones, which shrink by about the leverage each.
_SAFETY = 1.5


@dataclass(frozen=True)
class _Series:
    """An entry for each distinct row."""

    first: Floats  # the effect of raising its label, to first order
    second: Floats  # the second-order term, which is the same for raising and lowering
    error: Floats  # a bound on the rest; infinite where there is none
    sensitivity: Floats  # a bound on the error that a refit leaves, for each unit of solver tolerance


def refit_effects(
    model: Influence, contrast: Contrast, rows: Ints, tolerance: float, advance: OnFraction
) -> tuple[Floats, Bools]:
    """The effect of flipping each of the training `rows` alone, and whether it took a refit.

    `tolerance` is in units of the 99th percentile of the effects' sizes.
    """
    if not isinstance(model.fit.curvature, WholeCurvature):  # The series needs every entry of the inverse.
        whole = WholeCurvature.at(model.learner.objective, model.fit.theta)
        model = replace(model, fit=replace(model.fit, curvature=whole))
    flips, twin = model.learner.twins(rows)
    patterns, at = np.unique(model.learner.pattern[flips], return_inverse=True)
    series = _expand(model, contrast, patterns, part_of(advance, 0, 0.2))
    effects = model.learner.signs[flips] * series.first[at] + series.second[at]
    error = series.error[at]

    unbounded = np.isinf(error) | (tolerance == 0)
    closely = np.full(np.count_nonzero(unbounded), np.clip(tolerance / 20, CONVERGED / 10, 1e-3))
    effects[unbounded] = _refit(model, contrast, flips[unbounded], closely, part_of(advance, 0.2, 0.4))
    error[unbounded] = 0

    allowed = tolerance * np.percentile(np.maximum(np.abs(effects) - error, 0)[twin], 99)
    doubtful = error > allowed
    enough = np.clip(allowed / (series.sensitivity[at][doubtful] + 1e-300), CONVERGED / 10, 0.1)
    effects[doubtful] = _refit(model, contrast, flips[doubtful], enough, part_of(advance, 0.4, 1))
    return effects[twin], (unbounded | doubtful)[twin]


def _refit(
    model: Influence, contrast: Contrast, flips: Ints, tolerances: Floats, advance: OnFraction
) -> Floats:
    learner, before = model.learner, contrast.value(model.tallies.soft)
    size = 2 * problems_per_block(learner.objective)
    # Rows that need about as many passes share a block.
    order = np.argsort(tolerances, kind="stable")
    effects = np.empty(len(flips))

    def refit_block(start: int) -> None:
        advance(start / len(flips))
        block = order[start : start + size]
        label_sums = model.fit.label_sums[:, None] + learner.shifts(flips[block], np.arange(len(block)) + 1)
        thetas = refit(learner.objective, label_sums, model.fit, tolerances[block])
        effects[block] = contrast.value(learner.tallier(model.steering).tally(thetas).soft) - before

    in_parallel(refit_block, range(0, len(flips), size), worthwhile=learner.is_large)
    return effects


def _expand(model: Influence, contrast: Contrast, patterns: Ints, advance: OnFraction) -> _Series:
    assert isinstance(model.fit.curvature, WholeCurvature)
    learner, theta, whiten = model.learner, model.fit.theta, model.fit.curvature.root
    validation = learner.tallier(model.steering)
    train = learner.objective.design
    counts = learner.objective.counts
    scored = train if len(patterns) == train.rows else train.take(patterns)
    inverse = whiten.T @ whiten
    soft, first = model.tallies.soft[0], model.raising_effects(contrast)

    # Where the training rows steer, the two parts of c are merged, and mostly cancel.
    steering = validation.row_weights(contrast.gradient(soft))
    if validation.design is train:
        parts = [_Rows.of(train, steering - counts * first, theta, inverse)]
    else:
        parts = [
            _Rows.of(train, -counts * first, theta, inverse),
            _Rows.of(validation.design, steering, theta, inverse),
        ]
    fitted = parts[0]
    leverage = fitted.leverage[patterns]
    advance(0.2)

    # A rate that divides by the decisions bends in the tallies as well.
    gradients = validation.gradients(theta)[:, :-1].reshape(train.width, -1)
    tally_bend = contrast.hessian(soft)
    bend = gradients @ tally_bend @ gradients.T + sum(part.design.gram(part.c * part.bend) for part in parts)
    cubic = sum(part.design.gram(np.abs(part.c) * part.slope * np.sqrt(part.leverage)) for part in parts)
    whitened_bend = whiten @ bend @ inverse
    matrices = [
        lambda: whiten.T @ whitened_bend,
        lambda: whitened_bend.T @ whitened_bend,
        lambda: inverse @ cubic @ inverse,
        lambda: inverse @ train.gram(counts * fitted.slope * fitted.leverage) @ inverse,
        lambda: inverse @ train.gram(counts * fitted.slope * first**2) @ inverse,
    ]

    def forms(number: int) -> Floats:
        advance(0.3 + 0.14 * number)
        return scored.quadratic_forms(matrices[number]())

    second, *squares = in_parallel(forms, range(len(matrices)), worthwhile=learner.is_large)
    bend_size, cubes, fourths, sensitivity = np.maximum(squares, 0)
    error = np.sqrt(leverage) * (cubes / 6 + np.sqrt(bend_size * fourths) / 2)
    if tally_bend.any():
        error += leverage * np.abs(scored.times(inverse @ gradients @ tally_bend)).sum(axis=1)
    error = np.where(leverage > _SERIES_LEVERAGE, np.inf, _SAFETY * error)
    return _Series(first[patterns], second / 2, error, 2 * _SAFETY * np.sqrt(sensitivity + bend_size))


@dataclass(frozen=True)
class _Rows:
    """What one set of rows brings to the sums over j."""

    design: Design
    c: Floats
    leverage: Floats
    bend: Floats  # sigmoid''
    slope: Floats  # the largest sigmoid' within a flip's reach, which bounds sigmoid'' and sigmoid''' too

    @classmethod
    def of(cls, design: Design, c: Floats, theta: Floats, inverse: Floats) -> "_Rows":
        log_odds = design.times(theta)
        leverage = np.maximum(design.quadratic_forms(inverse), 0)
        nearest = np.maximum(np.abs(log_odds) - np.sqrt(_SERIES_LEVERAGE * leverage), 0)
        return cls(design, c, leverage, -slope(log_odds) * np.tanh(log_odds / 2), slope(nearest))
