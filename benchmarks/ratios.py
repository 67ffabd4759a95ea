"""Whole jobs through HTTP, beside the scikit-learn baseline on the same 80/20 split."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import generated
from benchmarks.baseline import EXACT, Pipeline, Setup, fastest_setup
from benchmarks.common import (
    PAPER_DATASETS,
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

_WIDE = {
    "50,000 rows, ten columns of 500 levels": generated.sparse_columns,
    "50,000 rows, 3,000 postcodes": generated.postcodes,
    "20,000 x 768 dense": generated.embeddings,
}
_TIMED_REFITS = 60
_SCORE_TOLERANCE = 0.001
_SOFT_GAP_ERROR = 1e-5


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


def _retrain_row(service: Service, name: str) -> list[object]:
    frame, request = dataset(name)
    frame, request = with_split(frame), request | SPLIT
    seconds, job = service.median_job(frame, request | {"method": "retrain"})
    expu_seconds, _ = service.median_job(frame, request | {"method": "expu"})
    scores, exact = _scores(service, job), Pipeline(frame, request, EXACT)
    rows = np.random.default_rng(1).permutation(len(scores))[:_TIMED_REFITS]
    allowed = _SCORE_TOLERANCE * np.percentile(np.abs(scores), 99)
    setup = fastest_setup(frame, request, exact, lambda pipeline: pipeline.retrain_scores(rows[:10]), allowed)
    with threadpool_limits(setup.threads):
        pipeline = Pipeline(frame, request, setup)
        baseline = timed(lambda: pipeline.retrain_scores(rows))[0] * len(scores) / len(rows)
    return [
        name,
        f"{len(scores):,}",
        f"{duration(baseline)} ({setup})",
        f"{duration(seconds)}, {baseline / seconds:,.0f}x",
        f"{duration(expu_seconds)}, {baseline / expu_seconds:,.0f}x",
        f"{job['result']['ranking']['iterated']:,}",
    ]


def retrain() -> None:
    with running_service() as service:
        header = ["dataset", "ranked rows", "scikit-learn, extrapolated", "Retrain", "ExpU", "rows iterated"]
        print_table(header, (_retrain_row(service, name) for name in PAPER_DATASETS))


def errors() -> None:
    def row(name: str) -> Iterator[object]:
        frame, request = dataset(name)
        frame, request = with_split(frame), request | SPLIT | {"method": "retrain"}
        yield name
        for variant in (request, without_group(request)):
            scores = _scores(service, service.median_job(frame, variant, runs=1)[1])
            error = _retrain_error(Pipeline(frame, variant, EXACT), scores, 30 if name == "acs" else 150)
            yield f"{error:.0e}"

    with running_service() as service:
        header = ["dataset", "largest error, group as a feature", "group excluded"]
        print_table(header, (list(row(name)) for name in (*PAPER_DATASETS, "acs")))


def _imp_if_row(service: Service, name: str, frame: pl.DataFrame, request: Request) -> list[object]:
    seconds, job = service.median_job(frame, request)
    points = job["result"]["trajectory"]
    closest = Setup("newton-cg", "vector" in frame.columns, 1e-8) if name in _WIDE else EXACT
    counts, exact = [point["flips"] for point in points], Pipeline(frame, request, closest)
    order = np.argsort(-_scores(service, job), kind="stable")
    trial = counts[1:3] + counts[70:72]
    setup = fastest_setup(
        frame, request, exact, lambda each: each.trajectory(order, trial)[:, 1], _SOFT_GAP_ERROR
    )

    def whole_job() -> np.ndarray:
        pipeline = Pipeline(frame, request, setup)
        return pipeline.trajectory(np.argsort(-pipeline.imp_if_scores(), kind="stable"), counts)

    with threadpool_limits(setup.threads):
        baseline, theirs = timed(whole_job)
    ours = np.array([point["validation"]["gap"] for point in points])
    difference = np.abs(theirs[:, 0] - ours).max()
    return [
        name,
        f"{duration(baseline)} ({setup})",
        f"{duration(seconds)}, {baseline / seconds:.1f}x",
        f"{difference:.0e}",
    ]


def _print_imp_if(tables: dict[str, Callable[[], tuple[pl.DataFrame, Request]]]) -> None:
    def row(name: str) -> list[object]:
        frame, request = tables[name]()
        return _imp_if_row(service, name, with_split(frame), request | SPLIT)

    with running_service() as service:
        print_table(["table", "scikit-learn", "Imp-IF", "largest difference in gap"], map(row, tables))


def imp_if() -> None:
    _print_imp_if({name: partial(dataset, name) for name in ("adult", "sqf", "acs")})


def wide() -> None:
    _print_imp_if(_WIDE)
