"""The Hessian H in a form that can be solved with: a matrix W such that W'W is its inverse, or nearly.

A narrow table's is factorised whole. With hundreds of one-hot columns that can cost more than the refits,
so the columns are split into a dense head and a long tail, and one block is eliminated from the other:

    H = [[F, B'], [B, G]]        W = [[f, 0], [-g B f'f, g]]        f'f = F^-1        g'g = (G - B F^-1 B')^-1

If the tail is one category, its block is diagonal. It goes first, and W is exact. Otherwise the head goes
first, and only the diagonal of what is left is kept. That W guides an iteration, which makes up the rest.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from labelflip.arrays import Floats, Ints, slope
from labelflip.errors import ModelError
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.objective import Objective

_SMALL_MATRIX = 100
_HEAD_COLUMNS, _COUPLING_CELLS = 600, 2_000_000  # What the head may take of the sparse columns.
_SOLVED, _MAX_STEPS = 1e-10, 5_000
_FLAT = 1e-14  # The intercept has no penalty, and no curvature where every row is certain.


class Curvature(ABC):
    is_exact: bool = True

    @abstractmethod
    def whiten(self, gradients: Floats) -> Floats:
        """W @ gradients, for columns of them."""

    @abstractmethod
    def unwhiten(self, steps: Floats) -> Floats:
        """W' @ steps."""

    def take(self, columns: Ints) -> Curvature:
        """For these of the problems that it serves."""
        return self

    def solve(self, vectors: Floats) -> Floats:
        """The inverse-Hessian product H^-1 vectors, for one column or several."""
        return self.unwhiten(self.whiten(vectors.reshape(len(vectors), -1))).reshape(vectors.shape)


def curvature_at(objective: Objective, theta: Floats) -> Curvature:
    """In the form that suits the table's shape. Raises ModelError if it cannot be factorised."""
    design = objective.design
    if design.has_long_tail:
        return _split(objective, theta)
    tail = max(design.category_spans, key=_size, default=slice(0, 0))
    if _size(tail) < max(_SMALL_MATRIX, design.width / 3):
        return WholeCurvature.at(objective, theta)
    hessian, head = objective.hessian(theta), np.r_[: tail.start, tail.stop : design.width]
    hessian[0, 0] += _FLAT
    columns = hessian[head].T
    return _TailFirst.of(head, np.r_[tail], columns[head], columns[tail], hessian.diagonal()[tail])


@dataclass(frozen=True)
class WholeCurvature(Curvature):
    root: Floats  # W

    @classmethod
    def at(cls, objective: Objective, theta: Floats) -> WholeCurvature:
        """Its time grows with the cube of the width."""
        hessian = objective.hessian(theta)
        hessian[0, 0] += _FLAT
        return cls(_inverse_root(hessian))

    def whiten(self, gradients: Floats) -> Floats:
        return np.asarray(self.root @ gradients)

    def unwhiten(self, steps: Floats) -> Floats:
        return np.asarray(self.root.T @ steps)


@dataclass(frozen=True)
class OwnCurvatures(Curvature):
    """A whole Hessian for each problem, on a design that `is_tiny`."""

    roots: Floats  # (problems, width, width)

    @classmethod
    def at(cls, objective: Objective, thetas: Floats) -> OwnCurvatures:
        """At each column of coefficients."""
        design = objective.design
        hessians = design.grams(objective.counts[:, None] * slope(design.times(thetas)))
        return cls(_inverse_root(hessians + np.diag(objective.penalty + _FLAT)))

    def whiten(self, gradients: Floats) -> Floats:
        return np.asarray(np.matvec(self.roots, gradients.T).T)

    def unwhiten(self, steps: Floats) -> Floats:
        return np.asarray(np.vecmat(steps.T, self.roots).T)

    def take(self, columns: Ints) -> Curvature:
        return OwnCurvatures(self.roots[columns])


@dataclass(frozen=True)
class _TailFirst(Curvature):
    head: Ints
    tail: Ints
    root: Floats  # of the head
    scales: Floats  # (tail, 1) the diagonal root of the tail
    coupling: Floats  # (tail, head) B, whitened by the block that goes first

    @classmethod
    def of(cls, head: Ints, tail: Ints, corner: Floats, coupling: Floats, diagonal: Floats) -> _TailFirst:
        coupling = coupling * (scales := diagonal[:, None] ** -0.5)
        return cls(head, tail, _inverse_root(corner - coupling.T @ coupling), scales, coupling)

    def whiten(self, gradients: Floats) -> Floats:
        first = self.scales * gradients[self.tail]
        return np.vstack([self.root @ (gradients[self.head] - self.coupling.T @ first), first])

    def unwhiten(self, steps: Floats) -> Floats:
        theta, size = np.empty_like(steps), len(self.head)
        theta[self.head] = second = self.root.T @ steps[:size]
        theta[self.tail] = self.scales * (steps[size:] - self.coupling @ second)
        return theta


