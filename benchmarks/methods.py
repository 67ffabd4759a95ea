"""Compares the methods by flips, test gap and test accuracy, with two other remedies for reference.

LABELFLIP_TEST_DATA=FOLDER python -m benchmarks.methods
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import polars as pl
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import clone

import labelflip
from benchmarks import generated
from benchmarks.baseline import Pipeline, Setup
from benchmarks.common import SPLIT, Request, dataset, print_table, with_split
from labelflip.ranking.methods import METHODS
from labelflip.results import Result
from tests.support.client import EXAMPLE_REQUEST

SPLITS = 5
TOLERANCE = 0.01
TARGETED = ("compas", "adult", "sqf", "acs_small")
BOUNDED = "fewest_flips, accuracy bound"


@dataclass(frozen=True)
class Run:
    test_gap: float
    accuracy_lost: float
    flipped: float | None = None
    reached: bool | None = None
    covers_band: bool | None = None

    @classmethod
    def of(cls, result: Result) -> "Run":
        stop, (low, high) = result.stop, result.stop.test.gap_interval
        lost = result.baseline.test.accuracy - stop.test.accuracy
        return cls(
            stop.test.gap,
            lost,
            stop.flips / result.rows.train,
            stop.reached,
            low <= TOLERANCE and high >= -TOLERANCE,
        )


def tables() -> Iterator[tuple[str, pl.DataFrame, Request]]:
    for name in TARGETED:
        yield name, *dataset(name)
    frame, request = dataset("adult")
    yield "adult, by race", frame, request | {"group": {"column": "race", "privileged": ["White"]}}
    frame, request = dataset("compas")
    yield "compas, by sex", frame, request | {"group": {"column": "sex", "privileged": ["Female"]}}
    example = {name: EXAMPLE_REQUEST[name] for name in ("label", "group")}
    yield "generated loans", labelflip.example_table(10_000).drop("applicant_id"), example
    yield "generated numbers", *generated.plain(10_000)


def best_thresholds_loss(pipeline: Pipeline) -> float:
    """The least training accuracy that per-group thresholds give up to be within the tolerance."""
    scores, curves = pipeline.model.decision_function(pipeline.X), []
    for side in (pipeline.weights < 0, pipeline.weights > 0):
        order = np.argsort(-scores[side])
        labels = pipeline.y[side][order]
        correct = (~labels).sum() + np.append(0, np.cumsum(2 * labels - 1))
        can_cut = np.concatenate([[True], np.diff(scores[side][order]) < 0, [True]])
        curves.append((np.linspace(0, 1, len(correct))[can_cut], correct[can_cut]))
    (rates, correct), (other_rates, other_correct) = curves
    starts, ends = (
        other_rates.searchsorted(rates - TOLERANCE),
        other_rates.searchsorted(rates + TOLERANCE, "right"),
    )
    best = max(
        own + other_correct[a:b].max() for own, a, b in zip(correct, starts, ends, strict=True) if b > a
    )
    return float(np.mean((scores > 0) == pipeline.y) - best / len(scores))


def references(pipeline: Pipeline, test_labels: np.ndarray) -> Iterator[tuple[str, Run]]:
    def run(decisions: np.ndarray) -> Run:
        lost = pipeline.model.score(pipeline.test_X, test_labels) - np.mean(decisions == test_labels)
        return Run(decisions @ pipeline.test_weights, lost)

    side, labels = pipeline.weights > 0, pipeline.y
    cell = 2 * side + labels
    # Kamiran and Calders' weights make the label independent of the group.
    weights = (
        np.bincount(side)[1 * side] * np.bincount(labels)[1 * labels] / np.bincount(cell)[cell] / len(cell)
    )
    yield "reweighing", run(clone(pipeline.model).fit(pipeline.X, labels, weights).predict(pipeline.test_X))
    thresholds = ThresholdOptimizer(
        estimator=pipeline.model, prefit=True, predict_method="predict_proba", tol=TOLERANCE
    )
    with warnings.catch_warnings(action="ignore"):
        thresholds.fit(pipeline.X, 1 * labels, sensitive_features=side)
    yield (
        "ThresholdOptimizer",
        run(
            thresholds.predict(pipeline.test_X, sensitive_features=pipeline.test_weights > 0, random_state=0)
        ),
    )


def compare(frame: pl.DataFrame, request: Request) -> dict[str, list[Run]]:
    runs = defaultdict(list)
    for seed in range(SPLITS):
        split = with_split(frame, seed)
        options = request | SPLIT | {"trajectory": {"points": 2}, "seed": seed}
        for method in METHODS:
            runs[method].append(Run.of(labelflip.rank(split, **options, method=method).result))
        pipeline = Pipeline(split, request, Setup("newton-cholesky", True, 1e-8))
        bound = max(0.0, best_thresholds_loss(pipeline) + 0.005)
        runs[BOUNDED].append(
            Run.of(labelflip.rank(split, **options, method="fewest_flips", max_accuracy_loss=bound).result)
        )
        test_labels = split.filter(split="test")[request["label"]["column"]] == request["label"]["favorable"]
        for name, run in references(pipeline, test_labels.to_numpy()):
            runs[name].append(run)
    return runs


def _cell(runs: list[Run]) -> str:
    gap, lost = np.mean([(run.test_gap, run.accuracy_lost) for run in runs], axis=0)
    figures = f"{gap:+.3f} / {100 * lost:.1f}"
    if runs[0].flipped is None:
        return figures
    reached = sum(run.reached for run in runs)
    return f"{np.mean([run.flipped for run in runs]):.1%} / {figures}" + (
        f" ({reached} of {SPLITS})" if reached < SPLITS else ""
    )


def main() -> None:
    results = {name: compare(frame, request) for name, frame, request in tables()}
    print("Labels flipped / test gap / points of test accuracy lost (splits that reached parity)")
    for names in (TARGETED, [name for name in results if name not in TARGETED]):
        print_table(
            ["method", *names], ([m, *(_cell(results[name][m]) for name in names)] for m in results[names[0]])
        )
    gains, rows = {}, []
    for name, runs in results.items():
        flips = {method: np.array([run.flipped for run in runs[method]]) for method in METHODS}
        gains[name] = flips["imp_if"].mean() / flips["fewest_flips"].mean()
        never_more = np.sum(
            [flips["fewest_flips"] <= np.min([flips[m] for m in ("imp_if", "expu", "massaging")], axis=0)]
        )
        covered = sum(run.covers_band for run in runs["fewest_flips"])
        rows.append([name, f"{gains[name]:.2f}x", f"{never_more} of {SPLITS}", f"{covered} of {SPLITS}"])
    print_table(
        ["table", "fewer flips than Imp-IF", "no more than any rival", "test interval meets the band"], rows
    )
    print(f"\nGeometric mean of the first four: {geometric_mean(gains[name] for name in TARGETED):.2f}x")


if __name__ == "__main__":
    main()
