"""What keeping the votes is worth: to reviews, and in finding the annotators who lean.

    LABELFLIP_TEST_DATA=FOLDER OMP_NUM_THREADS=1 python -m benchmarks.votes [PART ...]

docs/annotators.md describes the method. Every reviewer here is simulated, and so is every lean.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, product
from statistics import geometric_mean

import numpy as np
import polars as pl
from cleanlab.multiannotator import get_label_quality_multiannotator

import labelflip
from benchmarks.common import print_table, run_parts, timed
from benchmarks.label_errors import VOTES, Trial
from benchmarks.reviews import MEASURED, each, in_order, out_of_fold, review
from benchmarks.service import running_service
from labelflip.fairness.cells import PROTECTED
from labelflip.findings.annotators import Annotators
from tests.support.annotators import READING, REQUEST, annotations

NEAR = 0.01
FOUND = 0.8


def vote_matrix(trial: Trial) -> np.ndarray:
    """(training rows, annotators who voted on any): 1, 0 or NaN."""
    votes = trial.noisy.problem.votes
    matrix = np.full((len(trial.truth), len(votes.names)), np.nan)
    matrix[votes.row, votes.who] = votes.favorable
    matrix = matrix[trial.noisy.train]
    return matrix[:, ~np.isnan(matrix).all(axis=0)]


def by_crowdlab(trial: Trial) -> np.ndarray:
    probabilities = out_of_fold(trial, trial.noisy.labels.astype(int))
    with warnings.catch_warnings(action="ignore"):
        found = get_label_quality_multiannotator(
            vote_matrix(trial),
            probabilities,
            consensus_method="majority_vote",
            return_detailed_quality=False,
            return_annotator_stats=False,
            verbose=False,
        )
    return np.argsort(found["label_quality"]["consensus_quality_score"].to_numpy(), kind="stable")


def by_dawid_skene(trial: Trial) -> np.ndarray:
    """Expectation and maximisation of each annotator's confusion matrix, from the shares of the votes."""
    matrix = vote_matrix(trial)
    given = np.stack([matrix == 0, matrix == 1], axis=-1).astype(float)
    truth = given.sum(axis=1) / given.sum(axis=(1, 2))[:, None]
    for _ in range(100):
        confusion = np.einsum("it,iav->atv", truth, given) + 0.1
        confusion /= confusion.sum(axis=-1, keepdims=True)
        truth = truth.mean(axis=0) * np.exp(np.einsum("iav,atv->it", given, np.log(confusion)))
        truth /= truth.sum(axis=1, keepdims=True)
    return np.argsort(truth[np.arange(len(truth)), trial.noisy.labels.astype(int)], kind="stable")


def _figures(trial: Trial, gaps: list[float], found: list[int], advised: float = np.nan) -> list[float]:
    """The distance, and the % reviewed until the gap stays near, errors are found, and a stop is advised."""
    distances = abs(np.array([trial.soft_gap(np.zeros(0, dtype=int)), *gaps]) - trial.true_gap)
    near = np.flatnonzero(distances > NEAR).max(initial=-1) + 1
    enough = np.searchsorted([0, *found], FOUND * trial.is_wrong.sum())
    return [100 * distances[1:][MEASURED].mean(), near, enough, advised]


def _of_review(trial: Trial) -> list[float]:
    results = list(review(trial))
    advised = next(number for number, result in enumerate(results, 1) if result.stop.recommended)
    gaps, found = zip(*((result.current.test.soft_gap, result.corrected) for result in results), strict=True)
    return _figures(trial, list(gaps), list(found), advised)


