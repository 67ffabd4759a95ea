from unittest.mock import patch

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array

import labelflip
from labelflip.errors import ModelError
from labelflip.learners.logistic import design, solver, walk
from labelflip.learners.logistic.curvature import OwnCurvatures, WholeCurvature
from labelflip.learners.logistic.objective import Objective
from tests.oracle import REQUEST, SPLIT, Oracle, as_array, biased_table, experiment_of


@pytest.mark.parametrize("C", [0.01, 1.0, 100.0])
def test_coefficients_equal_scikit_learns(C):
    frame = biased_table(split=True)
    frame.loc[::17, "x1"] = np.nan
    frame.loc[::23, "kind"] = None
    experiment, _ = experiment_of(frame, model={"C": C}, **SPLIT)
    expected = Oracle(frame, model={"C": C}).fit()
    theta = experiment.learner.baseline.theta
    assert theta[0] == pytest.approx(expected.intercept_[0], abs=1e-6)
    np.testing.assert_allclose(np.sort(theta[1:]), np.sort(expected.coef_[0]), atol=1e-6, rtol=0)


def test_a_large_sparse_table_gives_scikit_learns_probabilities():
    frame = biased_table(20_000, levels=60).round(0)
    experiment, _ = experiment_of(frame)
    oracle = Oracle(frame)
    assert experiment.learner.objective.design.lookup.nnz
    assert experiment.learner.objective.design.rows < len(frame)
    expected = oracle.fit().predict_proba(oracle.X)[np.arange(len(frame)), 1 - oracle.y]
    np.testing.assert_allclose(experiment.probability_wrong, expected, atol=1e-8)


def test_gradient_and_hessian_equal_finite_differences():
    experiment, _ = experiment_of(biased_table(200))
    objective, label_sums = experiment.learner.objective, experiment.learner.baseline.label_sums[:, None]
    theta = np.random.default_rng(0).normal(size=objective.design.width)

    def value(at):
        return objective.value(at[:, None], label_sums)[0]

    def gradient(at):
        return objective.gradient(at[:, None], label_sums)[:, 0]

    np.testing.assert_allclose(gradient(theta), approx_fprime(theta, value, 1e-6), atol=1e-4)
    np.testing.assert_allclose(objective.hessian(theta), approx_fprime(theta, gradient, 1e-6), atol=1e-4)


@pytest.mark.parametrize("seed", range(25))
def test_refits_reach_the_optimum_however_far_it_is(seed):
    random = np.random.default_rng(seed)
    frame = biased_table(150, seed, levels=random.choice([3, 40]), signal=random.choice([0.5, 3, 10]))
    frame.loc[0, "x0"] *= random.choice([1, 1000])
    experiment, _ = experiment_of(
        frame, model={"C": 10.0 ** random.integers(-6, 7)}, features=[*frame.columns[:-1]]
    )
    objective, favorable = experiment.learner.objective, np.flatnonzero(experiment.learner.signs < 0)
    flips = [random.permutation(150)[:count] for count in (1, 5, 75, 150)] + [favorable[1:], favorable]
    label_sums = np.column_stack([experiment.learner.label_sums(rows) for rows in flips])
    near, leaps = experiment.learner.baseline, []
    for each in label_sums.T:
        leaps.append((near := solver.leap(objective, each, near, solver.CONVERGED)).theta)
    X = as_array(objective.design)
    refits = [solver.refit, *[solver.refit_apart] * objective.design.is_tiny]
    together = [each(objective, label_sums, experiment.learner.baseline, solver.CONVERGED) for each in refits]
    for thetas in (*together, np.array(leaps).T):
        fitted = objective.counts[:, None] * (1 + np.tanh(X @ thetas / 2)) / 2
        np.testing.assert_allclose(X.T @ fitted + objective.penalty[:, None] * thetas, label_sums, atol=1e-4)


@pytest.mark.parametrize("spread", [1, 1e-9], ids=["different rows", "rows that round alike"])
@pytest.mark.parametrize("rows", [5_000, 500_000])
def test_rounded_gradients_stay_within_the_tolerance(rows, spread):
    random, tolerances = np.random.default_rng(0), np.array([1e-7, 1e-5, 1e-3])
    dense = np.column_stack([np.ones(rows), spread * random.normal(size=rows)])
    matrix = design.Design(dense, csr_array((rows, 0)), csr_array((0, 0)))
    rounded = Objective(matrix, np.ones(rows), np.array([0.0, 1.0]), may_round=True)
    for theta in random.normal(size=(8, 2, 1)):
        errors = [rounded.gradient(theta, 0, each) - rounded.gradient(theta, 0) for each in tolerances]
        sizes = np.linalg.norm(WholeCurvature.at(rounded, theta[:, 0]).whiten(np.hstack(errors)), axis=0)
        assert (sizes <= tolerances / 2).all()
        assert sizes[-1] > 0


def test_each_refits_own_hessian_equals_the_whole_one():
    objective, random = experiment_of(biased_table(300))[0].learner.objective, np.random.default_rng(0)
    assert objective.design.is_tiny
    thetas, vectors = random.normal(size=(2, objective.design.width, 3))
    expected = [np.linalg.solve(objective.hessian(thetas[:, at]), vectors[:, at]) for at in (0, 2)]
    own = OwnCurvatures.at(objective, thetas).take(np.array([0, 2]))
    np.testing.assert_allclose(own.solve(vectors[:, [0, 2]]).T, expected, atol=1e-9)


