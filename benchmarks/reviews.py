"""How many reviews it takes to undo planted label errors, and how fast the service answers a reviewer.

    LABELFLIP_TEST_DATA=FOLDER python -m benchmarks.reviews [--latency]

docs/reviews.md describes the method. Every reviewer here is simulated.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from tempfile import TemporaryDirectory

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.common import PAPER_DATASETS, dataset_file, print_table
from labelflip.arrays import Bools, Floats, Ints
from labelflip.fairness.cells import PRIVILEGED, PROTECTED
from labelflip.findings.conditions import Conditions
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.solver import refit
from labelflip.options import RankOptions
from labelflip.problem import Problem, Role
from labelflip.problem.build import build_problem
from labelflip.ranking.methods import METHODS
from labelflip.ranking.order import RankingTask
from labelflip.review.assessment import Assessment, Assessor
from labelflip.review.log import Standing
from labelflip.tables.read import read_table
from labelflip.threads import one_blas_thread
from tests.oracle import as_array

RANKINGS = ("cleanlab", "static ExpU", "review")
BATCHES = 100  # Each holds 1% of the training rows.
EARLY_BATCHES = 10
UNDONE = 0.8
TEST_SHARE = 0.2

Random = np.random.Generator


def planted_bias(clean: Experiment, random: Random) -> Bools:
    problem = clean.problem
    group, favorable = problem.group[clean.train], problem.favorable[clean.train]
    chance = 0.3 * ((group == PROTECTED) & favorable) + 0.1 * ((group == PRIVILEGED) & ~favorable)
    return np.not_equal(random.random(len(group)) < chance, random.random(len(group)) < 0.02)


def uniform_noise(clean: Experiment, random: Random) -> Bools:
    return random.random(len(clean.train)) < 0.1


def near_the_boundary(clean: Experiment, random: Random) -> Bools:
    """Half of the 30% of rows that the clean model is least sure of."""
    sureness = np.abs(clean.influence.log_odds)
    errors: Bools = (sureness <= np.quantile(sureness, 0.3)) & (random.random(len(sureness)) < 0.5)
    return errors


def biased_near_the_boundary(clean: Experiment, random: Random) -> Bools:
    """Those of them that go against the protected group or for the privileged one."""
    exposed: Bools = (clean.problem.group[clean.train] == PROTECTED) == clean.problem.favorable[clean.train]
    return exposed & near_the_boundary(clean, random)


def one_subgroup(clean: Experiment, random: Random) -> Bools:
    """60% of the protected group's favourable labels, where one condition, drawn at random, is met."""
    problem, train = clean.problem, clean.train
    exposed = (problem.group[train] == PROTECTED) & problem.favorable[train]
    conditions = Conditions.of(problem.features, train)
    assert conditions is not None
    shares = conditions.sums(exposed[:, None] / exposed.sum())[:, 0]
    subgroup = conditions.meets(random.choice(np.flatnonzero((shares >= 0.15) & (shares <= 0.4))), train)
    return exposed & subgroup & (random.random(len(train)) < 0.6)


@dataclass(frozen=True)
class Scenario:
    name: str
    plant: Callable[[Experiment, Random], Bools]
    reviewer_error: float = 0.0


SCENARIOS = (
    Scenario("planted bias", planted_bias),
    Scenario("planted bias, reviewer wrong 10% of the time", planted_bias, 0.1),
    Scenario("one subgroup", one_subgroup),
    Scenario("near the boundary, biased", biased_near_the_boundary),
    Scenario("near the boundary, both ways", near_the_boundary),
    Scenario("uniform noise", uniform_noise),
)


@dataclass(frozen=True)
class Trial:
    """One table with planted errors. Its arrays have an entry for each training row."""

    assessor: Assessor
    truth: Bools
    clean_gap: float
    static_orders: list[Ints]

    @classmethod
    def of(cls, clean: Experiment, options: RankOptions, errors: Bools, seed: int) -> "Trial":
        favorable = clean.problem.favorable.copy()
        truth = favorable[clean.train]
        favorable[clean.train] = truth ^ errors
        assessor = Assessor.of(replace(clean.problem, favorable=favorable), options)
        noisy = assessor.experiment
        orders = [
            cleanlab_order(noisy, seed),
            METHODS["expu"].rank(RankingTask(noisy, options, lambda _: None)).order,
        ]
        return cls(assessor, truth, soft_test_gaps(clean, clean.influence.fit.theta)[0], orders)

    def static_gaps(self, order: Ints, answers: Bools) -> Iterator[float]:
        """The test rows' soft gap after each batch."""
        noisy = self.assessor.experiment
        changes = answers != noisy.labels
        for ends in np.array_split(batch_ends(len(order)), 20):
            sums = [noisy.learner.label_sums(order[:end][changes[order[:end]]]) for end in ends]
            thetas = refit(noisy.learner.objective, np.column_stack(sums), noisy.learner.baseline, 1e-3)
            yield from soft_test_gaps(noisy, thetas)

    def review_gaps(self, answers: Bools) -> Iterator[float]:
        noisy = self.assessor.experiment
        labels, is_judged = noisy.labels, np.zeros(len(answers), dtype=bool)

        def assess() -> Assessment:
            said, shown = answers[is_judged], labels[is_judged]
            rows = noisy.train[is_judged]
            return self.assessor.assess(Standing(rows, said, shown, said != shown, rows[:0]))

        assessment = assess()
        for size in np.diff(batch_ends(len(answers)), prepend=0):
            is_judged[assessment.order[:size]] = True
            assessment = assess()
            yield soft_test_gaps(noisy, assessment.model.fit.theta)[0]

    def score(self, gaps: Iterator[float]) -> tuple[float, float]:
        """The percentage of rows reviewed when the share UNDONE of the planted change is first undone, read
        off between two batches; and how far the gap has closed after the early batches, in points."""
        noisy = self.assessor.experiment
        start, before = soft_test_gaps(noisy, noisy.influence.fit.theta)[0], 0.0
        early = list(islice(gaps, EARLY_BATCHES))
        closed = 100 * (abs(start) - abs(early[-1]))
        for batch, gap in enumerate(chain(early, gaps)):
            undone = (gap - start) / (self.clean_gap - start)
            if undone >= UNDONE:
                return 100 * (batch + (UNDONE - before) / (undone - before)) / BATCHES, closed
            before = undone
        return 100.0, closed

    def scores(self, answers: Bools) -> list[tuple[float, float]]:
        """For each of RANKINGS."""
        runs = [
            *(self.static_gaps(order, answers) for order in self.static_orders),
            self.review_gaps(answers),
        ]
        return [self.score(gaps) for gaps in runs]


