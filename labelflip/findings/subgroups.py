"""Finds the readable subgroups whose labels do most for the gap.

A beam search looks for subgroups with fewer favourable labels than the logistic regression expects, or more,
beyond chance and in the direction that widens the gap. The job's own model, refitted without each one, then
measures its real effect.
"""

from dataclasses import dataclass

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.findings.conditions import Conditions, in_words
from labelflip.learners.experiment import Experiment
from labelflip.results import Subgroup

_MAX_CONDITIONS = 3
_BEAM = 6
_REPORTED = 3
# A further condition must earn its place, or noise would always add one.
_GAIN_PER_CONDITION = 1.05
_MIN_STANDARD_ERRORS = 3.5
_MAX_OVERLAP = 0.5


@dataclass(frozen=True)
class _Candidate:
    conditions: tuple[int, ...]
    members: Bools


def find_subgroups(experiment: Experiment, conditions: Conditions, sample: Ints) -> list[Subgroup]:
    """Searches the training rows `sample`, which `conditions` covers, and measures its finds on all."""
    guide = experiment.guide
    signs, wrong = 1.0 - 2 * experiment.labels[sample], guide.probability_wrong[sample]
    pull = signs * guide.influence.flip_effects(experiment.contrast)[sample]
    variance = wrong * (1 - wrong)
    terms = np.column_stack(
        [signs * wrong, variance, variance * pull, variance * pull**2, np.ones(len(sample))]
    )
    on_group = np.array(
        [column.feature.name in experiment.problem.group_columns for column in conditions.columns]
    )
    found = _search(conditions, terms, experiment.train[sample], on_group[conditions.column_of])
    if not found:
        return []
    evidence = _score_test(guide, sample, terms, np.array([each.members for each in found]))
    merit = evidence / _GAIN_PER_CONDITION ** np.array([len(each.conditions) for each in found])
    chosen: list[int] = []
    for at in np.argsort(-merit, kind="stable").tolist():
        is_new = all(_overlap(found[at].members, found[other].members) <= _MAX_OVERLAP for other in chosen)
        if is_new and evidence[at] >= _MIN_STANDARD_ERRORS and len(chosen) < _REPORTED:
            chosen.append(at)
    # A shortfall in one group shows as a surplus in its twin in another, so effect alone cannot order them.
    verified = [(each, merit[at]) for at in chosen if (each := _verify(experiment, conditions, found[at]))]
    verified.sort(key=lambda pair: -pair[0].effect * pair[1] ** 2)
    # The soft gap can close while the gap in decisions, which is the one that users see, widens.
    gap = abs(experiment.start.gap or 0.0)
    return [
        each
        for each, _ in verified
        if each.effect > 0 and each.gap_without is not None and abs(each.gap_without) < gap
    ]


def _score_test(experiment: Experiment, sample: Ints, terms: Floats, members: Bools) -> Floats:
    """Rao's score test for giving each subgroup a term of its own, in standard errors, signed by its pull."""
    shortfall, variance, pull = (members @ terms[:, :3]).T
    expressed = experiment.influence.absorbed_variance(sample, terms[:, 1], members)
    expressed *= len(experiment.train) / len(sample)
    evidence: Floats = shortfall * np.sign(pull) / np.sqrt(np.maximum(variance - expressed, 0.1 * variance))
    return evidence


def _search(conditions: Conditions, terms: Floats, rows: Ints, on_group: Bools) -> list[_Candidate]:
    beam, found = [_Candidate((), np.ones(len(rows), dtype=bool))], []
    for depth in range(_MAX_CONDITIONS):
        sums = [conditions.sums(terms * parent.members[:, None]) for parent in beam]
        shortfall, variance, pull, pull_squared, size = np.moveaxis(np.array(sums), 2, 0)
        narrows = size < np.array([[np.count_nonzero(parent.members)] for parent in beam])
        usable = (
            narrows & (size >= MIN_GROUP_ROWS) & (variance > 1e-6) & (pull_squared > 1e-9 * terms[:, 3].sum())
        )
        # The shortfall in standard errors, times the share of the subgroup's pull that goes one way.
        scale = np.where(usable, variance * np.sqrt(np.abs(pull_squared)), 1.0)
        priority = np.where(usable, shortfall * pull / scale, -np.inf)
        if depth == 0:
            # The model fits a single level's residuals to zero, so the groups would never stand out alone.
            largest = np.argsort(-(size[0] * (on_group & usable[0])), kind="stable")[: _BEAM - 2]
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
                beam.append(_Candidate(joined, members))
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
    if len(np.unique(experiment.labels[~members])) < 2:
        return None
    tallies = experiment.tallies_without(members)
    before, after = (
        experiment.contrast.value(each.soft[0]) for each in (experiment.baseline_tallies[0], tallies)
    )
    described = [conditions.describe(condition) for condition in candidate.conditions]
    return Subgroup(
        description=in_words(described),
        conditions=described,
        rows=int(members.sum()),
        gap_without=experiment.validation.figures(tallies)[0].gap,
        effect=float(after - before),
    )
