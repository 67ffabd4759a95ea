"""What refitting with each single label flipped does to a soft contrast, by the cheapest way that will do.

Most rows need only the series. Where its bound is over the tolerance, the row is refitted on the rows of
highest leverage, or failing that on all, and only as closely as its score needs. Where there is no bound,
it is refitted closely.
"""

from collections.abc import Callable

import numpy as np

from labelflip.arrays import Bools, Floats, Ints, slope
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.design import LONG_TAIL
from labelflip.learners.logistic.influence import Influence
from labelflip.learners.logistic.series import Series, weighted_rows
from labelflip.learners.logistic.solver import CONVERGED, problems_per_block, refit
from labelflip.progress import OnFraction, part_of
from labelflip.threads import in_parallel

# Of the rows. Without their groups, acs needs the first two for nearly every doubtful flip, and adult all.
_EXACT_SHARES = (1 / 27, 1 / 9, 1 / 3)
_USEFUL_LEVERAGE = 0.2  # Where the mean is above this, the series settles hardly any row.
# With no series there is no bound. On generated postcodes and job titles, with C from 1 to 300, these kept
# every score within a third of its tolerance. A flip that moves its row's log-odds further is solved closely.
_SLACK, _FAR_MOVE = 4, 1.5


def plainly_refits_every_row(rows: int, levels: int) -> bool:
    """As `_refits_every_row`, but before any fit: no row's slope is over a quarter."""
    return levels >= LONG_TAIL and levels > _USEFUL_LEVERAGE * rows / 4


def _refits_every_row(model: Influence) -> bool:
    """Whether the table is so wide, with so few rows for each column, that the series does not pay."""
    design = model.learner.objective.design
    return bool(design.has_long_tail and design.width > _USEFUL_LEVERAGE * slope(model.log_odds).sum())


def refit_effects(
    model: Influence, contrast: Contrast, rows: Ints, tolerance: float, advance: OnFraction
) -> tuple[Floats, Bools]:
    """The effect of flipping each of the training `rows` alone, and whether it took a refit.

    `tolerance` is in units of the 99th percentile of the effects' sizes.
    """
    learner = model.learner
    flips, twin = learner.twins(rows)
    if _refits_every_row(model):
        return _refit_every(model, contrast, flips, tolerance, advance)[twin], np.ones(len(rows), dtype=bool)
    series, at = Series.of(model, contrast), learner.pattern[flips]
    effects = learner.signs[flips] * series.first[at] + series.second[at]
    model, error = series.model, series.error(at)

    unbounded = np.isinf(error) | (tolerance == 0)
    effects[unbounded] = _refit(
        model, contrast, flips[unbounded], _close(tolerance), part_of(advance, 0.2, 0.4)
    )
    error[unbounded] = 0

    allowed = tolerance * np.percentile(np.maximum(np.abs(effects) - error, 0)[twin], 99)
    enough = np.clip(allowed / (series.sensitivity[at] + 1e-300), CONVERGED / 10, 0.1)
    left, design = np.flatnonzero(error > allowed), learner.objective.design
    for number, share in enumerate(_EXACT_SHARES):
        cut = float(np.quantile(series.leverage, 1 - share))
        if len(left) < design.width / 4 or design.cells < design.width**2 or cut == series.leverage.max():
            break  # Setting up would take longer than it saves.
        fits = series.error(at[left], cut) <= allowed / 2
        settled, left = left[fits], left[~fits]
        progress = part_of(advance, 0.4 + 0.15 * number, 0.55 + 0.15 * number)
        # Step 1 of the series gains a second Newton step, which shrinks the error by about the leverage.
        rough = np.minimum(enough[settled] / 2 / np.sqrt(series.leverage[at[settled]]), 0.1)
        effects[settled] = _refit_partly(series, cut, flips[settled], rough, progress)
    effects[left] = _refit(model, contrast, flips[left], enough[left], part_of(advance, 0.85, 1))
    return effects[twin], (unbounded | (error > allowed))[twin]


def _close(tolerance: float) -> float:
    return float(np.clip(tolerance / 100, CONVERGED / 10, 1e-3))


def _refit(
    model: Influence, contrast: Contrast, flips: Ints, tolerances: Floats | float, advance: OnFraction
) -> Floats:
    def effects(shifts: Floats, tolerances: Floats) -> Floats:
        label_sums = model.fit.label_sums[:, None] + shifts
        return _change(model, contrast, refit(model.learner.objective, label_sums, model.fit, tolerances))

    return _in_blocks(model, flips, tolerances, effects, advance)


def _refit_partly(series: Series, cut: float, flips: Ints, tolerances: Floats, advance: OnFraction) -> Floats:
    model, problem = series.model, series.partly_exact(cut)

    def effects(shifts: Floats, tolerances: Floats) -> Floats:
        thetas = refit(problem.objective, problem.label_sums[:, None] + shifts, model.fit, tolerances)
        return problem.beyond_first_order(thetas - model.fit.theta[:, None])

    first = model.learner.signs[flips] * series.first[model.learner.pattern[flips]]
    return first + _in_blocks(model, flips, tolerances, effects, advance, widen=8)


def _refit_every(
    model: Influence, contrast: Contrast, flips: Ints, tolerance: float, advance: OnFraction
) -> Floats:
    """Rough refits, less what their leftover gradient would still do to the contrast."""
    objective, fit, direction = model.learner.objective, model.fit, model.direction(contrast)
    first = objective.design.times(direction)
    largest = max(np.abs(c).max() for _, c in weighted_rows(model, contrast, first))
    allowed = tolerance * np.percentile(np.abs(first[model.learner.pattern[flips]]), 99)

    def effects(shifts: Floats, tolerances: Floats) -> Floats:
        label_sums = fit.label_sums[:, None] + shifts
        thetas = refit(objective, label_sums, fit, tolerances)
        if (far := np.einsum("ij,ij->j", thetas - fit.theta[:, None], shifts) > _FAR_MOVE).any():
            thetas[:, far] = refit(objective, label_sums[:, far], fit, _close(tolerance))
        leftover: Floats = direction @ objective.gradient(thetas, label_sums)
        return _change(model, contrast, thetas) - leftover

    enough = np.clip(_SLACK * allowed / (largest + 1e-300), CONVERGED / 10, 0.05)
    return _in_blocks(model, flips, float(enough), effects, advance)


def _change(model: Influence, contrast: Contrast, thetas: Floats) -> Floats:
    after = model.learner.tallier(model.steering).tally(thetas)
    return contrast.value(after.soft) - contrast.value(model.tallies.soft)


def _in_blocks(
    model: Influence,
    flips: Ints,
    tolerances: Floats | float,
    solve: Callable[[Floats, Floats], Floats],
    advance: OnFraction,
    widen: int = 2,
) -> Floats:
    """Gives `solve` what each flip of a block adds to the label sums, and its tolerance."""
    learner, tolerances = model.learner, np.broadcast_to(tolerances, len(flips))
    size = widen * problems_per_block(learner.objective)
    order = np.argsort(tolerances, kind="stable")  # Rows that need about as many passes share a block.
    effects = np.empty(len(flips))

    def solve_block(start: int) -> None:
        advance(start / len(flips))
        block = order[start : start + size]
        effects[block] = solve(learner.shifts(flips[block], np.arange(len(block)) + 1), tolerances[block])

    in_parallel(solve_block, range(0, len(flips), size), worthwhile=learner.is_large)
    return effects
