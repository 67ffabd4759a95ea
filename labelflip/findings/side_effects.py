"""What the flips change besides the gap: every rate, the other metrics, and subgroups' decisions."""

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.fairness.metrics import RATES, Fairness
from labelflip.findings.conditions import Conditions, in_words, searched_sample
from labelflip.learners.experiment import Experiment
from labelflip.results import Change, MovedSubgroup, SideEffects

_REPORTED = 5
# Subgroups go by the move that they show beyond chance, or the smallest would always lead.
_STANDARD_ERRORS = 3


def side_effects(experiment: Experiment, flipped: Ints) -> SideEffects:
    """On the steering rows, from a refit with these labels flipped."""
    steering, own = experiment.validation, experiment.validation.fairness
    both = [experiment.predicted[:, 1], experiment.refit(flipped)]
    passed = np.array([steering.tally(favorable).passed[0] for favorable in both])
    counts = np.array([*experiment.compared.values()])
    return SideEffects(
        rates={
            rate.name: dict(
                zip(steering.group_names, map(_change, rate.of(passed, own.totals).T), strict=True)
            )
            for rates in RATES.values()
            for rate in rates
        },
        gaps={
            metric: _change(Fairness.of(metric, own.totals, counts, two_sided=own.two_sided).gap(passed))
            for metric in RATES
        },
        subgroups=_moved_subgroups(experiment, both) if len(flipped) else [],
    )


def _moved_subgroups(experiment: Experiment, both: list[Floats]) -> list[MovedSubgroup]:
    """Searches a sample for each column's most moved condition, and measures the best on all the rows."""
    problem, steering = experiment.problem, experiment.validation
    sample = steering.rows[searched_sample(len(steering.rows), experiment.options.seed)]
    conditions = Conditions.of([f for f in problem.features if f.name not in problem.group_columns], sample)
    if conditions is None:
        return []
    decisions = np.array(both) > steering.threshold
    moved = np.diff(decisions[:, sample].astype(float), axis=0)[0]
    size, net, changed = conditions.sums(np.column_stack([np.ones(len(sample)), moved, abs(moved)])).T
    merit = (
        (abs(net) - _STANDARD_ERRORS * np.sqrt(abs(changed))) / np.maximum(size, 1) * (size >= MIN_GROUP_ROWS)
    )
    order = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 1e-9)]
    _, first_of_column = np.unique(conditions.column_of[order], return_index=True)

    def measure(number: int) -> MovedSubgroup:
        rows, described = (
            steering.rows[conditions.meets(number, steering.rows)],
            [conditions.describe(number)],
        )
        return MovedSubgroup(
            description=in_words(described),
            conditions=described,
            rows=len(rows),
            labelled_favorable=problem.favorable[rows].mean(),
            selection_rate=_change(decisions[:, rows].mean(axis=1)),
            accuracy=_change((decisions[:, rows] == problem.favorable[rows]).mean(axis=1)),
        )

    return [measure(number) for number in order[np.sort(first_of_column)[:_REPORTED]].tolist()]


def _change(pair: Floats) -> Change:
    before, after = (None if np.isnan(value) else value for value in pair.tolist())
    return Change(before=before, after=after)