def _of_order(trial: Trial, order: np.ndarray) -> list[float]:
    found = np.cumsum(trial.is_wrong[order])[np.arange(1, 101) * len(order) // 100 - 1]
    return _figures(trial, list(in_order(trial, order)), list(found))


ORDERS = ("Dawid-Skene", "CROWDLAB", "review, majority label alone", "review")


def _compare(trial: Trial) -> list[list[float]]:
    rivals = [_of_order(trial, order(trial)) for order in (by_dawid_skene, by_crowdlab)]
    return [*rivals, _of_review(trial.without_votes()), _of_review(trial)]


def _real(name: str, seed: int) -> list[list[float]]:
    return _compare(Trial.voted(name, seed, votes=3))


def _print_orders(names: list[str], means: np.ndarray) -> None:
    print_table(
        [
            "votes",
            "order",
            "points from the true gap",
            "% to stay within a point",
            "% to find 80%",
            "% advised",
        ],
        (
            [name, order, f"{row[0]:.2f}", *(f"{figure:.1f}" for figure in row[1:])]
            for name, rows in zip(names, means, strict=True)
            for order, row in zip(ORDERS, rows, strict=True)
        ),
    )


def reviews(seeds: range) -> None:
    """Three real votes an item."""
    means = (
        each(_real, list(product(VOTES, seeds))).reshape(len(VOTES), len(seeds), len(ORDERS), -1).mean(axis=1)
    )
    _print_orders([*VOTES, "mean"], np.array([*means, means.mean(axis=0)]))
    for column, name in ((1, "stay within a point"), (2, "find 80%"), (3, "be advised to stop")):
        ratios = [without / kept for without, kept in means[:, 2:, column] if without and kept]
        print(f"Reviews to {name}: {geometric_mean(ratios):.2f}x fewer with the votes, on {len(ratios)} sets")


def made_to_lean(fair: Trial, count: int, toward: bool) -> tuple[Trial, set[str]]:
    """The busiest annotators turn 70% of their other votes on the protected group to this side."""
    is_protected = fair.noisy.problem.group == PROTECTED
    lines = fair.frame.select("y", "who", protected=is_protected).with_row_index().explode("y", "who")
    chosen = lines.group_by("who").len().sort("len", "who", descending=True)["who"].head(count)
    by_chance = np.random.default_rng([fair.request["seed"], 5]).random(len(lines)) < 0.7
    turns = lines["who"].is_in(chosen.implode()) & lines["protected"] & pl.Series(by_chance)
    answers = (
        lines.with_columns(lines["y"].set(turns, toward)).group_by("index", maintain_order=True).agg("y")
    )
    return replace(fair, frame=fair.frame.with_columns(answers["y"])), set(chosen)


def _review_order(trial: Trial) -> Iterator[int]:
    running = labelflip.Review(trial.frame, **trial.request)
    while len(rows := running.next_batch(len(trial.is_wrong) // 100)["index"].to_numpy()):
        running.record({"index": row, "label": trial.truth[row]} for row in rows)
        yield from trial.noisy.train.searchsorted(rows)


def _flagged(trial: Trial) -> set[str]:
    return {str(each.annotator) for each in Annotators(trial.noisy).report().annotators if each.flagged}


def _leaning(name: str, count: int, way: str, seed: int) -> list[float]:
    fair = Trial.voted(name, seed, votes=3)
    trial, chosen = made_to_lean(fair, count, way == "lenient")
    flagged, is_spoilt = _flagged(trial), trial.is_wrong & ~fair.is_wrong
    others = flagged - chosen - _flagged(Trial.voted(name, seed, votes=5 if name == "hatecheck" else 3))
    orders = by_crowdlab(trial), np.argsort(-trial.noisy.doubt, kind="stable"), _review_order(trial)
    wanted = FOUND * is_spoilt.sum()
    needed = [
        next(
            at
            for at, found in enumerate(accumulate(int(is_spoilt[row]) for row in order), 1)
            if found >= wanted
        )
        for order in orders
    ]
    return [chosen <= flagged and not others, len(chosen - flagged), len(others), is_spoilt.sum(), *needed]


def leaning(seeds: range) -> None:
    """Who is flagged, besides any who lean in the real votes, and the rows needed to find what is spoilt."""
    cases = [*product(["hatecheck"], (2, 4), ("harsh", "lenient")), ("hatexplain", 4, "lenient")]
    found = each(_leaning, [(*case, seed) for case, seed in product(cases, seeds)])
    print_table(
        [
            "votes",
            "made",
            "to be",
            "exactly those",
            "missed",
            "others",
            "spoilt",
            "CROWDLAB",
            "by doubt",
            "review",
        ],
        (
            [
                *case,
                f"{runs[:, 0].sum():.0f} of {len(runs)}",
                *(f"{mean:.1f}" for mean in runs.mean(axis=0)[1:]),
            ]
            for case, runs in zip(cases, np.split(found, len(cases)), strict=True)
        ),
    )


def _simulated(settings: dict, seed: int) -> list[float]:
    frame = annotations(seed=seed, **settings)
    result = labelflip.rank(frame, **REQUEST, **READING, holdout=0, trajectory={"points": 2}).result
    flagged = {each.annotator for each in result.annotators if each.flagged}
    fair = [
        each.lean_interval
        for each in result.annotators
        if each.lean_interval and each.annotator >= settings.get("harsh", 0)
    ]
    return [
        flagged == set(range(settings.get("harsh", 0))),
        np.mean([low <= 0 <= high for low, high in fair]),
    ]


def _shuffled(name: str, seed: int) -> list[float]:
    """Real votes under names that are dealt at random within each item, so that nobody leans."""
    trial = Trial.voted(name, seed, votes=3)
    random, count = np.random.default_rng([seed, 6]), trial.frame["who"].explode().n_unique()
    who = [random.choice(min(count, 30), 3, replace=False) for _ in trial.truth]
    trial = replace(trial, frame=trial.frame.with_columns(who=pl.Series(np.array(who))))
    report = Annotators(trial.noisy).report().annotators
    return [
        not any(each.flagged for each in report),
        np.mean([each.lean_interval[0] <= 0 <= each.lean_interval[1] for each in report]),
    ]


def flags(seeds: range) -> None:
    """How often exactly the harsh annotators are flagged, where fair ones differ in care and strictness."""
    many = range(25 * seeds.start, 25 * seeds.stop)
    cases = [
        {"items": items, "annotators": annotators, "votes": votes, "harsh": harsh}
        for (items, annotators), votes, harsh in product(
            ((600, 5), (3_000, 12), (3_000, 100)), (1, 3), (0, 2)
        )
    ]
    found = [each(_simulated, [(case, seed) for seed in many]) for case in cases]
    found += [each(_shuffled, [(name, seed) for seed in many[::5]]) for name in VOTES]
    names = [
        *(", ".join(f"{count:,} {name}" for name, count in case.items()) for case in cases),
        *(f"{name}, names dealt at random" for name in VOTES),
    ]
    print_table(
        ["table", "runs", "exactly the harsh flagged", "fair ones' intervals that hold 0"],
        (
            [name, len(runs), *(f"{mean:.1%}" for mean in runs.mean(axis=0))]
            for name, runs in zip(names, found, strict=True)
        ),
    )


def million(_: range) -> None:
    """A million votes as CSV through HTTP, beside the same items without their votes."""
    lines = annotations(items=200_000, annotators=500, votes=5, harsh=10)
    items = lines.group_by("item", maintain_order=True).agg(
        pl.exclude("annotator", "label").first(), pl.col("label").mode().first()
    )
    for name, frame, reading in (("1,000,000 votes", lines, READING), ("their majority labels", items, {})):
        with running_service() as service, service.watch_memory() as memory:
            frame.write_csv(path := service.folder / "votes.csv")
            upload, dataset_id = timed(partial(service.client.upload, path, **reading))
            seconds, job = service.job(dataset_id, REQUEST)
        flagged = sum(each["flagged"] for each in job["result"]["annotators"])
        print(f"{name}: upload {upload:.1f} s, job {seconds:.1f} s, {memory[1]:.2f} GB, {flagged} flagged")


if __name__ == "__main__":
    run_parts("Measures what the votes are worth.", reviews, leaning, flags, million)
