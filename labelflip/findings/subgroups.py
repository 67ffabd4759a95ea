"""Finds the readable subgroups whose labels do most for the gap.

Leaving a row out moves the model against its residual, so to first order it closes the gap by
(p - y) x'H^-1 grad(contrast). A beam search looks for the subgroups where the sum of that is furthest above
what chance would give, and a refit without each one measures its real effect.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.findings.conditions import Conditions
from labelflip.model.experiment import Experiment
from labelflip.model.solver import refit
from labelflip.problem import MIN_GROUP_ROWS
from labelflip.results import Condition, Subgroup

_MAX_CONDITIONS = 3
_BEAM = 6
_REPORTED = 3
# A further condition must earn its place, or noise would always add one.
_GAIN_PER_CONDITION = 1.1
_MIN_STANDARD_ERRORS = 3.0
_MAX_OVERLAP = 0.5


@dataclass(frozen=True)
class _Candidate:
    conditions: tuple[int, ...]
    members: Bools
    standard_errors: float

    @property
    def merit(self) -> float:
        return float(self.standard_errors / _GAIN_PER_CONDITION ** len(self.conditions))


def find_subgroups(
    experiment: Experiment, conditions: Conditions, sample: Ints, group_columns: list[str]
) -> list[Subgroup]:
    """`conditions` covers the training rows `sample`; sizes and effects are of all the training rows."""
    effects = experiment.flip_effects(experiment.baseline, experiment.contrast)[sample]
    wrong = experiment.probability_wrong[sample]
    terms = np.column_stack([wrong * effects, wrong * (1 - wrong) * effects**2, np.ones(len(sample))])
    chosen: list[_Candidate] = []
    on_group = np.array([column.feature.name in group_columns for column in conditions.columns])
    found = _search(conditions, terms, experiment.train[sample], on_group[conditions.column_of])
    for candidate in sorted(found, key=lambda each: -each.merit):
        is_new = all(_overlap(candidate.members, other.members) <= _MAX_OVERLAP for other in chosen)
        if is_new and candidate.standard_errors >= _MIN_STANDARD_ERRORS and len(chosen) < _REPORTED:
            chosen.append(candidate)
    verified = [_verify(experiment, conditions, candidate) for candidate in chosen]
    return sorted((each for each in verified if each and each.effect > 0), key=lambda each: -each.effect)


def _search(conditions: Conditions, terms: Floats, rows: Ints, on_group: Bools) -> list[_Candidate]:
    beam, found = [_Candidate((), np.ones(len(rows), dtype=bool), 0.0)], []
    for depth in range(_MAX_CONDITIONS):
        masked = np.hstack([terms * parent.members[:, None] for parent in beam])
        total, variance, size = conditions.sums(masked).reshape(-1, len(beam), 3).T
        narrows = size < np.array([[np.count_nonzero(parent.members)] for parent in beam])
        usable = narrows & (size >= MIN_GROUP_ROWS) & (variance > 1e-9 * terms[:, 1].sum())
        standard_errors = np.where(usable, total / np.sqrt(np.where(usable, variance, 1.0)), -np.inf)
        priority = standard_errors
        if depth == 0:
            # The model fits a single level's residuals to zero, so the groups would never stand out alone.
            largest = np.argsort(-(size[0] * (on_group & usable[0])), kind="stable")[: _BEAM - 2]
            priority = priority.copy()
            priority[0, largest[(on_group & usable[0])[largest]]] = np.inf
        parents, beam = beam, []
        for flat in np.argsort(-priority, axis=None, kind="stable")[: 4 * _BEAM].tolist():
            at, added = divmod(flat, priority.shape[1])
            joined = (*parents[at].conditions, added)
            if (
                len(beam) < _BEAM
                and usable[at, added]
                and all(set(joined) != set(c.conditions) for c in beam)
            ):
                members = parents[at].members & conditions.meets(added, rows)
                beam.append(_Candidate(joined, members, float(standard_errors[at, added])))
        if not beam:
            break
        found += beam
    return found


def _overlap(left: Bools, right: Bools) -> float:
    return float(np.count_nonzero(left & right) / min(np.count_nonzero(left), np.count_nonzero(right)))


def _verify(experiment: Experiment, conditions: Conditions, candidate: _Candidate) -> Subgroup | None:
    members = np.all(
        [conditions.meets(condition, experiment.train) for condition in candidate.conditions], axis=0
    )
    if len(np.unique(experiment.signs[~members])) < 2:
        return None
    objective, baseline, validation = experiment.objective, experiment.baseline, experiment.validation
    remaining = replace(objective, counts=np.bincount(experiment.pattern, ~members))
    # Rows that are left out add nothing to X'y, just as if their labels were unfavourable.
    label_sums = experiment.label_sums(np.flatnonzero(members & (experiment.signs < 0)))
    theta = refit(remaining, label_sums[:, None], replace(baseline, label_sums=label_sums))
    before, after = validation.figures(validation.tally(np.column_stack([baseline.theta, theta])))
    if before.soft_gap is None or after.soft_gap is None:
        return None
    described = [conditions.describe(condition) for condition in candidate.conditions]
    return Subgroup(
        description=" and ".join(map(_in_words, described)),
        conditions=described,
        rows=int(members.sum()),
        gap_without=after.gap,
        effect=float(np.sign(before.soft_gap) * (before.soft_gap - after.soft_gap)),
    )


def _in_words(condition: Condition) -> str:
    if condition.value is None:
        return f"{condition.column} is missing"
    return f"{condition.column} {condition.operator} {condition.value}"
