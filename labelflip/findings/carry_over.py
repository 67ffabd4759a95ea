"""Whether flips that were chosen for one model make another one fair."""

from dataclasses import replace

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.fairness.evaluation import Evaluation
from labelflip.learners.experiment import Experiment, compared_groups
from labelflip.learners.logistic.encoding import Encoder
from labelflip.learners.logistic.solver import refit
from labelflip.options import RankOptions
from labelflip.problem import CategoryFeature, Feature, Problem, Role
from labelflip.results import CarryOver, Figures, Point

_TREE_LEVELS = 255


def group_blind(problem: Problem, options: RankOptions) -> Experiment | None:
    """The same experiment without the group as a feature; None if it never was one."""
    features = [feature for feature in problem.features if feature.name not in problem.group_columns]
    if len(features) == len(problem.features):
        return None
    return Experiment.of(replace(problem, features=features), options)


def without_group(blind: Experiment, flipped: Ints) -> CarryOver:
    after = refit(blind.objective, blind.label_sums(flipped)[:, None], blind.baseline)
    points = blind.points([0, len(flipped)], np.column_stack([blind.baseline.theta, after]))
    return CarryOver(model="without_group", before=points[0], after=points[1])


def boosted_trees(experiment: Experiment, options: RankOptions, flipped: Ints) -> CarryOver:
    # scikit-learn takes a second to import, and most jobs never need it.
    from sklearn.ensemble import HistGradientBoostingClassifier

    problem = experiment.problem
    columns = [_tree_columns(feature) for feature in problem.features]
    is_category = np.repeat(
        [isinstance(f, CategoryFeature) for f in problem.features], [c.shape[1] for c in columns]
    )
    table = np.hstack(columns)
    # scikit-learn cannot bin a column that no training row fills; a constant teaches it as little.
    table[:, np.isnan(table[experiment.train]).all(axis=0)] = 0
    everyone = Encoder.of([], len(table)).design(problem.role == Role.TRAIN)

    def figures(rows: Ints, log_odds: Floats) -> Figures:
        # An evaluation of given log-odds needs only a row of its design for each of them.
        design, own = everyone.take(np.zeros_like(rows)), np.arange(len(rows))
        evaluation = Evaluation.of(design, own, rows, problem, options, compared_groups(problem))
        return evaluation.figures(evaluation.tally_log_odds(log_odds[rows]))[0]

    def point(flips: Ints) -> Point:
        labels = problem.favorable[experiment.train]
        labels[flips] ^= True
        trees = HistGradientBoostingClassifier(
            categorical_features=is_category, early_stopping=False, random_state=options.seed
        )
        log_odds = trees.fit(table[experiment.train], labels).decision_function(table)
        test = np.flatnonzero(problem.role == Role.TEST)
        return Point(
            flips=len(flips),
            validation=figures(np.flatnonzero(problem.steering), log_odds),
            test=figures(test, log_odds) if len(test) else None,
        )

    return CarryOver(model="boosted_trees", before=point(flipped[:0]), after=point(flipped))


def _tree_columns(feature: Feature) -> Floats:
    if not isinstance(feature, CategoryFeature):
        return feature.values.reshape(len(feature.values), -1)
    # Trees take a limited number of levels, so the rarest share the last one.
    commonness = np.argsort(np.argsort(-np.bincount(feature.codes), kind="stable"))
    return np.minimum(commonness, _TREE_LEVELS - 1)[feature.codes, None].astype(float)
