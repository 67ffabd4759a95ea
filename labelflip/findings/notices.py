"""Says in words what a reader of the figures must not miss."""

from collections.abc import Iterable, Iterator

from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.fairness.goal import MAX_ACCURACY_LOSS, Goal
from labelflip.fairness.metrics import RATES
from labelflip.learners.experiment import Experiment
from labelflip.options import ProblemOptions, RankOptions
from labelflip.problem.leaks import LEAK
from labelflip.results import AboutVotes, CarryOver, Figures, Holdout, Notice, Point, SideEffects, Stop
from labelflip.wording import listing, points, shorten

# A model that keeps less than this share of the gain has not benefited in any way that a user would accept.
_KEPT_GAIN = 0.5

NO_REHEARSAL = Notice(
    code="no_rehearsal",
    message="With some rows set aside, too few were left to fit a useful model, so none were checked.",
)


def about_baseline(experiment: Experiment) -> Iterator[Notice]:
    """Groups too small to count, sides that look swapped, and a starting gap that could be noise."""
    problem = experiment.problem
    figures = experiment.baseline.validation
    fairness = experiment.validation.fairness
    compared, kind = fairness.compared.T, "validation" if problem.row_counts.validation else "training"
    if left_out := [name for name, counts in zip(problem.groups, compared, strict=True) if not counts.all()]:
        yield Notice(
            code="small_groups",
            message=f"These groups have fewer than {MIN_GROUP_ROWS} {kind} rows, or none to take a rate "
            f"over, so they are left out of the gap: {', '.join(left_out)}.",
        )
    assert figures.gap is not None
    assert figures.gap_interval is not None
    lower_is_worse = any(rate.lower_is_worse for rate in fairness.rates)
    rates = [figures.rates[rate.name] for rate in fairness.rates]
    is_swapped = fairness.two_sided and all(
        (each["protected"] or 0) > (each["privileged"] or 0) for each in rates
    )
    if is_swapped and lower_is_worse and not experiment.goal.is_met(figures):
        yield Notice(
            code="privileged_worse_off",
            message=f"The group declared as privileged is the worse off, by "
            f"{points(figures.gap, signed=False)} points. The ranking works to close the gap all the same.",
        )
    guessing = experiment.validation.totals.sum(axis=0).min() / len(experiment.validation.rows)
    if 1 - figures.accuracy < (1 - LEAK) * guessing:
        yield Notice(
            code="near_perfect_model",
            message=f"The model is right on {figures.accuracy:.1%} of the rows. If features that were "
            "recorded after the label give it away together, they hide the gap: list them in exclude.",
        )
    low, high = figures.gap_interval
    if could_be_chance(figures, experiment.options):
        yield Notice(
            code="gap_not_significant",
            message=f"The starting gap of {points(figures.gap)} points cannot be told from zero: its 95% "
            f"interval runs from {points(low)} to {points(high)}. Flips may only chase noise.",
        )


def could_be_chance(figures: Figures, options: ProblemOptions) -> bool:
    """Whether the gap's interval holds zero, other than by spanning two sure gaps of opposite sign."""
    if figures.gap_interval is None or not figures.gap_interval[0] <= 0 <= figures.gap_interval[1]:
        return False
    if not options.group.has_two_sides or figures.rate_intervals is None:
        return True
    sides = (figures.rate_intervals[rate.name].values() for rate in RATES[options.metric])
    return not any(one and other and (one[1] < other[0] or other[1] < one[0]) for one, other in sides)


def about_annotators(found: AboutVotes, baseline: Point) -> Iterator[Notice]:
    """Who labels one group unlike the others do, and what that does to the gap."""
    if flagged := [each.annotator for each in found.annotators if each.flagged]:
        gap, without = baseline.validation.gap, found.gap_without_flagged
        effect = f" Without their votes, the gap of {points(gap)} points would be {points(without)}." * (
            without is not None
        )
        yield Notice(
            code="annotators_lean",
            message="These annotators label one group more or less favourably than the others do, by more "
            f"than chance: {listing(flagged)}.{effect} That does not say who is right.",
        )


