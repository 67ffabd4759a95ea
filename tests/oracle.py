"""Independent answers, from scikit-learn and Fairlearn alone, and tables to ask them about."""

from functools import partial

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.problem.build import build_problem
from labelflip.tables import table_from_frame

REQUEST = {"label": {"column": "y", "favorable": 1}, "group": {"column": "group", "privileged": ["a"]}}
MANY_GROUPS = {"group": {"column": "group"}}
SPLIT = {"split": {"column": "split"}}
FAIRLEARN = {
    "selection_rate": selection_rate,
    "true_positive_rate": true_positive_rate,
    "false_positive_rate": false_positive_rate,
    "precision": partial(precision_score, zero_division=np.nan),
}
METRIC_RATES = {
    "statistical_parity": ["selection_rate"],
    "equal_opportunity": ["true_positive_rate"],
    "predictive_equality": ["false_positive_rate"],
    "equalized_odds": ["true_positive_rate", "false_positive_rate"],
    "predictive_parity": ["precision"],
}


def biased_table(rows=600, seed=0, *, groups="ab", split=False, numbers=3, levels=5, signal=1.0):
    """Each group after the first is a little worse off, in its labels and in its first number."""
    random = np.random.default_rng(seed)
    group = random.integers(len(groups), size=rows)
    behind = group / (len(groups) - 1)
    values = random.normal(size=(rows, numbers))
    values[:, 0] -= 0.6 * behind
    share = 1 / np.arange(1, levels + 1) ** 1.5
    kind = random.choice(levels, rows, p=share / share.sum())
    log_odds = (
        signal * (values[:, 0] + 0.7 * values[:, -1] + random.normal(size=levels)[kind] / 2) + 0.6 - behind
    )
    frame = pd.DataFrame(values * 3 + 10, columns=[f"x{at}" for at in range(numbers)])
    frame = frame.assign(
        kind=[f"k{at}" for at in kind],
        group=np.array(list(groups))[group],
        y=(log_odds + random.logistic(size=rows) > 0).astype(int),
    )
    if split:
        frame["split"] = random.choice(["train", "validation", "test"], rows, p=[0.5, 0.25, 0.25])
    return frame


def experiment_of(frame, **request):
    options = RankOptions(**REQUEST | request)
    return Experiment.of(build_problem(table_from_frame(frame), options), options), options


class Oracle:
    """The documented model of a frame with the columns `y`, `group` and perhaps `split`."""

    def __init__(self, frame, *, exclude=(), model=None, metric="statistical_parity", **_):
        self.frame, self.C, self.metric = frame, (model or {}).get("C", 1.0), metric
        role = frame.get("split", pd.Series("train", frame.index)).to_numpy()
        self.train, self.test = role == "train", role == "test"
        self.steering = role == "validation" if (role == "validation").any() else self.train
        self.y, self.group = frame["y"].to_numpy(), frame["group"].to_numpy()
        columns = []
        for _, values in frame.drop(columns=["y", "split", *exclude], errors="ignore").items():
            if not pd.api.types.is_numeric_dtype(values):
                columns.append(pd.get_dummies(values.fillna("~")).to_numpy(float))
                continue
            filled = values.fillna(values[self.train].median())
            columns.append((filled - filled[self.train].mean()) / filled[self.train].std(ddof=0))
            if values.isna().any():
                columns.append(values.isna())
        self.X = np.column_stack(columns)

    def fit(self, flipped=(), weights=None):
        """`flipped` holds positions in the frame."""
        labels = self.y.copy()
        labels[list(flipped)] ^= 1
        weights = None if weights is None else weights[self.train]
        return self._model().fit(self.X[self.train], labels[self.train], sample_weight=weights)

    def fit_partly_flipped(self, row, share):
        """The row is entered under both labels, with weights that may be negative."""
        weights = np.ones(len(self.y))
        weights[row] -= share
        return self._model().fit(
            np.vstack([self.X[self.train], self.X[row]]),
            np.append(self.y[self.train], 1 - self.y[row]),
            sample_weight=np.append(weights[self.train], share),
        )

    def _model(self):
        return LogisticRegression(alpha=1 / self.C, solver="newton-cholesky", tol=1e-13, max_iter=200)

    def rates(self, model, rows):
        """By rate name, then by the group's value."""
        decisions = model.predict(self.X[rows])
        by_group = MetricFrame(
            metrics=FAIRLEARN, y_true=self.y[rows], y_pred=decisions, sensitive_features=self.group[rows]
        ).by_group
        return by_group.to_dict()

    def gap(self, model, rows=None):
        rates = self.rates(model, self.steering if rows is None else rows)
        return max((rates[name]["b"] - rates[name]["a"] for name in METRIC_RATES[self.metric]), key=abs)

    def soft_gap(self, model):
        probability = model.predict_proba(self.X[self.steering])[:, 1]
        y, group = self.y[self.steering], self.group[self.steering]

        def rate(name, rows):
            p, labels = probability[rows], y[rows]
            if name == "precision":
                return np.average(labels, weights=p)
            among = {"selection_rate": None, "true_positive_rate": labels, "false_positive_rate": 1 - labels}
            return np.average(p, weights=among[name])

        gaps = (rate(name, group == "b") - rate(name, group == "a") for name in METRIC_RATES[self.metric])
        return max(gaps, key=abs)


def scores_by_index(outcome):
    return dict(outcome.ranking.select("index", "score").iter_rows())


def as_array(design):
    return np.hstack([design.dense, (design.lookup @ design.levels).toarray()])
