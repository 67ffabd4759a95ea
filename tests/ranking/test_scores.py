import numpy as np
import pytest
from scipy.stats import entropy

import labelflip
from labelflip.learners.logistic.single_flips import refit_effects
from labelflip.ranking.order import best_first
from tests.oracle import METRIC_RATES, REQUEST, SPLIT, Oracle, biased_table, experiment_of, scores_by_index

QUICK = {"holdout": 0, "trajectory": {"points": 2}}
ONE_RATE = [metric for metric, rates in METRIC_RATES.items() if len(rates) == 1]
BLIND = {"exclude": ["group"]}


def rank(frame, **request):
    return labelflip.rank(frame, **REQUEST | QUICK | request)


def true_effects(frame, rows, request):
    oracle = Oracle(frame, **request)
    model = oracle.fit()
    direction, before = -np.sign(oracle.gap(model)), oracle.soft_gap(model)
    return np.array([direction * (oracle.soft_gap(oracle.fit([row])) - before) for row in rows])


@pytest.mark.parametrize("metric", ONE_RATE)
@pytest.mark.parametrize("extra", [{}, BLIND, SPLIT])
def test_imp_if_equals_a_finite_difference(metric, extra):
    frame = biased_table(split=extra is SPLIT)
    scores = scores_by_index(rank(frame, metric=metric, **extra))
    oracle = Oracle(frame, metric=metric, **extra)
    direction = -np.sign(oracle.gap(oracle.fit()))
    for row in list(scores)[::60]:
        near, far = (oracle.soft_gap(oracle.fit_partly_flipped(row, share)) for share in (1e-3, 2e-3))
        slope = (4 * near - far - 3 * oracle.soft_gap(oracle.fit())) / 2e-3
        assert scores[row] == pytest.approx(direction * slope, rel=1e-4, abs=1e-8)


def with_outliers(frame):
    frame.loc[:5, "x0"] += [40, -40, 25, -25, 300, 12]
    frame.loc[6:9, "x1"] *= 20
    return frame


WEAK_SPOTS = {
    "ordinary": (biased_table(3_000), {}),
    "group excluded": (biased_table(3_000), BLIND),
    "validation rows": (biased_table(4_000, split=True), SPLIT),
    "rare categories": (biased_table(3_000, levels=50), BLIND),
    "outliers": (with_outliers(biased_table(3_000)), BLIND),
    "near separation": (biased_table(3_000, signal=15), BLIND),
    "a weak penalty": (biased_table(2_000, levels=40), BLIND | {"model": {"C": 1_000}}),
    "a strong penalty": (biased_table(2_000), {"model": {"C": 0.002}}),
    "few rows": (biased_table(80), BLIND),
    "more columns than rows": (biased_table(90, numbers=120), {}),
    "precision": (biased_table(3_000, 1, split=True), SPLIT | {"metric": "predictive_parity"}),
    "true positives": (biased_table(3_000, levels=30), {"metric": "equal_opportunity"}),
}