def batch_ends(rows: int) -> Ints:
    return np.arange(1, BATCHES + 1) * rows // BATCHES


def soft_test_gaps(experiment: Experiment, thetas: Floats) -> list[float]:
    test = experiment.evaluations[1]
    return test.fairness.gap(experiment.learner.tallier(test).tally(thetas).soft).tolist()


def cleanlab_order(noisy: Experiment, seed: int) -> Ints:
    """Its default score, self-confidence, on five-fold out-of-sample probabilities of the same model."""
    features, labels = (
        as_array(noisy.learner.objective.design)[noisy.learner.pattern, 1:],
        noisy.labels.astype(int),
    )
    model = LogisticRegression(C=noisy.options.model.C, solver="newton-cholesky")
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    probabilities = cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, probabilities), kind="stable")


def measure(problem: Problem, options: RankOptions, seed: int, scenarios: list[Scenario]) -> Floats:
    """Both scores, by scenario and ranking."""
    is_test = np.random.default_rng([seed, 0]).random(len(problem.role)) < TEST_SHARE
    clean = Experiment.of(replace(problem, role=np.where(is_test, Role.TEST, Role.TRAIN)), options)
    trials = {
        plant: Trial.of(clean, options, plant(clean, np.random.default_rng([seed, 1])), seed)
        for plant in {scenario.plant for scenario in scenarios}
    }
    slips = np.random.default_rng([seed, 2]).random(len(clean.train))
    runs = [(trials[scenario.plant], slips < scenario.reviewer_error) for scenario in scenarios]
    return np.array([trial.scores(trial.truth ^ slipped) for trial, slipped in runs])


def print_counts(names: list[str], scenarios: list[Scenario], seeds: range) -> None:
    results = []
    for name in names:
        path, request = dataset_file(name)
        options = RankOptions(**request, method="expu")
        problem = build_problem(read_table(path), options)
        with one_blas_thread():
            results.append([measure(problem, options, seed, scenarios) for seed in seeds])
    print(
        f"The % of rows reviewed to undo {UNDONE:.0%} of the planted change, as the mean ± standard error of "
        f"{len(seeds)} seeds.\nClosed: points of soft gap after {EARLY_BATCHES}% of rows, in the same order."
    )
    # By scenario, score, dataset, ranking and seed.
    for scenario, (percents, closed) in zip(scenarios, np.transpose(results, (2, 4, 0, 3, 1)), strict=True):
        means, errors = percents.mean(axis=2), percents.std(axis=2, ddof=1) / np.sqrt(len(seeds))
        savings = means[:, :2] / means[:, 2:]
        rows = [
            [
                name,
                *(f"{mean:.1f} ± {error:.1f}" for mean, error in zip(means[at], errors[at], strict=True)),
                *(f"{times:.2f}x" for times in savings[at]),
                " / ".join(f"{points:.1f}" for points in closed[at].mean(axis=1)),
            ]
            for at, name in enumerate(names)
        ]
        overall = np.exp(np.log(savings).mean(axis=0))
        rows.append(["geometric mean", "", "", "", *(f"{times:.2f}x" for times in overall), ""])
        print_table([scenario.name, *RANKINGS, "vs cleanlab", "vs ExpU", "closed"], rows)


def print_latency(rounds: int) -> None:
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
        for _ in range(rounds):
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
        f"median {median:.0f} ms, slowest {slowest:.0f} ms (target: under 300 ms)"
    )


def main() -> None:
    by_name = {scenario.name: scenario for scenario in SCENARIOS}
    parser = argparse.ArgumentParser(description="Counts the reviews that undo planted label errors.")
    parser.add_argument("--datasets", nargs="+", choices=PAPER_DATASETS, default=list(PAPER_DATASETS))
    parser.add_argument("--errors", nargs="+", choices=list(by_name), default=list(by_name))
    parser.add_argument("--seeds", type=int, default=10, help="how many; at least 2")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--latency", action="store_true", help="time verdicts and batches over HTTP instead")
    parser.add_argument("--rounds", type=int, default=30, help="for --latency")
    given = parser.parse_args()
    if given.latency:
        print_latency(given.rounds)
    else:
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        print_counts(given.datasets, [by_name[name] for name in given.errors], seeds)


if __name__ == "__main__":
    main()
