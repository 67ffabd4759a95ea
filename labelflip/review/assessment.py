"""The model under a set of verdicts, and the rows that are most worth reviewing next.

An assessment depends on the problem and the verdicts alone. Every refit starts from the baseline, so the
order in which verdicts came, and what a process has computed before, leave no trace.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelflip.arrays import Bools, Floats, Ints, sigmoid
from labelflip.errors import OptionsError
from labelflip.fairness.metrics import Contrast, ratio
from labelflip.findings.conditions import Conditions
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.influence import Influence
from labelflip.options import ProblemOptions
from labelflip.problem import Problem, Role
from labelflip.ranking.order import best_first
from labelflip.results import Point
from labelflip.review.log import Standing
from labelflip.review.wrong_labels import Evidence, WrongLabelModel, learn
from labelflip.threads import one_blas_thread


@dataclass(frozen=True)
class Assessment:
    """Arrays with an entry for each training row are in the order of `experiment.train`."""

    experiment: Experiment  # scored against the labels as corrected
    verdicts: Standing
    flipped: Ints  # positions among the training rows
    model: Influence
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
    baseline: Point
    conditions: Conditions | None

    @classmethod
    @one_blas_thread()
    def of(cls, problem: Problem, options: ProblemOptions) -> "Assessor":
        """Fits the model to the labels as uploaded. Raises ModelError if it is of no use."""
        if options.model.kind != "logistic":
            raise OptionsError(
                "model_not_for_reviews",
                "A review refits after every verdict, so its model is the logistic regression. "
                "Leave model.kind out, and run a job on the corrected table to check your own model.",
            )
        experiment = Experiment.of(problem, options)
        return cls(
            experiment, experiment.baseline, Conditions.of(problem.features, np.arange(len(problem.role)))
        )

    @one_blas_thread()
    def assess(self, verdicts: Standing) -> Assessment:
        """Refits with the corrections, learns where labels are wrong, and scores the rows that are left."""
        problem, train = self.experiment.problem, self.experiment.train
        favorable = problem.favorable.copy()
        favorable[verdicts.rows] = verdicts.favorable
        experiment = replace(self.experiment, truth=favorable)
        flipped = np.flatnonzero((favorable != problem.favorable)[train])
        model = experiment.influence.after(flipped) if len(flipped) else experiment.influence
        log_odds = np.zeros(len(favorable))
        log_odds[train] = model.log_odds

        trains = problem.role[verdicts.rows] == Role.TRAIN
        wrong_labels = learn(
            _evidence(problem, verdicts.rows[trains], verdicts.was_favorable[trains], log_odds),
            (verdicts.favorable != verdicts.was_favorable)[trains],
            2 * (len(problem.groups) + 1),
            self.conditions,
        )
        probability = wrong_labels.probability(_evidence(problem, train, problem.favorable[train], log_odds))

        contrast = experiment.validation.toward_parity(model.tallies)
        effects = model.flip_effects(contrast)
        if problem.steering[train[0]]:
            effects += _outcome_effects(experiment, model, contrast)
        is_open = np.ones(len(favorable), dtype=bool)
        is_open[verdicts.rows] = is_open[verdicts.abstained] = False
        scores = probability * effects
        return Assessment(
            experiment, verdicts, flipped, model, wrong_labels, probability, scores, is_open[train]
        )


def _evidence(problem: Problem, rows: Ints, favorable: Bools, log_odds: Floats) -> Evidence:
    return Evidence(rows, problem.cells(rows, favorable), np.where(favorable, -1, 1) * log_odds[rows])


def _outcome_effects(experiment: Experiment, model: Influence, contrast: Contrast) -> Floats:
    """Where the training rows steer, a correction also changes the outcome that its row is scored against.

    To first order, what that adds to the soft contrast. It is zero for statistical parity.
    """
    fairness, soft = contrast.fairness, model.tallies.soft[0]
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
    raising = per_passed[group] * sigmoid(model.log_odds) + per_row[group]
    return np.asarray(np.where(experiment.labels, -raising, raising))