@pytest.mark.parametrize("name", WEAK_SPOTS)
def test_retrain_is_within_its_tolerance_of_real_refits(name):
    frame, request = WEAK_SPOTS[name]
    exact = rank(frame, method="retrain", score_tolerance=0, **request)
    assert exact.result.ranking.iterated == exact.result.ranking.total
    rows, converged = exact.ranking.sort("index").select("index", "score").to_numpy().T
    unit = np.percentile(np.abs(converged), 99)
    for tolerance in (0.03, 0.001, 0.00001):
        scores = rank(frame, method="retrain", score_tolerance=tolerance, **request).ranking.sort("index")[
            "score"
        ]
        errors = np.abs(scores.to_numpy() - converged)
        assert errors.max() <= tolerance * unit
    # The converged scores are themselves checked where they are largest, and at a spread of other rows.
    checked = np.append(np.argsort(-np.abs(converged))[:6], np.arange(0, len(rows), len(rows) // 6))
    expected = true_effects(frame, rows[checked].astype(int), request)
    np.testing.assert_allclose(converged[checked], expected, atol=1e-5 * unit, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_retrain_keeps_its_tolerance_on_generated_tables(seed):
    random = np.random.default_rng(seed)
    frame = biased_table(1_500, seed, split=True, levels=random.choice([3, 25]), signal=random.choice([1, 6]))
    frame["x1"] = random.standard_t(1.5, len(frame))
    request = SPLIT | {"model": {"C": 10.0 ** random.integers(-1, 4)}, "metric": ONE_RATE[seed % 4]}
    loose, exact = (
        rank(frame, method="retrain", score_tolerance=tolerance, **request)
        .ranking.sort("index")["score"]
        .to_numpy()
        for tolerance in (0.01, 0)
    )
    assert np.abs(loose - exact).max() <= 0.01 * np.percentile(np.abs(exact), 99)


def job_titles(rows, levels, columns, seed):
    """A table with so many categories that each has only a few rows."""
    frame, random = biased_table(rows, seed), np.random.default_rng(seed)
    for column in range(columns):
        frame[f"title{column}"] = [f"t{code}" for code in random.integers(levels, size=rows)]
    return frame, {"categorical": [f"title{column}" for column in range(columns)]}


@pytest.mark.parametrize(
    ("levels", "columns", "extra"),
    [(5_000, 1, BLIND), (450, 3, BLIND | {"model": {"C": 3}, "metric": "predictive_parity"})],
)
def test_retrain_keeps_its_tolerance_on_thousands_of_categories(levels, columns, extra):
    frame, request = job_titles(1_500, levels, columns, seed=1)
    outcome = rank(frame, method="retrain", trajectory={"points": 2}, **request, **extra)
    assert outcome.result.ranking.iterated == len(frame)
    scores = outcome.ranking.sort("index")["score"].to_numpy()
    checked = np.append(np.argsort(-np.abs(scores))[:2], [900])
    errors = scores[checked] - true_effects(frame, checked, extra)
    assert np.abs(errors).max() <= 1e-3 * np.percentile(np.abs(scores), 99)


@pytest.mark.parametrize("C", [10, 300])
def test_retrain_keeps_its_tolerance_where_a_weak_penalty_lets_one_flip_move_its_category(C):
    frame = biased_table(4_000, 4, split=True)
    frame["title"] = np.random.default_rng(1).integers(1_300, size=len(frame))
    experiment, _ = experiment_of(frame, **SPLIT, categorical=["title"], model={"C": C})
    rough, converged = (
        refit_effects(experiment.influence, experiment.contrast, np.arange(600), tolerance, lambda _: None)[0]
        for tolerance in (1e-3, 0)
    )
    np.testing.assert_allclose(rough, converged, rtol=0, atol=1e-3 * np.percentile(abs(converged), 99))


def test_retrain_refits_only_the_rows_that_need_it():
    result = rank(biased_table(8_000, levels=40), method="retrain", **BLIND).result
    assert 0 < result.ranking.iterated < 0.15 * result.ranking.total


def test_entropy_and_expu_follow_their_formulas():
    frame = biased_table()
    oracle = Oracle(frame)
    probabilities = oracle.fit().predict_proba(oracle.X)
    wrong = probabilities[np.arange(len(frame)), 1 - oracle.y]
    by_entropy = rank(frame, method="entropy").ranking.sort("index")
    np.testing.assert_allclose(by_entropy["score"], entropy(probabilities, axis=1), atol=1e-8)
    np.testing.assert_allclose(by_entropy["probability_wrong"], wrong, atol=1e-8)
    scores = rank(frame, method="expu", score_tolerance=0).ranking.sort("index")["score"]
    np.testing.assert_allclose(scores[:10], wrong[:10] * true_effects(frame, range(10), {}), rtol=1e-5)


def test_massaging_promotes_and_demotes_in_turn():
    frame = biased_table()
    oracle = Oracle(frame)
    frame["p"] = oracle.fit().predict_proba(oracle.X)[:, 1]
    promoted = frame.query("group == 'b' and y == 0").nlargest(20, "p").index
    demoted = frame.query("group == 'a' and y == 1").nsmallest(20, "p").index
    first = rank(frame, method="massaging", exclude=["p"]).result.ranking.indices[:40]
    assert [set(first[at : at + 2]) for at in range(0, 40, 2)] == list(
        map(set, zip(promoted, demoted, strict=True))
    )


def test_random_follows_its_seed():
    frame = biased_table()
    first, again, other = (
        rank(frame, method="random", seed=seed).result.ranking.indices for seed in (1, 1, 2)
    )
    assert first == again != other
    assert sorted(first) == list(range(len(frame)))


@pytest.mark.parametrize("method", ["random", "entropy", "imp_if", "massaging", "retrain", "expu"])
@pytest.mark.parametrize(
    "swap", [{"label": {"column": "y", "favorable": 0}}, {"group": {"column": "group", "privileged": ["b"]}}]
)
def test_swapping_sides_mirrors_the_gap_and_keeps_the_ranking(method, swap):
    frame = biased_table(900).round(0)
    plain, swapped = rank(frame, method=method), rank(frame, method=method, **swap)
    assert swapped.result.baseline.validation.gap == pytest.approx(-plain.result.baseline.validation.gap)
    assert swapped.ranking["index"].to_list() == plain.ranking["index"].to_list()
    assert swapped.result.stop.flips == plain.result.stop.flips


def test_scores_equal_within_rounding_go_by_index():
    assert best_first(np.array([0.3, 0.1 + 0.2, 1.0, 0.3, 0.3001])).tolist() == [2, 4, 0, 1, 3]
