"""The best that a loop of warm-started scikit-learn fits can do, at the product's accuracy."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import inf

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import Request, timed

_MAX_DENSE_CELLS = 50_000_000
_SHORT_TRIAL = 0.2  # seconds
_WIDEST_SOLVED = 2_000  # Beyond this, any solver that factorises the Hessian is far the slowest.


@dataclass(frozen=True)
class Setup:
    solver: str
    is_dense: bool
    tol: float
    threads: int | None = None

    def __str__(self) -> str:
        return f"{self.solver}, {'dense' if self.is_dense else 'sparse'}, tol {self.tol:g}"


EXACT = Setup("newton-cholesky", False, 1e-12)


class Pipeline:
    """Encodes and fits a frame that has a `split` column. The training rows steer."""

    def __init__(self, frame: pl.DataFrame, request: Request, setup: Setup) -> None:
        label, group = request["label"], request["group"]
        features = frame.drop(label["column"], "split", *request.get("exclude", []))
        if "vector" in features.columns:
            features = features.with_columns(pl.col("vector").arr.to_struct()).unnest("vector")
        categories = [n for n, kind in features.schema.items() if kind == pl.String] + request.get(
            "categorical", []
        )
        encoder = ColumnTransformer(
            [("one_hot", OneHotEncoder(handle_unknown="ignore"), categories)],
            remainder=StandardScaler(),
            sparse_threshold=0 if setup.is_dense else 1,
        )
        column, privileged = frame[group["column"]], group["privileged"]
        ahead = (column > privileged["gt"] if "gt" in privileged else column.is_in(privileged)).to_numpy()
        train = (frame["split"] == "train").to_numpy()
        as_input = np.asarray if setup.is_dense else sparse.csr_array
        self.X = as_input(encoder.fit_transform(features.filter(train)))
        self.test_X = as_input(encoder.transform(features.filter(~train)))
        self.y = (frame[label["column"]] == label["favorable"]).to_numpy()[train]
        self.index = np.flatnonzero(train)
        self.weights, self.test_weights = (
            np.where(side, -1 / side.sum(), 1 / (~side).sum()) for side in (ahead[train], ahead[~train])
        )
        self.setup, self.threshold = setup, request.get("model", {}).get("threshold", 0.5)
        self.model = self._fit(
            LogisticRegression(solver=setup.solver, warm_start=True, max_iter=5000), self.y
        )
        self.direction = -np.sign(self.gaps(self.model)[0])

    def _fit(self, model: LogisticRegression, labels: np.ndarray) -> LogisticRegression:
        with warnings.catch_warnings(action="ignore"):
            return model.set_params(tol=self.setup.tol).fit(self.X, labels)

    def refit(self, flipped: Sequence[int], start: LogisticRegression) -> LogisticRegression:
        labels = self.y.copy()
        labels[flipped] ^= True
        return self._fit(deepcopy(start), labels)

    def soft_gap(self, model: LogisticRegression) -> float:
        return model.predict_proba(self.X)[:, 1] @ self.weights

    def gaps(self, model: LogisticRegression) -> tuple[float, float, float]:
        """The gap and soft gap on the training rows, and the gap on the test rows."""
        probabilities = model.predict_proba(self.X)[:, 1]
        test_gap = (model.predict_proba(self.test_X)[:, 1] > self.threshold) @ self.test_weights
        return (probabilities > self.threshold) @ self.weights, probabilities @ self.weights, test_gap

    def retrain_scores(self, rows: Sequence[int]) -> np.ndarray:
        after = [self.soft_gap(self.refit([row], self.model)) for row in rows]
        return self.direction * (np.array(after) - self.soft_gap(self.model))

    def imp_if_scores(self) -> np.ndarray:
        X = sparse.hstack([self.X, np.ones((len(self.y), 1))], "csr") if not self.setup.is_dense else None
        X = np.column_stack([self.X, np.ones(len(self.y))]) if X is None else X
        slope = self.model.predict_proba(self.X).prod(axis=1)
        penalty, gradient = np.append(np.ones(X.shape[1] - 1), 0), X.T @ (slope * self.weights)
        if X.shape[1] > _WIDEST_SOLVED:
            hessian = LinearOperator([X.shape[1]] * 2, lambda v: X.T @ (slope * (X @ v)) + penalty * v)
            step = cg(hessian, gradient, rtol=1e-10)[0]
        else:
            step = np.linalg.solve(X.T @ (X * slope[:, None]) + np.diag(penalty), gradient)
        return self.direction * (1 - 2 * self.y) * (X @ step)

    def trajectory(self, order: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        model, points = self.model, []
        for count in counts:
            model = self.refit(order[:count], model)
            points.append(self.gaps(model))
        return np.array(points)


def _quickest(trial: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """A short trial is repeated, or one hiccup would rule out the best solver."""
    seconds, answer = timed(trial)
    return min([seconds, *(timed(trial)[0] for _ in range(4 if seconds < _SHORT_TRIAL else 0))]), answer


def fastest_setup(
    frame: pl.DataFrame,
    request: Request,
    exact: Pipeline,
    trial: Callable[[Pipeline], np.ndarray],
    allowed_error: float,
) -> Setup:
    """Of each solver, input and thread count, at the loosest tolerance that is accurate enough on a trial."""
    truth, best, best_seconds = trial(exact), exact.setup, inf
    layouts = [False, True] if np.prod(exact.X.shape) <= _MAX_DENSE_CELLS else [False]
    layouts = [True] if exact.setup.is_dense else layouts
    solvers = ("newton-cholesky", "newton-cg", "lbfgs")[exact.X.shape[1] > _WIDEST_SOLVED :]
    for solver, is_dense in product(solvers, layouts):
        for tol in 10.0 ** -np.arange(3, 12):
            with threadpool_limits(1):
                pipeline = Pipeline(frame, request, Setup(solver, is_dense, tol))
                seconds, answer = _quickest(partial(trial, pipeline))
            if np.abs(answer - truth).max() <= allowed_error:
                threaded, _ = _quickest(partial(trial, pipeline))
                if min(seconds, threaded) < best_seconds:
                    best = Setup(solver, is_dense, tol, 1 if seconds < threaded else None)
                    best_seconds = min(seconds, threaded)
                break
            if seconds > 1.5 * best_seconds:
                break
    return best
