"""Which class a wrong label should become, where the other side has several."""

from dataclasses import replace

import numpy as np
import polars as pl

from labelflip.arrays import Floats, Ints
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.learner import LogisticLearner

_MOST_CLASSES = 20  # Each takes a fit, so rarer ones are suggested by votes alone.


def with_suggestions(experiment: Experiment) -> Experiment:
    """Suggests the class on the other side with most of the row's votes and, among those, the likeliest."""
    problem, train = experiment.problem, experiment.train
    labels, votes = problem.labels, problem.votes
    if len(labels.classes) == 2 or labels.is_ordered:
        return experiment
    suggested = labels.opposites(train)[labels.codes]
    chances = np.zeros((len(suggested), 1))
    counts, learner = np.bincount(labels.codes[train], minlength=len(labels.classes)), None
    column = np.zeros(len(counts), dtype=np.int64)  # of each class in `chances`
    for side in (False, True):
        classes = np.flatnonzero((labels.is_favorable == side) & (counts > 0))
        classes = classes[np.argsort(-counts[classes], kind="stable")[:_MOST_CLASSES]]
        if len(classes) < 2:
            continue
        learner = learner or experiment.guide.learner
        assert isinstance(learner, LogisticLearner)
        own = np.column_stack(
            [
                learner.probabilities(labels.codes[train] == each, train, experiment.labels != side)[:, 1]
                for each in classes
            ]
        )
        column[classes], chances = chances.shape[1] + np.arange(len(classes)), np.hstack([chances, own])
        suggested = np.where(problem.favorable != side, classes[own.argmax(axis=1)], suggested)
    if votes is not None:
        other = votes.filter((votes.favorable != problem.favorable[votes.row]) & (votes.label < len(counts)))
        rows, voted = _most_voted(other.row, other.label, chances[other.row, column[other.label]])
        suggested[rows] = voted
    listed = problem.rows.with_columns(suggested_label=labels.classes.gather(suggested))
    return replace(experiment, problem=replace(problem, rows=listed))


def _most_voted(row: Ints, label: Ints, chance: Floats) -> tuple[Ints, Ints]:
    votes = pl.DataFrame({"row": row, "label": label, "chance": chance})
    best = votes.sort(pl.len().over("row", "label"), "chance", "label").unique("row", keep="last")
    return best["row"].to_numpy(), best["label"].to_numpy()
