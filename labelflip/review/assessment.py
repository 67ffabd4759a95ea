"""The model under a set of verdicts, and the rows that are most worth reviewing next.

An assessment depends on the problem and the verdicts alone. Every refit starts from the baseline, so the
order in which verdicts came, and what a process has computed before, leave no trace.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import logit

from labelflip.arrays import Bools, Floats, Ints, sigmoid
from labelflip.fairness.metrics import Contrast, ratio
from labelflip.findings.annotators import Annotators
from labelflip.findings.conditions import Conditions
from labelflip.learners.experiment import Experiment
from labelflip.learners.kinds import KINDS
from labelflip.learners.logistic.influence import Influence
from labelflip.learners.suggestions import with_suggestions
from labelflip.options import ReviewOptions
from labelflip.problem import Problem
from labelflip.results import Point
from labelflip.review.audit import Audit
from labelflip.review.log import NEVER, Standing
from labelflip.review.wrong_labels import Evidence, WrongLabelModel, learn
from labelflip.threads import one_blas_thread

_SUREST = 0.005  # A forest, or a rounded prediction, can claim certainty.


@dataclass(frozen=True)
class Assessment:
    """Arrays with an entry for each training row are in the order of `experiment.train`."""

    options: ReviewOptions
    experiment: Experiment  # scored against the labels as corrected
    audit: Audit
    verdicts: Standing
    flipped: Ints  # positions among the training rows
    model: Influence
    wrong_labels: WrongLabelModel
    probability_wrong: Floats
    effects: Floats  # what correcting each row would add to the soft contrast, which rises toward parity
    is_open: Bools  # whether each row is still without a verdict
    is_disputed: Bools
    distance: float  # how far that contrast is from parity, by decisions or by probabilities if less
    spread: float  # the posterior standard deviation of `left`

    @cached_property
    def scores(self) -> Floats:
        """What reviewing each row is expected to add to the soft contrast."""
        return self.probability_wrong * self.effects

    @cached_property
    def left(self) -> float:
        """What settling every row is expected to add."""
        return float(self.scores @ (self.is_open | self.is_disputed))

    @property
    def has_one_class(self) -> bool:
        labels = self.experiment.truth[self.experiment.train]
        return bool(labels.all() or not labels.any())


@dataclass(frozen=True)
class Assessor:
    """All of a review that does not depend on its verdicts."""

    options: ReviewOptions
    experiment: Experiment
    baseline: Point
    audit: Audit
    conditions: Conditions | None
    annotators: Annotators
    outside: Floats  # for each training row, another model's log-odds of a favourable label, or NaN

    @classmethod
    @one_blas_thread()
    def of(cls, problem: Problem, options: ReviewOptions) -> Assessor:
        """Fits the model to the labels as uploaded. Raises ModelError if it is of no use."""
        experiment = with_suggestions(Experiment.of(problem, options))
        baseline, train = experiment.baseline, experiment.train
        outside = np.full(len(train), np.nan) if problem.prediction is None else problem.prediction[train]
        if options.model.kind != "logistic" and np.isnan(outside).any():
            learner = KINDS[options.model.kind](problem, options)
            outside = np.where(
                np.isnan(outside), learner.probabilities(experiment.labels, train)[train, 1], outside
            )
        conditions = Conditions.of(problem.features, np.arange(len(problem.role)))
        return cls(
            options,
            experiment,
            baseline,
            Audit.of(experiment),
            conditions,
            Annotators(experiment),
            logit(outside.clip(_SUREST, 1 - _SUREST)),
        )

    @one_blas_thread()
    def assess(self, log: pl.DataFrame) -> Assessment:
        """Refits with the corrections, learns where labels are wrong, and scores the rows that are left."""
        problem, train = self.experiment.problem, self.experiment.train
        verdicts = Standing.of(problem, log, self.options.confirmations)
        favorable, shown = problem.favorable.copy(), problem.favorable.copy()
        favorable[verdicts.rows], shown[verdicts.rows] = verdicts.favorable, verdicts.was_favorable
        experiment = replace(self.experiment, truth=favorable)
        flipped = np.flatnonzero((favorable != problem.favorable)[train])
        model = experiment.influence.after(flipped) if len(flipped) else experiment.influence
        log_odds = np.where(np.isnan(self.outside), model.log_odds, self.outside)

        is_open, is_disputed = verdicts.first_verdict[train] == NEVER, np.isin(train, verdicts.disputed)
        wrong = np.where(is_disputed, verdicts.moved[train], (favorable != shown)[train])
        known = np.flatnonzero(~is_open & ~np.isin(train, verdicts.abstained))
        wrong_labels = learn(
            self._evidence(train[known], shown[train[known]], log_odds[known]),
            wrong[known],
            self.conditions,
        )
        evidence = self._evidence(train, problem.favorable[train], log_odds)
        probability = np.where(is_disputed, wrong, wrong_labels.probability(evidence))

        contrast = experiment.validation.toward_parity(model.tallies)
        effects = model.flip_effects(contrast)
        if problem.steering[train[0]]:
            effects += _outcome_effects(experiment, model, contrast)
        hard, soft = (contrast.value(each[0]) for each in (model.tallies.passed, model.tallies.soft))
        return Assessment(
            self.options,
            experiment,
            self.audit,
            verdicts,
            flipped,
            model,
            wrong_labels,
            probability,
            effects,
            is_open,
            is_disputed,
            max(0.0, -float(np.fmax(hard, soft))),
            wrong_labels.spread(evidence, is_open * effects * probability * (1 - probability)),
        )

    def _evidence(self, rows: Ints, favorable: Bools, log_odds: Floats) -> Evidence:
        cells, panel = self.experiment.problem.cells(rows, favorable), self.experiment.panel
        dissent = None if panel is None else panel.dissent(rows, favorable)
        return Evidence(rows, cells, np.where(favorable, -1, 1) * log_odds, dissent)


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
    # Raising a label moves the row, and its probability, from one tally to the other.
    per_passed, per_row = (np.append(np.diff(by)[:, 0], 0) for by in (by_passed, by_total))
    groups, train = experiment.problem.membership, experiment.train
    raising = (groups @ per_passed)[train] * sigmoid(model.log_odds) + (groups @ per_row)[train]
    return np.asarray(np.where(experiment.labels, -raising, raising))
