import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.optimize import approx_fprime
from sklearn.metrics import balanced_accuracy_score

from labelflip.fairness.intervals import gap_interval, ratio_interval
from labelflip.fairness.metrics import Fairness
from tests.oracle import MANY_GROUPS, METRIC_RATES, SPLIT, Oracle, biased_table, experiment_of


@pytest.mark.parametrize("metric", METRIC_RATES)
def test_two_groups_agree_with_fairlearn(metric):
    frame = biased_table(1_200, split=True)
    point = experiment_of(frame, metric=metric, **SPLIT)[0].baseline
    oracle = Oracle(frame, metric=metric)
    model = oracle.fit()
    assert point.validation.soft_gap == pytest.approx(oracle.soft_gap(model), abs=1e-8)
    for figures, rows in ((point.validation, oracle.steering), (point.test, oracle.test)):
        rates, X, y = oracle.rates(model, rows), oracle.X[rows], oracle.y[rows]
        assert figures.gap == pytest.approx(oracle.gap(model, rows))
        assert figures.accuracy == pytest.approx(model.score(X, y))
        assert figures.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, model.predict(X)))
        assert figures.disparate_impact == pytest.approx(
            rates["selection_rate"]["b"] / rates["selection_rate"]["a"]
        )
        for name in METRIC_RATES[metric]:
            assert figures.rates[name] == pytest.approx(
                {"privileged": rates[name]["a"], "protected": rates[name]["b"]}
            )


@pytest.mark.parametrize("metric", METRIC_RATES)
def test_many_groups_agree_with_fairlearn(metric):
    frame = biased_table(1_200, groups="abcd")
    figures = experiment_of(frame, metric=metric, **MANY_GROUPS)[0].baseline.validation
    oracle = Oracle(frame)
    difference = {
        "statistical_parity": fairlearn.demographic_parity_difference,
        "equal_opportunity": fairlearn.equal_opportunity_difference,
        "predictive_equality": fairlearn.false_positive_rate_difference,
        "equalized_odds": fairlearn.equalized_odds_difference,
        "predictive_parity": lambda *pair, sensitive_features: np.ptp(list(precisions.values())),
    }[metric]
    decisions, precisions = (
        oracle.fit().predict(oracle.X),
        oracle.rates(oracle.fit(), oracle.train)["precision"],
    )
    assert figures.gap == pytest.approx(difference(oracle.y, decisions, sensitive_features=oracle.group))
    ratio = fairlearn.demographic_parity_ratio(oracle.y, decisions, sensitive_features=oracle.group)
    assert figures.disparate_impact == pytest.approx(ratio)


@pytest.mark.parametrize("metric", METRIC_RATES)
def test_derivatives_equal_finite_differences(metric):
    experiment, _ = experiment_of(biased_table(groups="abc"), metric=metric, **MANY_GROUPS)
    learner, contrast = experiment.learner, experiment.contrast
    validation, theta = learner.tallier(experiment.validation), learner.baseline.theta
    soft = validation.tally(theta).soft[0]

    def slopes(function, at):
        return approx_fprime(at.ravel(), lambda flat: np.ravel(function(flat.reshape(at.shape))), 1e-6)

    np.testing.assert_allclose(contrast.gradient(soft).ravel(), slopes(contrast.value, soft), atol=1e-8)
    np.testing.assert_allclose(contrast.hessian(soft), slopes(contrast.gradient, soft), atol=1e-10)
    of_tallies = slopes(lambda at: validation.tally(at).all_soft, theta)
    np.testing.assert_allclose(validation.gradients(theta).reshape(len(theta), -1).T, of_tallies, atol=1e-4)
    of_contrast = slopes(lambda at: contrast.value(validation.tally(at).soft), theta)
    expected = learner.objective.design.times(np.linalg.solve(learner.objective.hessian(theta), of_contrast))
    np.testing.assert_allclose(experiment.influence.raising_effects(contrast), expected, atol=1e-7)


def test_an_undefined_rate_is_none_and_never_zero():
    frame = biased_table(split=True)
    frame.loc[(frame["split"] == "test") & (frame["group"] == "b"), "y"] = 0
    figures = experiment_of(frame, metric="equal_opportunity", **SPLIT)[0].baseline.test
    assert figures.rates["true_positive_rate"]["protected"] is None
    assert (figures.gap, figures.soft_gap, figures.gap_interval) == (None, None, None)


@pytest.mark.parametrize("metric", METRIC_RATES)
@pytest.mark.parametrize("groups", [2, 4])
def test_intervals_cover_the_true_gap(metric, groups):
    random = np.random.default_rng(0)
    # For each group and label: the share of rows, and the share of those that pass.
    shares = np.array([[0.2, 0.3], [0.15, 0.1], [0.05, 0.05], [0.1, 0.05]])[:groups]
    passing = np.array([[0.3, 0.8], [0.2, 0.55], [0.25, 0.7], [0.22, 0.6]])[:groups]
    everyone = np.ones(groups, dtype=bool)
    truth = Fairness.of(metric, shares, everyone, two_sided=groups == 2).gap(shares * passing)
    covered = []
    for _ in range(1_500):
        totals = random.multinomial(800, shares.ravel() / shares.sum()).reshape(groups, 2)
        fairness = Fairness.of(metric, totals * 1.0, everyone, two_sided=groups == 2)
        low, high = gap_interval(fairness, random.binomial(totals, passing) * 1.0)
        covered.append(low <= truth <= high)
    has_one_difference = groups == 2 and metric != "equalized_odds"
    assert 0.935 <= np.mean(covered) <= (0.965 if has_one_difference else 0.995)


@pytest.mark.parametrize("passing", [[0.6, 0.4], [0.1, 0.03], [0.5, 0.4, 0.45, 0.3]])
def test_intervals_cover_the_true_ratio(passing):
    random, groups, covered = np.random.default_rng(0), len(passing), []
    for _ in range(1_500):
        totals = random.multinomial(800, np.full(2 * groups, 0.5 / groups)).reshape(groups, 2)
        fairness = Fairness.of(
            "statistical_parity", totals * 1.0, np.ones(groups, bool), two_sided=groups == 2
        )
        low, high = ratio_interval(fairness, random.binomial(totals, np.array(passing)[:, None]) * 1.0)
        covered.append(low <= passing[-1] / passing[0] <= high)
    assert 0.935 <= np.mean(covered) <= (0.965 if groups == 2 else 0.995)