def test_a_long_step_across_the_optimum_is_not_taken_for_a_fall():
    # From near certainty, Newton's step for one favourable label in 100 ends far beyond, on a gentle slope.
    intercept = design.Design(np.ones((1, 1)), csr_array((1, 0)), csr_array((0, 0)))
    objective = Objective(intercept, counts=np.array([100.0]), penalty=np.array([1e-9]))
    start, label_sums = np.array([10.0]), np.ones((1, 1))
    end, _ = solver._descend(objective, label_sums, start, WholeCurvature.at(objective, start), 1e-5, 1)
    assert objective.value(end, label_sums) <= objective.value(start[:, None], label_sums)


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_HESSIANS", 1)
    with pytest.raises(ModelError, match=r"Lower model\.C"):
        experiment_of(biased_table())


def wide_table(widths, rows=5_000):
    """Columns of this many levels each. One of 40 levels is decided by the first."""
    frame, random = biased_table(rows, split=True), np.random.default_rng(1)
    codes = random.integers(np.array(widths)[:, None], size=(len(widths), rows))
    return frame.assign(**{f"c{at}": each.astype(str) for at, each in enumerate([*codes, codes[0] % 40])})


@pytest.mark.parametrize(("widths", "is_exact", "C"), [([1_300], True, 1.0), ([700, 650], False, 20.0)])
def test_a_wide_table_gives_the_answers_of_the_whole_hessian(widths, is_exact, C, monkeypatch):
    frame = wide_table(widths)
    request = REQUEST | SPLIT | {"model": {"C": C}, "categorical": [name for name in frame if name[0] == "c"]}
    experiment, _ = experiment_of(frame, **request)
    assert not isinstance(experiment.learner.baseline.curvature, WholeCurvature)
    assert experiment.learner.baseline.curvature.is_exact == is_exact
    oracle = Oracle(frame, model={"C": C})
    np.testing.assert_allclose(experiment.predicted, oracle.fit().predict_proba(oracle.X), atol=1e-7)

    request |= {"trajectory": {"points": 6}}
    split = labelflip.rank(frame, **request)
    monkeypatch.setattr(design, "LONG_TAIL", 10**6)
    whole = labelflip.rank(frame, **request)
    np.testing.assert_allclose(*(each.ranking.sort("index")["score"] for each in (split, whole)), atol=1e-10)
    assert split.result.stop.flips == whole.result.stop.flips > 0
    soft_gaps = ([point.validation.soft_gap for point in each.result.trajectory] for each in (split, whole))
    np.testing.assert_allclose(*soft_gaps, atol=1e-5)  # as docs/methods.md promises


def test_a_category_of_hundreds_of_levels_is_eliminated_exactly():
    frame = wide_table([300, 20])
    experiment, _ = experiment_of(frame, **SPLIT, categorical=[name for name in frame if name[0] == "c"])
    objective, fit = experiment.learner.objective, experiment.learner.baseline
    assert not objective.design.has_long_tail
    assert not isinstance(fit.curvature, WholeCurvature)
    X, vectors = as_array(objective.design), np.random.default_rng(0).normal(size=(len(fit.theta), 3))
    slopes = objective.counts / (2 * np.cosh(X @ fit.theta / 2)) ** 2
    hessian = X.T @ (X * slopes[:, None]) + np.diag(objective.penalty)
    np.testing.assert_allclose(fit.curvature.solve(vectors), np.linalg.solve(hessian, vectors), atol=1e-7)


@pytest.mark.parametrize("groups", ["ab", "a" * 49 + "b"], ids=["halves", "a small group"])
def test_far_points_of_a_long_table_are_as_close_as_the_docs_say(groups):
    frame = biased_table(31_000, groups=groups, levels=30)
    outcome, oracle = labelflip.rank(frame, **REQUEST, holdout=0, trajectory={"points": 12}), Oracle(frame)
    for point in outcome.result.trajectory[-5:]:
        expected = oracle.soft_gap(oracle.fit(outcome.ranking["index"][: point.flips]))
        assert point.validation.soft_gap == pytest.approx(expected, abs=1e-5)


def test_far_points_are_as_close_for_the_precision_of_a_rare_label():
    frame, request = wide_table([1_300], 12_000).drop(columns="split"), {"metric": "predictive_parity"}
    frame["y"] *= frame["x0"] > frame["x0"].quantile(0.93)
    request |= {"categorical": ["c0", "c1"], "holdout": 0, "trajectory": {"points": 20}}
    coarse = labelflip.rank(frame, **REQUEST, **request).result.trajectory
    with patch.object(walk, "_COARSE", 1e-9):
        converged = labelflip.rank(frame, **REQUEST, **request).result.trajectory
    soft_gaps = ([point.validation.soft_gap for point in each] for each in (coarse, converged))
    np.testing.assert_allclose(*soft_gaps, rtol=0, atol=1e-5)


def test_sixty_thousand_columns_are_ranked_but_not_by_retrain():
    frame = wide_table([4_000] * 22)
    request = REQUEST | {"categorical": [name for name in frame if name[0] == "c"], "exclude": ["split"]}
    outcome = labelflip.rank(frame, **request, holdout=0, trajectory={"points": 2}, model={"C": 0.05})
    assert outcome.result.stop.flips > 0
    with pytest.raises(labelflip.LimitError, match=r"make 6\d,\d+ encoded columns.*Use the method imp_if"):
        labelflip.rank(frame, **request, method="retrain")


@pytest.mark.parametrize("columns", [2, 7, 40])
def test_products_in_tiles_equal_plain_ones(columns):
    random = np.random.default_rng(0)
    dense = random.normal(size=(3_001, 300))
    matrix = design.Design(dense, csr_array((3_001, 0)), csr_array((0, 0)))
    right, left = random.normal(size=(300, columns)), random.normal(size=(3_001, columns))
    np.testing.assert_allclose(matrix.times(right), dense @ right, atol=1e-11)
    np.testing.assert_allclose(matrix.transposed_times(left), dense.T @ left, atol=1e-11)
