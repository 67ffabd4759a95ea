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
from labelflip.fairness.cells import MIN_GROUP_ROWS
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

    @classmethod
    def of(cls, result: Result) -> Run:
        stop = result.stop
        lost = result.baseline.test.accuracy - stop.test.accuracy
        return cls(stop.test.gap, lost, stop.flips / result.rows.train, stop.reached)


def _by(name: str, column: str, privileged: object) -> tuple[pl.DataFrame, Request]:
    frame, request = dataset(name)
    return frame, request | {"group": {"column": column, "privileged": privileged}}


def other_tables() -> Iterator[tuple[str, pl.DataFrame, Request]]:
    """These played no part in designing least_harm."""
    yield "adult, by race", *_by("adult", "race", ["White"])
    yield "compas, by sex", *_by("compas", "sex", ["Female"])
    example = {name: EXAMPLE_REQUEST[name] for name in ("label", "group")}
    yield "generated loans", labelflip.example_table(10_000).drop("applicant_id"), example
    yield "generated numbers", *generated.plain(10_000)


def untuned_tables() -> Iterator[tuple[str, pl.DataFrame, Request]]:
    """These played no part in designing any method."""
    yield "german", *dataset("german")
    yield "adult, by age", *_by("adult", "age", {"gt": 35})
    yield "acs_small, by marriage", *_by("acs_small", "MAR", [1])
    yield "sqf, by place", *_by("sqf", "inout_I", [1])


def tables() -> Iterator[tuple[str, pl.DataFrame, Request]]:
    yield from ((name, *dataset(name)) for name in TARGETED)
    yield from other_tables()
    yield from untuned_tables()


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
    for names in (list(results)[at : at + 4] for at in range(0, len(results), 4)):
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
        ours, theirs = (abs(np.mean([run.test_gap for run in runs[m]])) for m in ("fewest_flips", "imp_if"))
        rows.append([name, f"{gains[name]:.2f}x", f"{never_more} of {SPLITS}", f"{ours - theirs:+.3f}"])
    print_table(
        ["table", "fewer flips than Imp-IF", "no more than any rival", "mean test gap's size, over Imp-IF's"],
        rows,
    )
    means = (geometric_mean([*gains.values()][at : at + 4]) for at in range(0, len(gains), 4))
    print("\nGeometric mean of each four:", *(f"{mean:.2f}x" for mean in means))


def many_groups() -> None:
    def rows() -> Iterator[list[str]]:
        for name, column in (("compas", "race"), ("adult", "race"), ("sqf", "race"), ("acs_small", "MAR")):
            frame, request = dataset(name)
            request |= {"group": {"column": column}, "holdout": 0}
            results = [labelflip.rank(frame, **request, method=method).result for method in methods]
            yield [f"{name}, by {column}", *map(cell, results)]

    def cell(result: Result) -> str:
        before, after = result.baseline.validation, result.stop.validation
        rates = {
            g: r for g, r in before.rates["selection_rate"].items() if result.groups[g].rows >= MIN_GROUP_ROWS
        }
        worst = min(rates, key=rates.get)
        moved = f"{rates[worst]:.2f} to {after.rates['selection_rate'][worst]:.2f}"
        figures = f"{result.stop.flips:,} / {moved} / {100 * (before.accuracy - after.accuracy):.1f}"
        return figures + ("" if result.stop.reached else " (not reached)")

    methods = ("imp_if", "fewest_flips", "least_harm")
    print("\nFlips / the worst-off group's selection rate / points of accuracy lost")
    print_table(["table", *methods], rows())


if __name__ == "__main__":
    main()
    many_groups()