def about_stop(
    experiment: Experiment, stop: Stop, tried: Iterable[Point], options: RankOptions
) -> Iterator[Notice]:
    """Why the stop is not reached, if it is not, and whether it comes at the worst-off group's cost."""
    before, figures, goal = experiment.start, stop.validation, experiment.goal
    flaw, at = experiment.safeguards.flaw(figures), f"At {stop.flips:,} flips"
    if flaw == "no_better_than_chance":
        yield Notice(
            code="stop_no_better_than_chance",
            message=f"{at} the model is no better than chance (balanced accuracy "
            f"{figures.balanced_accuracy:.1%}), so its small gap is of no use. Try another method.",
        )
    elif flaw == "ruined":
        yield Notice(
            code="stop_ruins_model",
            message=f"{at} accuracy has gone from {before.accuracy:.1%} to {figures.accuracy:.1%}, and "
            f"balanced accuracy from {before.balanced_accuracy or 0:.1%} to "
            f"{figures.balanced_accuracy or 0:.1%}, so the small gap is of no use. "
            "Try another method, or an easier goal.",
        )
    elif not (stop.reached or goal.is_met(figures)) and options.max_accuracy_loss is not None:
        yield Notice(
            code="accuracy_bound",
            message=f"No set of flips was found that gives {goal} within max_accuracy_loss. The stop is the "
            f"fairest set within that bound, where {goal.reading(figures)}. Ease the bound or the goal.",
        )
    elif not (stop.reached or goal.is_met(figures)):
        best = "fewest_flips" if experiment.is_logistic else "least_harm"
        remedies = [f"the method {best}"] * (options.method != best)
        is_spent = len(experiment.tried) >= options.max_refits and not experiment.is_logistic
        is_harmful = any(goal.is_met(point.validation) for point in tried)
        remedies += ["more max_refits"] * (is_spent and not is_harmful)
        harm = " Those that meet the goal ruin the model, or lower the worst-off group." * is_harmful
        remedies += ["a lower min_ratio" if goal.is_ratio else "a wider tolerance"]
        yield Notice(
            code="not_reached",
            message=f"No count of flips was found that gives a sound model with {goal}.{harm} The stop is "
            f"the fairest one left, where {goal.reading(figures)}. Try {', or '.join(remedies)}.",
        )
    if experiment.safeguards.lowers_worst_off(figures) and flaw in (None, "worst_off_lowered"):
        yield Notice(
            code="worst_off_lowered",
            message=f"{at} the group that was worst off has a lower rate than it started with: the gap "
            "closes only because the others lose more. Compare other methods.",
        )


def about_side_effects(effects: SideEffects) -> Iterator[Notice]:
    """Subgroups in which the model loses as much accuracy as would ruin it overall."""
    for each in effects.subgroups:
        rate, accuracy = each.selection_rate, each.accuracy
        if (accuracy.before or 0.0) - (accuracy.after or 0.0) > MAX_ACCURACY_LOSS:
            yield Notice(
                code="subgroup_distorted",
                message=f"For the {each.rows:,} rows with {shorten(each.description)}, favourable decisions "
                f"go from {rate.before:.0%} to {rate.after:.0%}, where {each.labelled_favorable:.0%} of the "
                f"labels are favourable. Accuracy there falls from {accuracy.before:.0%} to "
                f"{accuracy.after:.0%}.",
            )


def about_unseen_rows(run: Holdout, goal: Goal) -> Iterator[Notice]:
    """Whether test rows bear out the gain. `run` is the rehearsal, or a job that was given test rows."""
    before, after = run.baseline.test, run.stop.test
    if not (run.stop.flips and before and after and before.gap is not None and after.gap is not None):
        return
    least, _ = goal.unfairness_interval(after) or (0.0, 1.0)
    stays_unfair = run.stop.reached and not goal.allows(least)
    if stays_unfair or not _keeps_gain(before, after, run.baseline.validation, run.stop.validation):
        yield Notice(
            code="gain_not_confirmed",
            message=f"The unseen rows do not show the gain: before the flips {goal.reading(before)}, "
            f"and at the stop {goal.reading(after)}.",
        )


def about_carry_over(other: CarryOver, baseline: Point, stop: Stop, options: RankOptions) -> Iterator[Notice]:
    """Whether another model loses most of what the flips gain."""
    before, after = other.before.validation, other.after.validation
    if before.gap is None or after.gap is None or Goal.of(options).is_met(after) or not stop.flips:
        return
    if _keeps_gain(before, after, baseline.validation, stop.validation):
        return
    movement = f"its gap goes from {points(before.gap)} to {points(after.gap)} points"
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
            "If you deploy those, set model.kind to boosted_trees and rank again.",
        )


def _keeps_gain(before: Figures, after: Figures, promised_before: Figures, promised_after: Figures) -> bool:
    """Whether the gap shrinks by at least half the share that it does on the steering rows."""
    start, end, promised_start, promised_end = (
        abs(figures.gap or 0.0) for figures in (before, after, promised_before, promised_after)
    )
    return (start - end) * promised_start >= _KEPT_GAIN * (promised_start - promised_end) * start
