"""Whether flips make the model that is deployed fair, beside post-processing and Fairlearn's reduction.

LABELFLIP_TEST_DATA=FOLDER python -m benchmarks.models [PART ...]

labelflip sees only the training rows. Another library's model, or scikit-learn's with another seed, is then
fitted to the corrected table, and judged on the test rows.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import numpy as np
import pandas as pd
import polars as pl
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import labelflip
from benchmarks.common import Request, dataset, duration, print_table, timed, with_split, without_group
from benchmarks.methods import SPLITS, TARGETED, TOLERANCE, other_tables
from benchmarks.service import running_service

DEPLOYED = {
    "boosted_trees": lambda: LGBMClassifier(verbose=-1, n_jobs=1),
    "logistic": lambda: LogisticRegression(solver="newton-cholesky"),
    "random_forest": lambda: RandomForestClassifier(random_state=100),
    "neural_network": lambda: MLPClassifier(early_stopping=True, random_state=100),
}
COLUMNS = {
    "least_harm": "least_harm",
    "imp_if": "Imp-IF's order",
    "post-processing": "post-processing",
    "reduction": "ExponentiatedGradient",
}


@dataclass(frozen=True)
class Run:
    gap: float
    accuracy: float
    is_fair: bool  # whether the gap is within the tolerance plus 1.96 standard errors
    flipped: float | None = None
    reached: bool = True


class Case:
    """One split of one table, for one kind of model."""

    def __init__(self, frame: pl.DataFrame, request: Request, kind: str, seed: int) -> None:
        self.request, self.kind, self.seed = request, kind, seed
        self.train = (with_split(frame, seed)["split"] == "train").to_numpy()
        self.table = frame.filter(self.train)
        self.y = self._favorable(frame)
        self.ahead = frame[request["group"]["column"]].is_in(request["group"]["privileged"]).to_numpy()
        features = frame.drop(request["label"]["column"], *request.get("exclude", [])).to_pandas()
        categories = [*features.select_dtypes(exclude="number"), *request.get("categorical", [])]
        self.X = features.astype({name: "category" for name in categories if name in features})
        if kind != "boosted_trees":
            one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            encoder = make_column_transformer(
                (one_hot, make_column_selector(dtype_include="category")), remainder=StandardScaler()
            )
            self.X = pd.DataFrame(encoder.fit(self.X[self.train]).transform(self.X))

    def _favorable(self, frame: pl.DataFrame) -> np.ndarray:
        return (frame[self.request["label"]["column"]] == self.request["label"]["favorable"]).to_numpy()

    def _predict(self, outcome: np.ndarray) -> np.ndarray:
        return DEPLOYED[self.kind]().fit(self.X[self.train], outcome).predict_proba(self.X[~self.train])[:, 1]

    def _judge(self, decisions: np.ndarray, **more: float) -> Run:
        behind, ahead = (decisions[self.ahead[~self.train] == side] for side in (False, True))
        gap, error = behind.mean() - ahead.mean(), np.sqrt(sum(d.var() / len(d) for d in (behind, ahead)))
        return Run(
            gap, np.mean(decisions == self.y[~self.train]), abs(gap) <= TOLERANCE + 1.96 * error, **more
        )

    def unchanged(self) -> Run:
        return self._judge(self._predict(self.y[self.train]) > 0.5)

    def flipped(self, method: str) -> Run:
        brief = {"holdout": 0, "trajectory": {"points": 2}, "seed": self.seed}
        outcome = labelflip.rank(
            self.table, **self.request, **brief, model={"kind": self.kind}, method=method
        )
        stop = outcome.result.stop
        decisions = self._predict(self._favorable(outcome.corrected(stop.flips))) > 0.5
        return self._judge(decisions, flipped=stop.flips / len(self.table), reached=stop.reached)

    def post_processed(self) -> Run:
        """The most accurate fair rule on the model's probabilities, tuned out of fold.

        It is a threshold for each group or, if the model may not see it, for each chance of being in it.
        """

        def chance(outcome: np.ndarray) -> np.ndarray:
            found, known = np.empty(len(outcome)), outcome[self.train]
            found[~self.train] = self._predict(known)
            found[self.train] = cross_val_predict(
                DEPLOYED[self.kind](),
                self.X[self.train],
                known,
                cv=KFold(5, shuffle=True, random_state=0),
                method="predict_proba",
            )[:, 1]
            return found

        is_blind = self.request["group"]["column"] in self.request.get("exclude", [])
        p, q = chance(self.y), chance(self.ahead) if is_blind else 1.0 * self.ahead
        ahead = self.ahead[self.train]
        pull = (1 - q) / (1 - ahead.mean()) - q / ahead.mean()
        for strength in sorted([*(steps := np.geomspace(1e-3, 10, 2_000)), *-steps, 0], key=abs):
            passes = p + strength * pull > 0.5
            if abs(passes[self.train][~ahead].mean() - passes[self.train][ahead].mean()) <= TOLERANCE:
                break
        return self._judge(passes[~self.train])

    def reduced(self) -> Run:
        reduction = ExponentiatedGradient(
            DEPLOYED[self.kind](), DemographicParity(difference_bound=TOLERANCE / 2)
        )
        reduction.fit(self.X[self.train], 1 * self.y[self.train], sensitive_features=self.ahead[self.train])
        return self._judge(reduction.predict(self.X[~self.train], random_state=0) == 1)


def _cell(runs: list[Run]) -> str:
    figures = (
        f"{np.mean([run.gap for run in runs]):+.3f} / {100 * np.mean([run.accuracy for run in runs]):.1f}"
    )
    flipped = "" if runs[0].flipped is None else f"{np.mean([run.flipped for run in runs]):.1%} / "
    reached = sum(run.reached for run in runs)
    return flipped + figures + (f" ({reached} reached)" if reached < len(runs) else "")


def _compare(kind: str, tables: list[tuple[str, pl.DataFrame, Request]]) -> None:
    runs: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))

    def rows() -> Iterator[list[str]]:
        for name, frame, request in tables:
            for title, asked in ((name, request), (f"{name}, group excluded", without_group(request))):
                for seed in range(SPLITS):
                    case = Case(frame, asked, kind, seed)
                    own = {
                        "post-processing": case.post_processed,
                        "reduction": case.reduced,
                        "none": case.unchanged,
                    }
                    for column in ("none", *COLUMNS):
                        runs[title][column].append(own[column]() if column in own else case.flipped(column))
                yield [title, *(_cell(runs[title][column]) for column in ("none", *COLUMNS))]

    print_table(["table", "unchanged", *COLUMNS.values()], rows())

    def mean(column: str, figure: str) -> list[float]:
        return [np.mean([getattr(run, figure) for run in each[column]]) for each in runs.values()]

    fair = {
        column: f"{round(SPLITS * sum(mean(column, 'is_fair')))} of {SPLITS * len(runs)}"
        for column in COLUMNS
    }
    lost = 100 * np.mean(np.subtract(mean("post-processing", "accuracy"), mean("least_harm", "accuracy")))
    pairs = zip(mean("imp_if", "flipped"), mean("least_harm", "flipped"), strict=True)
    fewer = geometric_mean(theirs / ours for theirs, ours in pairs if theirs and ours)
    print(f"\nFair on test rows: {fair}")
    print(
        f"least_harm: {lost:.2f} points under post-processing, {fewer:.2f}x fewer flips than Imp-IF's order"
    )


def time() -> None:
    """Whole jobs on adult through HTTP, beside the other remedies."""

    def row(kind: str) -> list[str]:
        seconds, _ = service.job(
            service.upload(frame), request | {"model": {"kind": kind}, "method": "least_harm"}
        )
        case = Case(frame, request, kind, 0)
        others = (case.unchanged, case.post_processed, case.reduced)
        return [kind, duration(seconds), *(duration(timed(other)[0]) for other in others)]

    frame, request = dataset("adult")
    with running_service() as service:
        header = ["model", "the job", "one fit", "post-processing", "ExponentiatedGradient"]
        print_table(header, map(row, DEPLOYED))


def main() -> None:
    tuned, others = [(name, *dataset(name)) for name in TARGETED], list(other_tables())
    parts: dict[str, Callable[[], None]] = {"time": time}
    for kind in DEPLOYED:
        parts[kind] = partial(_compare, kind, tuned)
        parts[f"{kind}_untuned"] = partial(_compare, kind, others)
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}")
        parts[name]()


if __name__ == "__main__":
    main()