@dataclass(frozen=True)
class _HeadFirst(_TailFirst):
    """Adding a constant to a category's coefficients, and taking it off the intercept, changes only the
    penalty. The diagonal cannot see that, so steps are kept to where the optimum is: each category sums to 0.
    """

    objective: Objective
    weights: Floats  # H = X' diag(weights) X + diag(penalty)
    is_exact = False

    def whiten(self, gradients: Floats) -> Floats:
        centred = gradients.copy()
        for span in self.objective.design.category_spans:
            centred[span] -= (gradients[span].sum(axis=0) - gradients[0]) / _size(span)
        first = self.root @ centred[self.head]
        return np.vstack([first, self.scales * (centred[self.tail] - self.coupling @ first)])

    def unwhiten(self, steps: Floats) -> Floats:
        theta, size = np.empty_like(steps), len(self.head)
        theta[self.tail] = second = self.scales * steps[size:]
        theta[self.head] = self.root.T @ (steps[:size] - self.coupling.T @ second)
        return self.objective.design.centred(theta)

    def solve(self, vectors: Floats) -> Floats:
        """Conjugate gradients, for sums of rows of X: only those have an answer that sums to 0 like that."""
        design, penalty = self.objective.design, self.objective.penalty[:, None]
        residual = self.whiten(vectors.reshape(len(vectors), -1))
        direction, answer = residual.copy(), np.zeros_like(residual)
        size = start = (residual**2).sum(axis=0)
        for _ in range(_MAX_STEPS):
            if not (is_open := size > _SOLVED**2 * start).any():
                return answer.reshape(vectors.shape)
            step = self.unwhiten(direction)
            image = design.transposed_times(self.weights[:, None] * design.times(step)) + penalty * step
            length = is_open * size / np.where(is_open, (step * image).sum(axis=0), 1)
            answer += length * step
            residual -= length * self.whiten(image)
            size, last = (residual**2).sum(axis=0), size
            direction = residual + is_open * size / np.where(is_open, last, 1) * direction
        raise not_converged()


def _split(objective: Objective, theta: Floats) -> Curvature:
    design, penalty = objective.design, objective.penalty
    weights = objective.counts * slope(design.times(theta))
    head, tail, is_one_category = _blocks(design)
    columns = design.gram_columns(weights, head)
    diagonal = design.sparse_diagonal(weights)[tail - design.dense.shape[1]] + penalty[tail]
    corner, coupling = columns[head] + np.diag(penalty[head] + _FLAT), columns[tail]
    if is_one_category:
        return _TailFirst.of(head, tail, corner, coupling, diagonal)
    coupling = coupling @ (root := _inverse_root(corner)).T
    left = np.maximum(diagonal - (coupling**2).sum(axis=1), penalty[tail])
    return _HeadFirst(head, tail, root, left[:, None] ** -0.5, coupling, objective, weights)


def _blocks(design: Design) -> tuple[Ints, Ints, bool]:
    """The head, which holds the dense columns and the narrowest categories, and the tail."""
    is_head = np.arange(design.width) < design.dense.shape[1]
    spans = sorted(design.category_spans, key=_size)
    ends = np.cumsum([*map(_size, spans)])
    fitting = int(np.sum(ends[:-1] <= min(_HEAD_COLUMNS, _COUPLING_CELLS // design.width)))
    is_one_category = fitting == len(spans) - 1 and ends[-1] == design.levels.shape[1]
    # A large head pays only where it makes W exact.
    for span in spans[: fitting if is_one_category else min(fitting, int(np.sum(ends <= _SMALL_MATRIX)))]:
        is_head[span] = True
    return np.flatnonzero(is_head), np.flatnonzero(~is_head), bool(is_one_category)


def _size(span: slice) -> int:
    return int(span.stop - span.start)


def _inverse_root(matrix: Floats) -> Floats:
    try:
        lower = np.linalg.cholesky(matrix)
        return _invert_lower(lower) if lower.ndim == 2 else np.linalg.inv(lower)
    except np.linalg.LinAlgError:
        raise not_converged() from None


def _invert_lower(lower: Floats) -> Floats:
    """In place, by halves. On a large matrix, SciPy's routine would hold the GIL for too long."""
    if len(lower) <= _SMALL_MATRIX:
        lower[:] = dtrtri(np.asarray(lower, np.float64), lower=1)[0]
    else:
        half = len(lower) // 2
        first, second = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
        lower[half:, :half] = -second @ (lower[half:, :half] @ first)
    return lower


def not_converged() -> ModelError:
    """The error for a model whose optimum cannot be found."""
    return ModelError(
        "not_converged",
        "The model did not converge, which happens when the features nearly separate the labels. "
        "Lower model.C for a stronger penalty.",
    )
