"""Tallies logistic models straight from their coefficients, once for each distinct row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Floats, Ints, Sparse, sigmoid, slope
from labelflip.fairness.evaluation import Evaluation, Tallies
from labelflip.learners.logistic.design import Design, scale_columns


@dataclass(frozen=True)
class Tallier:
    design: Design
    cells: Sparse  # (cells, design.rows) how many rows of each cell have these features
    cut: float  # the log-odds above which a decision is favourable

    @classmethod
    def of(cls, evaluation: Evaluation, design: Design, pattern: Ints) -> Tallier:
        """For an evaluation whose rows have the features of the design's rows `pattern`."""
        shape, threshold = (evaluation.totals.size, design.rows), evaluation.threshold
        own = evaluation.cells
        cells = csr_array((own.data, (own.indices, np.repeat(pattern, np.diff(own.indptr)))), shape=shape)
        return cls(design, cells, np.log(threshold / (1 - threshold)))

    @cached_property
    def _slices(self) -> list[tuple[Sparse, Design]]:
        by_column = self.cells.tocsc()
        return [(by_column[:, span], part) for span, part in self.design.slices]

    def tally(self, thetas: Floats) -> Tallies:
        """For coefficients of shape (width, models), or one model's."""
        thetas, parts = thetas.reshape(len(thetas), -1), []
        for cells, part in self._slices:
            log_odds = part.times(thetas)
            parts.append([cells @ (log_odds > self.cut).astype(float), cells @ sigmoid(log_odds)])
        return Tallies(*np.sum(parts, axis=0).mT.reshape(2, thetas.shape[1], -1, 2))

    def row_weights(self, by_cell: Floats) -> Floats:
        """Spreads a weight for each group and label, (groups, 2), over the design's rows."""
        return np.asarray(np.append(by_cell, [0.0, 0.0]) @ self.cells)

    def gradients(self, theta: Floats, sharpness: float | None = None) -> Floats:
        """d all_soft / d theta, of shape (width, groups + 1, 2).

        With a `sharpness`, of sigmoid(sharpness (z - cut)) instead, which is closer to the decisions.
        """
        z = self.design.times(theta)
        slopes = slope(z) if sharpness is None else sharpness * slope(sharpness * (z - self.cut))
        return self.design.weighted_sums(scale_columns(self.cells, slopes)).reshape(len(theta), -1, 2)
