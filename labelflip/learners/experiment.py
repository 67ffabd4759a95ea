"""A learner put to the test: trained on a problem's training rows, scored on its steering and test rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import ModelError
from labelflip.fairness.cells import sum_by_cell
from labelflip.fairness.evaluation import Evaluation, Tallies
from labelflip.fairness.goal import Goal, beats_chance
from labelflip.fairness.metrics import Contrast
from labelflip.fairness.safeguards import Safeguards
from labelflip.learners import Learner, MakeLearner
from labelflip.learners.logistic.influence import Influence
from labelflip.learners.logistic.learner import LogisticLearner
from labelflip.learners.logistic.walk import BatchedWalk
from labelflip.learners.panel import Panel
from labelflip.options import ProblemOptions
from labelflip.problem import Problem, Role
from labelflip.results import Figures, FlipCounts, Point

# Refits at ascending numbers of flips. It yields them in blocks, with their tallies on each evaluation.
Walk = Callable[[list[int]], Iterator[tuple[list[int], list[Tallies]]]]


@dataclass(frozen=True)
class Experiment:
    """Flips, and arrays with an entry for each training row, go by position in `train`."""

    problem: Problem
    options: ProblemOptions
    learner: Learner
    train: Ints  # the training rows' positions in the problem
    compared: dict[str, bool]  # whether each group counts in the gap
    truth: Bools  # the labels that models are scored against, for every row
    guided: Experiment | None = None  # the experiment whose rows this one only puts in order
    tried: set[bytes] = field(default_factory=set)  # a digest of each set of flips that `refit` was given

    @classmethod
    def of(
        cls, problem: Problem, options: ProblemOptions, make: MakeLearner = LogisticLearner.of
    ) -> Experiment:
        """With the learner that `make` sets up on the problem."""
        train = np.flatnonzero(problem.role == Role.TRAIN)
        return cls(
            problem, options, make(problem, options), train, problem.compared_groups, problem.favorable
        )

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """On the steering rows, and then on the test rows if there are any."""
        problem = self.problem
        sets = map(np.flatnonzero, (problem.steering, problem.role == Role.TEST))
        return [
            Evaluation.of(at, problem.membership, self.truth, self.compared, self.options)
            for at in sets
            if len(at)
        ]

    @property
    def validation(self) -> Evaluation:
        return self.evaluations[0]

    @property
    def left_out_groups(self) -> list[str]:
        """Those that count in no rate's gap."""
        counts = np.asarray(self.validation.fairness.compared.any(axis=0))
        return [name for name, is_in in zip(self.problem.groups, counts, strict=True) if not is_in]

    @cached_property
    def labels(self) -> Bools:
        return self.problem.favorable[self.train]

    @cached_property
    def goal(self) -> Goal:
        return Goal.of(self.options)

    @cached_property
    def may_flip(self) -> Bools:
        """For each training row. Of many groups, those that do not count in the gap are left alone."""
        is_open = self.validation.fairness.two_sided
        counts = np.append(self.validation.fairness.compared.any(axis=0) | is_open, is_open)
        return np.asarray((self.problem.membership @ counts)[self.train] > 0)

    @cached_property
    def predicted(self) -> Floats:
        """For every row, the probability of each label before any flip: (rows, 2)."""
        return self.learner.probabilities(self.labels, np.arange(len(self.truth)))

    @cached_property
    def probability_wrong(self) -> Floats:
        """The probability that the model gives to the other label of each training row, before any flip."""
        return np.asarray(self.predicted[self.train, 1 - self.labels])

    @cached_property
    def panel(self) -> Panel | None:
        """What the table's votes say, if it has any."""
        if self.guided:
            return self.guided.panel
        return Panel.of(self.problem, self.validation.fairness, self.predicted[:, 1])

    @cached_property
    def doubt(self) -> Floats:
        """`probability_wrong`, but by the caller's own prediction wherever there is one, and by the votes."""
        doubt = self.probability_wrong
        if self.problem.prediction is not None:
            own = abs(self.labels - self.problem.prediction[self.train])
            doubt = np.where(np.isnan(own), doubt, own)
        if self.panel is None or not (dissent := self.panel.dissent(self.train, self.labels)).any():
            return doubt
        return np.asarray(doubt / (doubt + (1 - doubt) * np.exp(-dissent)))

    @property
    def probability_right(self) -> Floats:
        """One minus `probability_wrong`, with no digits lost where that is nearly 1."""
        return np.asarray(self.predicted[self.train, self.labels.astype(int)])

    @cached_property
    def contrast(self) -> Contrast:
        """The weighted sum of group rates that must rise for the unflipped model to get fairer."""
        return self.validation.toward_parity((self.guided or self).baseline_tallies[0])

    @cached_property
    def baseline_tallies(self) -> list[Tallies]:
        return [each.tally(self.predicted[:, 1]) for each in self.evaluations]

    @cached_property
    def influence(self) -> Influence:
        """The unflipped model, which can tell what flips will do. It takes a `guide`."""
        assert isinstance(self.learner, LogisticLearner)
        return Influence(self.learner, self.validation, self.learner.baseline)

    @property
    def is_logistic(self) -> bool:
        """Whether the learner has `influence`, and refits that cost next to nothing."""
        return isinstance(self.learner, LogisticLearner)

    @property
    def refits_in_bulk(self) -> bool:
        """Whether several refits together cost little more than one."""
        return isinstance(self.learner, LogisticLearner) and self.learner.objective.design.is_dense

    @cached_property
    def guide(self) -> Experiment:
        """This experiment or, if its learner has no `influence`, the same with the logistic regression."""
        if self.is_logistic:
            return self
        return replace(self, learner=LogisticLearner.of(self.problem, self.options), guided=self, tried=set())

    def refit(self, flipped: Ints) -> Floats:
        """With these labels flipped, the probability of a favourable label for each row that is scored."""
        labels = self.labels.copy()
        labels[flipped] ^= True
        if len(flipped):
            self.tried.add(sha256(np.packbits(labels).tobytes()).digest())
        return self.learner.probabilities(labels, np.concatenate([e.rows for e in self.evaluations]))[:, 1]

    def tallies(self, flipped: Ints) -> list[Tallies]:
        """On each evaluation, of a refit with these labels flipped."""
        favorable = self.refit(flipped)
        return [each.tally(favorable) for each in self.evaluations]

    def tallies_without(self, left_out: Bools) -> Tallies:
        """On the steering rows, of a model fitted to the other training rows alone."""
        steering = self.validation
        return steering.tally(self.learner.probabilities(self.labels, steering.rows, left_out)[:, 1])

    def walk(self, order: Ints) -> Walk:
        """Refits with the first labels of this order flipped: in batches, if the learner can do that."""
        if isinstance(self.learner, LogisticLearner):
            return BatchedWalk(self.learner, order, self.evaluations)
        return lambda counts: (([count], self.tallies(order[:count])) for count in counts)

    @cached_property
    def safeguards(self) -> Safeguards:
        return Safeguards.of(self.validation, self.baseline_tallies[0])

    @property
    def start(self) -> Figures:
        """The figures on the steering rows before any flip."""
        return self.safeguards.start

    def points(self, flips: list[int], tallies: list[Tallies]) -> list[Point]:
        """The figures of the model at each number of flips, from its tallies on each evaluation."""
        figures = map(Evaluation.figures, self.evaluations, tallies, strict=True)
        return [_point(*each) for each in zip(flips, *figures, strict=True)]

    def point_with_intervals(self, flips: int, tallies: list[Tallies]) -> Point:
        """The same for one model, with 95% intervals."""
        return _point(flips, *map(Evaluation.with_intervals, self.evaluations, tallies, strict=True))

    @cached_property
    def baseline(self) -> Point:
        """The figures before any flip, with intervals. Raises ModelError if the model is of no use."""
        point = self.point_with_intervals(0, self.baseline_tallies)
        if not beats_chance(figures := point.validation):
            share = self.labels.mean()
            passed = self.baseline_tallies[0].all_passed.sum() / len(self.validation.rows)
            raise ModelError(
                "no_better_than_chance",
                f"The model is no better than chance (balanced accuracy {figures.balanced_accuracy:.1%}): "
                f"{passed:.1%} of its decisions are favourable, against {share:.1%} of the labels. "
                f"Set model.threshold to about {np.clip(share, 1e-4, 1 - 1e-4):.4g}, "
                + (
                    "add features that predict the label, or raise model.C if you have lowered it."
                    if self.is_logistic
                    else "or add features that predict the label."
                ),
            )
        if figures.gap is None:
            raise ModelError(
                "undefined_rate",
                "The metric is undefined for this model, because a group has no rows to take its rate over, "
                "such as no favourable decisions. Choose another metric, or lower model.threshold.",
            )
        return point

    def flip_counts(self, flipped: Ints) -> list[FlipCounts]:
        """How many of these flips go each way in each group."""
        groups = self.problem.groups
        counts = sum_by_cell(self.problem.cells(self.train[flipped])).tolist()
        return [
            FlipCounts(group=name, to_favorable=up, to_unfavorable=down)
            for name, (up, down) in zip([*groups, None], counts, strict=True)
            if name is not None or up or down
        ]

    def ranked_rows(self, order: Ints, scores: Floats, probability_wrong: Floats) -> pl.DataFrame:
        """These training rows in the table's own values, with their entries of the two arrays."""
        rows = self.problem.rows[self.train[order]]
        scored = rows.with_columns(score=scores[order], probability_wrong=probability_wrong[order])
        return scored.select("index", "id", "score", "label", "suggested_label", "group", "probability_wrong")


def _point(flips: int, validation: Figures, test: Figures | None = None) -> Point:
    return Point(flips=flips, validation=validation, test=test)
