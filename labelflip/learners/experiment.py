"""A problem under one division of its rows, with the model fitted to the labels as they stand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import ModelError
from labelflip.fairness.evaluation import Evaluation
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.encoding import Encoder
from labelflip.learners.logistic.objective import Objective, sigmoid, slope
from labelflip.learners.logistic.solver import Fit, fit
from labelflip.options import ProblemOptions
from labelflip.problem import MIN_GROUP_ROWS, NO_GROUP, Problem, Role
from labelflip.results import Figures, Point

CHANCE = 0.51
_THREADED_CELLS = 100_000


def compared_groups(problem: Problem) -> Bools:
    """The groups with enough steering rows to count in the gap."""
    group = problem.group[problem.steering]
    sizes = np.bincount(group[group != NO_GROUP], minlength=len(problem.groups))
    return (sizes >= MIN_GROUP_ROWS) | problem.two_sided


def beats_chance(figures: Figures) -> bool:
    """Steering rows of one class say nothing against a model."""
    return figures.balanced_accuracy is None or figures.balanced_accuracy >= CHANCE


@dataclass(frozen=True)
class Experiment:
    """Arrays with an entry for each training row are in the order of `train`."""

    problem: Problem
    train: Ints  # the training rows' positions in the problem
    pattern: Ints  # the training rows' positions in objective.design
    signs: Floats  # what a flip adds to each training label: 1 or -1
    objective: Objective
    baseline: Fit
    validation: Evaluation
    test: Evaluation | None

    @classmethod
    def of(
        cls,
        problem: Problem,
        options: ProblemOptions,
        encoder: Encoder | None = None,
        groups: Bools | None = None,
    ) -> "Experiment":
        """`encoder` and the compared `groups` can come from another division of the same rows."""
        is_train = problem.role == Role.TRAIN
        encoder = encoder or Encoder.of(problem.features, len(is_train))
        groups = compared_groups(problem) if groups is None else groups
        whole = encoder.design(is_train)

        def select(chosen: Bools) -> tuple[Design, Ints, Ints]:
            rows = np.flatnonzero(chosen)
            used = np.bincount(encoder.pattern[rows], minlength=whole.rows) > 0
            design = whole if used.all() else whole.take(np.flatnonzero(used))
            return design, (np.cumsum(used) - 1)[encoder.pattern[rows]], rows

        def evaluation(role: Role) -> Evaluation | None:
            chosen = problem.role == role
            return Evaluation.of(*select(chosen), problem, options, groups) if chosen.any() else None

        design, pattern, train = select(is_train)
        labels = problem.favorable[train]
        objective = Objective(design, np.bincount(pattern).astype(float), options.model.C)
        baseline = fit(objective, design.transposed_times(np.bincount(pattern, labels).astype(float)))
        validation = evaluation(Role.VALIDATION) or Evaluation.of(
            design, pattern, train, problem, options, groups
        )
        return cls(
            problem, train, pattern, 1.0 - 2 * labels, objective, baseline, validation, evaluation(Role.TEST)
        )

    @property
    def is_large(self) -> bool:
        """Whether its products take long enough to be worth threads."""
        return self.objective.design.cells > _THREADED_CELLS

    @cached_property
    def log_odds_wrong(self) -> Floats:
        """The baseline's log-odds against each training row's own label."""
        return self.signs * self.objective.design.times(self.baseline.theta)[self.pattern]

    @cached_property
    def probability_wrong(self) -> Floats:
        return sigmoid(self.log_odds_wrong)

    @cached_property
    def contrast(self) -> Contrast:
        """The way to parity from the baseline."""
        return self.validation.toward_parity(self.validation.tally(self.baseline.theta))

    def shifts(self, rows: Ints, ends: Ints) -> Floats:
        """What flipping each run of `rows`, up to its end, adds to the label sums: (width, runs)."""
        runs = (self.signs[rows].astype(np.float64), self.pattern[rows], np.append(0, ends))
        design = self.objective.design
        return design.weighted_sums(csr_array(runs, shape=(len(ends), design.rows)))

    def label_sums(self, flipped: Ints) -> Floats:
        return self.baseline.label_sums + self.shifts(flipped, np.array([len(flipped)]))[:, 0]

    def influence(self, model: Fit, contrast: Contrast) -> Floats:
        """H^-1 grad(soft contrast): a row's product with it is the effect of raising that row's label."""
        validation = self.validation
        log_odds = validation.design.times(model.theta)
        weights = validation.row_weights(contrast.gradient(validation.tally_log_odds(log_odds).soft[0]))
        return model.curvature.solve(validation.design.transposed_times(weights * slope(log_odds)))

    def flip_effects(self, model: Fit, contrast: Contrast) -> Floats:
        """To first order, what flipping each training label adds to the soft contrast."""
        return self.signs * self.objective.design.times(self.influence(model, contrast))[self.pattern]

    def points(self, flips: list[int], thetas: Floats) -> list[Point]:
        """The figures of each column of `thetas`."""
        validation = self.validation.figures(self.validation.tally(thetas))
        test = self.test.figures(self.test.tally(thetas)) if self.test else [None] * len(flips)
        return [Point(flips=k, validation=v, test=t) for k, v, t in zip(flips, validation, test, strict=True)]

    def baseline_point(self) -> Point:
        """With intervals. Raises ModelError if the model is of no use."""
        return self._baseline_point

    @cached_property
    def _baseline_point(self) -> Point:
        theta = self.baseline.theta
        figures = self.validation.with_intervals(self.validation.tally(theta))
        if not beats_chance(figures):
            raise self._no_better_than_chance(figures)
        if figures.gap is None:
            raise ModelError(
                "undefined_rate",
                "The metric is undefined for this model, because a group has no rows to take its rate over, "
                "such as no favourable decisions. Choose another metric, or lower model.threshold.",
            )
        return Point(
            flips=0, validation=figures, test=self.test and self.test.with_intervals(self.test.tally(theta))
        )

    def _no_better_than_chance(self, figures: Figures) -> ModelError:
        share = float(np.mean(self.signs < 0))
        passed = self.validation.tally(self.baseline.theta).all_passed.sum() / self.validation.totals.sum()
        return ModelError(
            "no_better_than_chance",
            f"The model is no better than chance (balanced accuracy {figures.balanced_accuracy:.3f}): "
            f"{passed:.1%} of its decisions are favourable, against {share:.1%} of the labels. "
            f"Set model.threshold to about {np.clip(share, 1e-4, 1 - 1e-4):.4g}, "
            "add features that predict the label, or raise model.C if you have lowered it.",
        )
