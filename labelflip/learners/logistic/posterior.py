"""A small logistic regression with a Gaussian prior on each coefficient."""

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Floats
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.objective import Objective
from labelflip.learners.logistic.solver import fit


def posterior(columns: Floats, outcomes: Floats, spreads: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """The likeliest coefficients, and a matrix W such that W'W is their covariance."""
    design = Design(columns, csr_array((len(outcomes), 0)), csr_array((0, 0)))
    objective = Objective(design, np.ones(len(outcomes)), spreads**-2.0)
    # Moving a prior's centre adds a linear term to the objective, just as labels do.
    found = fit(objective, outcomes @ columns + objective.penalty * centre)
    return found.theta, found.curvature.whiten(np.eye(len(spreads)))
