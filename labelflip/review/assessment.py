"""The model under a set of verdicts, and the rows that are most worth reviewing next.

An assessment depends on the problem and the verdicts alone. Every refit starts from the baseline, so the
order in which verdicts came, and what a process has computed before, leave no trace.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.fairness.evaluation import Evaluation
from labelflip.fairness.metrics import Contrast, ratio
from labelflip.findings.conditions import Conditions
from labelflip.learners.experiment import Experiment, compared_groups
from labelflip.learners.logistic.encoding import Encoder
from labelflip.learners.logistic.objective import sigmoid
from labelflip.learners.logistic.solver import Fit, move
from labelflip.options import ProblemOptions
from labelflip.problem import NO_GROUP, Problem, Role
from labelflip.ranking.order import best_first
from labelflip.results import Point
from labelflip.review.verdicts import Verdicts
from labelflip.review.wrong_labels import Evidence, WrongLabelModel, learn


@dataclass(frozen=True)
class Assessment:
    """Arrays with an entry for each training row are in the order of `experiment.train`."""

    experiment: Experiment  # its evaluations hold the labels as corrected
    verdicts: Verdicts
    flipped: Ints  # positions among the training rows
    model: Fit
    wrong_labels: WrongLabelModel
    probability_wrong: Floats
    scores: Floats  # the expected gain in the soft contrast from reviewing each row
    is_open: Bools  # whether each row is still without a verdict

    @cached_property
    def order(self) -> Ints:
        """The open rows, best first."""
        rows = np.flatnonzero(self.is_open)
        return rows[best_first(self.scores[rows])]


@dataclass(frozen=True)
class Assessor:
    """All of a review that does not depend on its verdicts."""

    experiment: Experiment
    options: ProblemOptions
    baseline: Point
    conditions: Conditions | None
    pattern: Ints  # each of the problem's rows in the design of its own role

    @classmethod
    def of(cls, problem: Problem, options: ProblemOptions) -> "Assessor":
        """Raises ModelError if the model is of no use."""
        rows = len(problem.favorable)
        encoder = Encoder.of(problem.features, rows)
        experiment = Experiment.of(problem, options, encoder)
        pattern = np.empty(rows, dtype=np.int64)
        for role in Role:
            chosen = problem.role == role
            pattern[chosen] = np.unique(encoder.pattern[chosen], return_inverse=True)[1]
        conditions = Conditions.of(problem.features, np.arange(rows))
        return cls(experiment, options, experiment.baseline_point(), conditions, pattern)

    def assess(self, verdicts: Verdicts) -> Assessment:
        problem, train = self.experiment.problem, self.experiment.train
        favorable = problem.favorable.copy()
        favorable[verdicts.rows] = verdicts.favorable
        experiment = self._relabelled(favorable)
        flipped = np.flatnonzero((favorable != problem.favorable)[train])
        model = experiment.baseline
        if len(flipped):
            model = move(experiment.objective, experiment.label_sums(flipped), model)
        log_odds = np.zeros(len(favorable))
        log_odds[train] = experiment.objective.design.times(model.theta)[experiment.pattern]

        trains = problem.role[verdicts.rows] == Role.TRAIN
        wrong_labels = learn(
            _evidence(problem, verdicts.rows[trains], verdicts.was_favorable[trains], log_odds),
            (verdicts.favorable != verdicts.was_favorable)[trains],
            2 * (len(problem.groups) + 1),
            self.conditions,
        )
        probability = wrong_labels.probability(_evidence(problem, train, problem.favorable[train], log_odds))

        contrast = experiment.validation.toward_parity(experiment.validation.tally(model.theta))
        effects = experiment.flip_effects(model, contrast)
        if problem.steering[train[0]]:
            effects += _outcome_effects(experiment, model, contrast, log_odds[train])
        is_open = np.ones(len(favorable), dtype=bool)
        is_open[verdicts.rows] = is_open[verdicts.abstained] = False
        return Assessment(
            experiment,
            verdicts,
            flipped,
            model,
            wrong_labels,
            probability,
            probability * effects,
            is_open[train],
        )

    def _relabelled(self, favorable: Bools) -> Experiment:
        experiment = self.experiment
        problem = replace(experiment.problem, favorable=favorable)

        def evaluation(uploaded: Evaluation, chosen: Bools) -> Evaluation:
            rows = np.flatnonzero(chosen)
            groups = compared_groups(problem)
            return Evaluation.of(uploaded.design, self.pattern[rows], rows, problem, self.options, groups)

        return replace(
            experiment,
            validation=evaluation(experiment.validation, problem.steering),
            test=experiment.test and evaluation(experiment.test, problem.role == Role.TEST),
        )


def _evidence(problem: Problem, rows: Ints, favorable: Bools, log_odds: Floats) -> Evidence:
    cell = 2 * (problem.group[rows].astype(np.int64) - NO_GROUP) + favorable
    return Evidence(rows, cell, np.where(favorable, -1, 1) * log_odds[rows])


def _outcome_effects(experiment: Experiment, model: Fit, contrast: Contrast, log_odds: Floats) -> Floats:
    """Where the training rows steer, a correction also changes the outcome that its row is scored against.

    To first order, what that adds to the soft contrast. It is zero for statistical parity.
    """
    fairness = contrast.fairness
    soft = experiment.validation.tally(model.theta).soft[0]
    by_passed = contrast.gradient(soft)
    by_total = np.zeros_like(by_passed)
    for rate, weights in zip(fairness.rates, contrast.weights, strict=True):
        dilution = np.nan_to_num(
            ratio(rate.of(soft, fairness.totals), rate.denominator(soft, fairness.totals))
        )
        by_total -= np.outer(weights * dilution, rate.among_rows)
    # Raising a label moves the row, and its probability, from one tally to the other. NO_GROUP picks the 0.
    per_passed, per_row = (np.append(np.diff(by)[:, 0], 0) for by in (by_passed, by_total))
    group = experiment.problem.group[experiment.train]
    effects: Floats = experiment.signs * (per_passed[group] * sigmoid(log_odds) + per_row[group])
    return effects
