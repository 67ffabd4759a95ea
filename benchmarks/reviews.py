"""How near reviews come to the true labels' gap, what their interval covers, and how fast they answer.

    LABELFLIP_TEST_DATA=FOLDER OMP_NUM_THREADS=1 python -m benchmarks.reviews [PART ...]

docs/reviews.md describes the method. Every reviewer here is simulated.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice, product
from multiprocessing import get_context
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from cleanlab.multiannotator import get_active_learning_scores
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import labelflip
from benchmarks import label_errors
from benchmarks.common import PAPER_DATASETS, dataset_file, print_table, run_parts
from benchmarks.label_errors import PLANTS, VOTES, Plant, Trial
from labelflip.results import ReviewResult
from tests.oracle import as_array

BATCHES = 100  # Each holds 1% of the training rows.
MEASURED = slice(9, 50)  # After 10% to 50% of the rows.
MOST_ROWS = 6_000
UNDONE = 0.8
ACTIVELAB_BATCHES = 10  # It refits after this many.


def batch_sizes(trial: Trial, batches: int = BATCHES) -> list[int]:
    return np.diff(np.arange(batches + 1) * len(trial.is_wrong) // batches).tolist()


def review(
    trial: Trial, batches: int = BATCHES, slips: float = 0, **options: object
) -> Iterator[ReviewResult]:
    """The result after each batch. Three reviewers take turns, and give the true label unless they slip."""
    running = labelflip.Review(trial.frame, **trial.request, **options)
    random = np.random.default_rng([trial.request["seed"], 2])
    for size, reviewer in zip(
        batch_sizes(trial, batches), cycle(["simulated 1", "simulated 2", "simulated 3"])
    ):
        rows = running.next_batch(size, reviewer=reviewer)["index"].to_numpy()
        answers = trial.truth[rows] ^ (random.random(len(rows)) < slips)
        yield running.record(
            {"index": row, "label": answer, "reviewer": reviewer}
            for row, answer in zip(rows, answers, strict=True)
        )


def out_of_fold(trial: Trial, labels: np.ndarray) -> np.ndarray:
    """Five-fold probabilities from the review's own model, as cleanlab asks for."""
    learner = trial.noisy.learner
    features = as_array(learner.objective.design)[learner.pattern, 1:]
    folds = StratifiedKFold(5, shuffle=True, random_state=trial.request["seed"])
    model = LogisticRegression(solver="newton-cholesky")
    return cross_val_predict(model, features, labels, cv=folds, method="predict_proba")


def in_order(trial: Trial, order: np.ndarray) -> Iterator[float]:
    return (trial.soft_gap(order[:end]) for end in np.cumsum(batch_sizes(trial)))


def at_random(trial: Trial) -> Iterator[float]:
    return in_order(trial, np.random.default_rng([trial.request["seed"], 3]).permutation(len(trial.is_wrong)))


def by_cleanlab(trial: Trial) -> Iterator[float]:
    labels = trial.noisy.labels.astype(int)
    return in_order(
        trial, np.argsort(get_label_quality_scores(labels, out_of_fold(trial, labels)), kind="stable")
    )


def by_activelab(trial: Trial) -> Iterator[float]:
    """The uploaded labels are one annotator's, and the verdicts another's. No row goes out twice."""
    truth, reviewed = trial.truth[trial.noisy.train], np.zeros(0, dtype=int)
    for number, size in enumerate(batch_sizes(trial)):
        if number % ACTIVELAB_BATCHES == 0:
            votes = np.column_stack([trial.noisy.labels, np.full(len(truth), np.nan)])
            votes[reviewed, 1] = truth[reviewed]
            labels = np.where(np.isnan(votes[:, 1]), votes[:, 0], votes[:, 1]).astype(int)
            with warnings.catch_warnings(action="ignore"):
                scores, _ = get_active_learning_scores(
                    votes[:, : 1 + bool(number)], out_of_fold(trial, labels)
                )
        scores[reviewed] = np.inf
        reviewed = np.append(reviewed, np.argsort(scores, kind="stable")[:size])
        yield trial.soft_gap(reviewed)


