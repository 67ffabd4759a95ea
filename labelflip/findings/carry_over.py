"""Whether flips that were chosen for one model make another one fair."""

from contextlib import suppress
from dataclasses import replace

from labelflip.arrays import Ints
from labelflip.learners import MakeLearner
from labelflip.learners.estimator import EstimatorError
from labelflip.learners.experiment import Experiment
from labelflip.learners.kinds import boosted_trees
from labelflip.options import Model, RankOptions
from labelflip.problem import Problem
from labelflip.results import CarryOver, OtherModel

OtherModels = dict[OtherModel, Experiment]


def other_models(problem: Problem, options: RankOptions, make: MakeLearner) -> OtherModels:
    """The job's own model without the group, if that is a feature, and boosted trees if asked for. Fitted."""
    others: OtherModels = {}
    features = [feature for feature in problem.features if feature.name not in problem.group_columns]
    if len(features) < len(problem.features):
        with suppress(EstimatorError):  # A caller's pipeline may ask for the group's column by name.
            others["without_group"] = _fitted(replace(problem, features=features), options, make)
    if options.boosted_trees and options.model.kind != "boosted_trees":
        model = Model(kind="boosted_trees", threshold=options.model.threshold)
        others["boosted_trees"] = _fitted(problem, options.model_copy(update={"model": model}), boosted_trees)
    return others


def carry_over(name: OtherModel, other: Experiment, flipped: Ints) -> CarryOver:
    """Another model's figures before and after these flips."""
    (before,) = other.points([0], other.baseline_tallies)
    (after,) = other.points([len(flipped)], other.tallies(flipped))
    return CarryOver(model=name, before=before, after=after)


def _fitted(problem: Problem, options: RankOptions, make: MakeLearner) -> Experiment:
    experiment = Experiment.of(problem, options, make)
    _ = experiment.predicted
    return experiment
