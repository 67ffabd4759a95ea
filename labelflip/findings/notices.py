"""Says in words what a reader of the figures must not miss."""

from collections.abc import Iterator

from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.fairness.goal import beats_chance, is_within
from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.results import CarryOver, Figures, Holdout, Notice, Point, Stop

# A model that keeps less than this share of the gain has not benefited in any way that a user would accept.
_KEPT_GAIN = 0.5

NO_REHEARSAL = Notice(
    code="no_rehearsal",
    message="With some rows set aside, too few were left to fit a useful model, so there is no rehearsal.",
)


def about_baseline(experiment: Experiment) -> Iterator[Notice]:
    """Groups too small to count, sides that look swapped, and a starting gap that could be noise."""
    problem = experiment.problem
    figures = experiment.baseline.validation
    fairness = experiment.validation.fairness
    compared, tolerance = fairness.compared.T, experiment.options.tolerance
    if left_out := [name for name, counts in zip(problem.groups, compared, strict=True) if not counts.all()]:
        yield Notice(
            code="small_groups",
            message=f"These groups have fewer than {MIN_GROUP_ROWS} steering rows, or none to take a rate "
            f"over, so they are left out of the gap and do not steer: {', '.join(left_out)}.",
        )
    assert figures.gap is not None
    assert figures.gap_interval is not None
    # Passing less often harms a group. A lower share among those who pass, such as precision, need not.
    lower_is_worse = any(rate.among_rows.any() for rate in fairness.rates)
    if fairness.two_sided and lower_is_worse and figures.gap > 0 and not is_within(figures.gap, tolerance):
        yield Notice(
            code="privileged_worse_off",
            message=f"The group declared as privileged is the worse off (gap {figures.gap:+.3f}). "
            "The ranking works to close the gap all the same.",
        )
    low, high = figures.gap_interval
    if low <= 0 <= high:
        yield Notice(
            code="gap_not_significant",
            message=f"The starting gap of {figures.gap:+.3f} cannot be told from zero: its 95% interval runs "
            f"from {low:+.3f} to {high:+.3f}. Flips may only chase noise.",
        )


def about_stop(stop: Stop, options: RankOptions) -> Iterator[Notice]:
    """Why the stop is not reached, if it is not."""
    figures = stop.validation
    if not beats_chance(figures):
        yield Notice(
            code="stop_no_better_than_chance",
            message=f"At {stop.flips:,} flips the model is no better than chance (balanced accuracy "
            f"{figures.balanced_accuracy:.3f}), so its small gap is of no use. Try another method.",
        )
    elif not stop.reached and options.max_accuracy_loss is not None:
        yield Notice(
            code="accuracy_bound",
            message=f"No set of flips was found that reaches the tolerance within max_accuracy_loss. "
            f"The stop is the fairest set within that bound, with a gap of {figures.gap:+.3g}. "
            "Widen the bound or the tolerance.",
        )
    elif not stop.reached:
        remedy = "" if options.method == "fewest_flips" else "the method fewest_flips, or "
        yield Notice(
            code="not_reached",
            message=f"The gap never comes within {options.tolerance:g}. The stop is the fairest count "
            f"found, with a gap of {figures.gap:+.3g}. Try {remedy}a wider tolerance.",
        )


def about_unseen_rows(run: Holdout, tolerance: float) -> Iterator[Notice]:
    """Whether test rows bear out the gain. `run` is the rehearsal, or a job that was given test rows."""
    before, after = run.baseline.test, run.stop.test
    if not (run.stop.flips and before and after and before.gap is not None and after.gap is not None):
        return
    assert after.gap_interval is not None
    low, high = after.gap_interval
    stays_unfair = run.stop.reached and not is_within(min(max(low, 0), high), tolerance)
    if stays_unfair or not _keeps_gain(before, after, run.baseline.validation, run.stop.validation):
        yield Notice(
            code="gain_not_confirmed",
            message=f"The test rows do not bear out the gain: their gap went from {before.gap:+.3f} to "
            f"{after.gap:+.3f} (95% interval {low:+.3f} to {high:+.3f}).",
        )


def about_carry_over(other: CarryOver, baseline: Point, stop: Stop, options: RankOptions) -> Iterator[Notice]:
    """Whether another model loses most of what the flips gain."""
    before, after = other.before.validation, other.after.validation
    if before.gap is None or after.gap is None or is_within(after.gap, options.tolerance) or not stop.flips:
        return
    if _keeps_gain(before, after, baseline.validation, stop.validation):
        return
    movement = f"its gap goes from {before.gap:+.3f} to {after.gap:+.3f}"
    if other.model == "without_group":
        names = " and ".join(options.group.names)
        yield Notice(
            code="gain_needs_group",
            message=f"Most of the gain disappears for a model that does not see {names}: {movement}. "
            f"If yours does not, add {names} to exclude and rank again.",
        )
    else:
        yield Notice(
            code="gain_lost_on_trees",
            message=f"Most of the gain disappears for gradient-boosted trees: {movement}. "
            "The flips were chosen for a linear model, so check your own before relying on them.",
        )


def _keeps_gain(before: Figures, after: Figures, promised_before: Figures, promised_after: Figures) -> bool:
    """Whether the gap shrinks by at least half the share that it does on the steering rows."""
    start, end, promised_start, promised_end = (
        abs(figures.gap or 0.0) for figures in (before, after, promised_before, promised_after)
    )
    return (start - end) * promised_start >= _KEPT_GAIN * (promised_start - promised_end) * start