def by_review(trial: Trial, **options: object) -> Iterator[float]:
    return (result.current.test.soft_gap for result in review(trial, **options))


def toward_parity(trial: Trial) -> Iterator[float]:
    return by_review(trial, aim="parity", audit_share=0)


ORDERS = {
    "random order": at_random,
    "cleanlab": by_cleanlab,
    "ActiveLab": by_activelab,
    "`aim: parity`": toward_parity,
    "review": by_review,
}


def each(task: Callable, cases: list[tuple]) -> np.ndarray:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return np.array(list(pool.map(task, *zip(*cases, strict=True))), dtype=float)


def _trial(name: str, plant: Plant | None, seed: int, most_rows: int | None = MOST_ROWS) -> Trial:
    return Trial.voted(name, seed) if plant is None else Trial.planted(name, plant, seed, most_rows)


def _distances(name: str, plant: Plant | None, seed: int) -> list[float]:
    trial = _trial(name, plant, seed)
    gaps = [list(islice(order(trial), MEASURED.start, MEASURED.stop)) for order in ORDERS.values()]
    return (100 * np.abs(np.array(gaps) - trial.true_gap).mean(axis=1)).tolist()


def distance(seeds: range) -> None:
    """Points from the true labels' soft gap, averaged from 10% to 50% reviewed."""
    planted = each(
        _distances, [(name, plant, seed) for plant, name, seed in product(PLANTS, PAPER_DATASETS, seeds)]
    )
    voted = each(_distances, [(name, None, seed) for name, seed in product(VOTES, seeds)])
    means = [
        *planted.reshape(len(PLANTS), -1, len(ORDERS)).mean(axis=1),
        *voted.reshape(len(VOTES), -1, len(ORDERS)).mean(axis=1),
    ]
    names = [*(plant.__name__.replace("_", " ") for plant in PLANTS), *VOTES, "mean"]
    rows = zip(names, [*means, np.mean(means, axis=0)], strict=True)
    print_table(["errors", *ORDERS], ([name, *(f"{mean:.2f}" for mean in row)] for name, row in rows))


def _percent_to_undo(trial: Trial, gaps: Iterator[float]) -> float:
    start, before = trial.soft_gap(np.zeros(0, dtype=int)), 0.0
    for batch, gap in enumerate(gaps):
        if (undone := (gap - start) / (trial.true_gap - start)) >= UNDONE:
            return 100 * (batch + (UNDONE - before) / (undone - before)) / BATCHES
        before = undone
    return 100.0


def _percents(name: str, seed: int) -> list[float]:
    trial = _trial(name, label_errors.planted_bias, seed, None)
    # ActiveLab takes many minutes on the larger tables.
    return [_percent_to_undo(trial, order(trial)) for order in ORDERS.values() if order is not by_activelab]


def undo(seeds: range) -> None:
    """The % of rows reviewed until 80% of a planted bias is undone, on the whole tables."""
    means = (
        each(_percents, list(product(PAPER_DATASETS, seeds)))
        .reshape(len(PAPER_DATASETS), len(seeds), -1)
        .mean(axis=1)
    )
    rows = [*zip(PAPER_DATASETS, means, strict=True), ("geometric mean", [*map(geometric_mean, means.T)])]
    print_table(
        ["table", *(name for name in ORDERS if name != "ActiveLab"), "fewer than cleanlab"],
        ([name, *(f"{mean:.1f}" for mean in row), f"{row[1] / row[-1]:.2f}x"] for name, row in rows),
    )


def _covers(name: str, plant: Plant | None, seed: int, rows: int) -> tuple[float, float]:
    """Whether the interval holds the truth, and its half-width, from a batch chosen at random on."""
    trial = _trial(name, plant, seed, rows)
    first = np.random.default_rng([seed, 4]).integers(1, 10)
    bias = next(result.label_bias for result in islice(review(trial, 20), first, None) if result.label_bias)
    low, high = bias.interval
    return low - 1e-9 <= trial.true_label_gap <= high + 1e-9, 50 * (high - low)


