"""Where the gap comes from: the subgroups behind it, and the features that stand in for the group."""

import numpy as np

from labelflip.findings.conditions import Conditions, searched_sample
from labelflip.findings.proxies import find_proxies
from labelflip.findings.subgroups import find_subgroups
from labelflip.learners.experiment import Experiment
from labelflip.options import Value
from labelflip.problem import CategoryFeature, Feature, Problem
from labelflip.results import Proxy, Subgroup


def explain(experiment: Experiment) -> tuple[list[Subgroup], list[Proxy]]:
    """Searches a seeded sample of the training rows."""
    problem, sample = experiment.problem, searched_sample(len(experiment.train), experiment.options.seed)
    rows = experiment.train[sample]
    conditions = Conditions.of(_with_group_first(problem), rows)
    if conditions is None:
        return [], []
    proxies = find_proxies(conditions.columns, problem.group[rows], problem.group_columns)
    return find_subgroups(experiment, conditions, sample), proxies


def _with_group_first(problem: Problem) -> list[Feature]:
    """The group can describe a subgroup even where the model does not see it."""
    features = {feature.name: feature for feature in problem.features}
    overlap = problem.membership.nnz > len(problem.group)  # Then no one column says who is in a group.
    groups = [
        features.pop(name) if name in features else _from_groups(problem, name)
        for name in problem.group_columns
        if name in features or not overlap
    ]
    return [*groups, *features.values()]


def _from_groups(problem: Problem, column: str) -> CategoryFeature:
    at, width = problem.group_columns.index(column), len(problem.group_columns)
    # A side that holds several values goes by its name, "privileged" or "protected".
    values = [
        group.values[at] if len(group.values) == width else name for name, group in problem.groups.items()
    ]
    levels: list[Value | None] = [*dict.fromkeys(values), None]
    codes = np.array([levels.index(value) for value in [*values, None]])
    return CategoryFeature(column, codes[problem.group], levels)
