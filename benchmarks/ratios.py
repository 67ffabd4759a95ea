"""Whole jobs through HTTP, beside the scikit-learn baseline on the same 80/20 split."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import generated
from benchmarks.baseline import EXACT, Pipeline, Setup, fastest_setup
from benchmarks.common import (
    SPLIT,
    Request,
    dataset,
    duration,
    print_table,
    timed,
    with_split,
    without_group,
)
from benchmarks.service import Service, running_service

Table = tuple[pl.DataFrame, Request]


def _blind(name: str) -> Table:
    frame, request = dataset(name)
    return frame, without_group(request)


def _rare_label() -> Table:
    frame, request = generated.plain(offset=-4.6)
    return frame, request | {"model": {"threshold": 0.02}}


_SHAPES: dict[str, Callable[[], Table]] = {
    "german": partial(dataset, "german"),
    "compas": partial(dataset, "compas"),
    "50,000 rows, ten columns of 500 levels": generated.sparse_columns,
    "50,000 rows, 3,000 postcodes": generated.postcodes,
    "50,000 rows, 2% favourable": _rare_label,
    "50,000 rows, a 3% group": partial(generated.plain, protected=0.03),
    "adult": partial(dataset, "adult"),
    "adult, group excluded": partial(_blind, "adult"),
    "sqf": partial(dataset, "sqf"),
    "20,000 x 768 dense": generated.embeddings,
    "acs, group excluded": partial(_blind, "acs"),
    "acs": partial(dataset, "acs"),
}
_TIMED_REFITS, _CHECKED_ROWS = 20, 15
_SCORE_TOLERANCE = 0.001
_SOFT_GAP_ERROR = 1e-5
_SHORT_ROUND, _LONG_ROUND = 2, 30  # seconds


def _scores(service: Service, job: dict) -> np.ndarray:
    """In table order."""
    ranking = pl.read_csv(
        service.client.get(f"/v1/jobs/{job['id']}/ranking", params={"format": "csv"}).content
    )
    return ranking.sort("index")["score"].to_numpy()


def _retrain_error(exact: Pipeline, scores: np.ndarray, count: int) -> float:
    """On the rows with the largest scores, those with the most unusual features, and random ones."""
    rarity = (exact.X**2) @ (1 / (1 + (exact.X**2).sum(axis=0)))
    random = np.random.default_rng(0).permutation(len(scores))
    rows = np.unique(
        [order[: count // 3] for order in (np.argsort(-np.abs(scores)), np.argsort(-rarity), random)]
    )
    return np.abs(exact.retrain_scores(rows) - scores[rows]).max() / np.percentile(np.abs(scores), 99)


def _in_turn(service: Service, table: Table, setup: Setup, baseline: Callable[[], float]) -> list[float]:
    """The median seconds of our job and of the baseline. They alternate, as a machine's speed drifts."""

    def both() -> tuple[float, float]:
        ours, _ = service.median_job(*table, runs=1)
        with threadpool_limits(setup.threads):
            return ours, baseline()

    seconds, first = timed(both)
    more = [both() for _ in range(10 if seconds < _SHORT_ROUND else 2 if seconds < _LONG_ROUND else 0)]
    return np.median([first, *more], axis=0).tolist()


def _retrain(service: Service, frame: pl.DataFrame, request: Request, exact: Pipeline) -> list[str]:
    ours = frame, request | {"method": "retrain"}
    scores = _scores(service, service.median_job(*ours, runs=1)[1])
    rows = np.random.default_rng(1).permutation(len(scores))[:_TIMED_REFITS]
    allowed = _SCORE_TOLERANCE * np.percentile(np.abs(scores), 99)
    setup = fastest_setup(frame, request, exact, lambda pipeline: pipeline.retrain_scores(rows[:4]), allowed)

    def some_refits() -> float:
        pipeline = Pipeline(frame, request, setup)
        return timed(lambda: pipeline.retrain_scores(rows))[0] * len(scores) / len(rows)

    seconds, baseline = _in_turn(service, ours, setup, some_refits)
    error = _retrain_error(exact, scores, _CHECKED_ROWS)
    return [
        f"{duration(baseline)} ({setup})",
        f"{duration(seconds)}, {baseline / seconds:,.0f}x",
        f"{error:.0e}",
    ]


def _imp_if(service: Service, frame: pl.DataFrame, request: Request, exact: Pipeline) -> list[str]:
    _, job = service.median_job(frame, request, runs=1)
    points = job["result"]["trajectory"]
    counts, order = [point["flips"] for point in points], np.argsort(-_scores(service, job), kind="stable")
    trial = counts[1:3] + counts[70:72]
    setup = fastest_setup(
        frame, request, exact, lambda each: each.trajectory(order, trial)[:, 1], _SOFT_GAP_ERROR
    )
    theirs = []

    def whole_job() -> None:
        pipeline = Pipeline(frame, request, setup)
        theirs.append(pipeline.trajectory(np.argsort(-pipeline.imp_if_scores(), kind="stable"), counts))

    seconds, baseline = _in_turn(service, (frame, request), setup, lambda: timed(whole_job)[0])
    difference = np.abs(theirs[0][:, 0] - [point["validation"]["gap"] for point in points]).max()
    return [
        f"{duration(baseline)} ({setup})",
        f"{duration(seconds)}, {baseline / seconds:.1f}x",
        f"{difference:.0e}",
    ]


def _race(tables: dict[str, Callable[[], Table]], title: str, check: str, race: Callable) -> None:
    def row(name: str) -> list[str]:
        frame, request = tables[name]()
        frame, request = with_split(frame), request | SPLIT
        is_wide = "postcode" in frame.columns or "c0" in frame.columns
        closest = Setup("newton-cg" if is_wide else EXACT.solver, "vector" in frame.columns, EXACT.tol)
        return [name, *race(service, frame, request, Pipeline(frame, request, closest))]

    with running_service() as service:
        print_table(["table", "scikit-learn", title, check], map(row, tables))


def imp_if() -> None:
    large = {"1,700,000 rows like acs": partial(generated.like_acs, 1_700_000)}
    _race(_SHAPES | large, "Imp-IF", "largest difference in gap", _imp_if)


def retrain() -> None:
    _race(_SHAPES, "Retrain", "largest error", _retrain)