def interval(seeds: range) -> None:
    """How often the interval covers the true labels' gap."""
    many = range(3 * seeds.start, 3 * seeds.stop)
    kinds = {
        f"{plant.__name__.replace('_', ' ')}, {rows:,} rows": [
            (name, plant, seed, rows) for name, seed in product(("compas", "acs_small"), many)
        ]
        for plant, rows in product((*PLANTS, label_errors.rare_errors), (500, 4_000))
    } | {"real votes": [(name, None, seed, 0) for name, seed in product(VOTES, many)]}
    found = each(_covers, [case for cases in kinds.values() for case in cases])
    parts = [*np.split(found, np.cumsum([len(cases) for cases in kinds.values()])[:-1]), found]
    print_table(
        ["errors", "runs", "covered", "points each side"],
        (
            [name, len(part), f"{part[:, 0].mean():.1%}", f"{part[:, 1].mean():.1f}"]
            for name, part in zip([*kinds, "all"], parts, strict=True)
        ),
    )


def _at_the_stop(name: str, plant: Plant, seed: int, slips: float, confirmations: int) -> list[float]:
    trial = _trial(name, plant, seed)
    for batches, result in enumerate(review(trial, slips=slips, confirmations=confirmations), 1):  # noqa: B007
        if result.stop.recommended:
            break
    moved = abs(result.current.validation.gap - result.baseline.validation.gap)
    return [batches, 100 * moved, 100 * abs(result.current.test.soft_gap - trial.true_gap)]


def stopping(seeds: range) -> None:
    """Where reviews are when stopping is first advised."""
    cases = [
        (label_errors.no_errors, 0.1, 2),
        (label_errors.no_errors, 0.1, 1),
        *((plant, 0, 1) for plant in PLANTS),
    ]
    found = each(
        _at_the_stop,
        [
            (name, plant, seed, *rest)
            for plant, *rest in cases
            for name, seed in product(PAPER_DATASETS, seeds)
        ],
    )
    print_table(
        [
            "errors",
            "slips",
            "confirmations",
            "% reviewed",
            "gap moved, mean",
            "and most",
            "from the true gap",
        ],
        (
            [
                plant.__name__,
                *rest,
                *(
                    f"{figure:.1f}"
                    for figure in (*runs[:, :2].mean(axis=0), runs[:, 1].max(), runs[:, 2].mean())
                ),
            ]
            for (plant, *rest), runs in zip(cases, np.split(found, len(cases)), strict=True)
        ),
    )


def latency(_: range, rounds: int = 30) -> None:
    """On adult, with batches of 1%, against a server with default settings. A fifth of the labels change."""
    from tests.support.client import expect
    from tests.support.processes import Api

    path, request = dataset_file("adult")
    random, seconds = np.random.default_rng(0), []
    with TemporaryDirectory() as folder, Api(folder) as api:
        client = api.client
        review = expect(client.post("/v1/reviews", json={"dataset_id": client.upload(path), **request}), 201)
        url, size = f"/v1/reviews/{review['id']}", {"size": review["remaining"] // BATCHES}
        batch = expect(client.post(f"{url}/batches", json=size), 201)
        for _round in range(rounds):
            verdicts = [
                {"index": row["index"], "label": row["suggested_label" if random.random() < 0.2 else "label"]}
                for row in batch["items"]
            ]
            start = time.perf_counter()
            expect(client.post(f"{url}/verdicts", json={"verdicts": verdicts}), 200)
            batch = expect(client.post(f"{url}/batches", json=size), 201)
            seconds.append(time.perf_counter() - start)
    median, slowest = 1000 * np.quantile(seconds, [0.5, 1])
    print(
        f"adult, {size['size']} verdicts and the next batch, {rounds} rounds: "
        f"median {median:.0f} ms, slowest {slowest:.0f} ms"
    )


if __name__ == "__main__":
    run_parts("Measures reviews against known true labels.", distance, undo, interval, stopping, latency)
