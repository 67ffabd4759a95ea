import numpy as np
import pytest

import labelflip
from labelflip.options import Trajectory
from labelflip.ranking.methods import METHODS
from labelflip.ranking.order import RankingTask
from labelflip.ranking.trajectory import FlipCurve, trajectory_counts
from tests.oracle import REQUEST, SPLIT, Oracle, biased_table, experiment_of


def rank(frame, **request):
    return labelflip.rank(frame, **REQUEST | {"holdout": 0} | request)


@pytest.mark.parametrize("method", ["random", "entropy", "imp_if", "expu"])
@pytest.mark.parametrize("levels", [3, 20], ids=["a Hessian each", "shared Hessians"])
def test_points_equal_real_flips_and_refits(method, levels):
    frame = biased_table(1_200, split=True, levels=levels)
    outcome = rank(frame, method=method, trajectory={"points": 12}, **SPLIT)
    oracle = Oracle(frame)
    assert outcome.result.trajectory[-1].flips == oracle.train.sum()
    for point in outcome.result.trajectory:
        model = oracle.fit(outcome.ranking["index"][: point.flips])
        assert point.validation.gap == pytest.approx(oracle.gap(model))
        # On this many rows, a Newton decrement of 1e-5 allows the soft gap about this error.
        assert point.validation.soft_gap == pytest.approx(oracle.soft_gap(model), abs=1e-6)
        assert point.test.accuracy == pytest.approx(model.score(oracle.X[oracle.test], oracle.y[oracle.test]))


@pytest.mark.parametrize("seed", range(8))
def test_the_stop_is_where_the_gap_first_enters_the_band(seed):
    frame = biased_table(500, seed)
    request = {"method": ["imp_if", "massaging"][seed % 2], "tolerance": 0.02}
    every = rank(frame, trajectory={"flips": list(range(501))}, **request).result
    gaps = np.array([point.validation.gap for point in every.trajectory])
    inside = np.abs(gaps) <= 0.02 + 1e-12
    assert every.stop.flips == inside.argmax()
    stop = rank(frame, trajectory={"points": 2}, **request).result.stop
    assert stop.reached
    assert inside[stop.flips]
    assert not inside[stop.flips - 1]
    assert (gaps[: stop.flips] <= 0.02).all()


def test_a_band_that_is_never_entered_gives_the_fairest_count():
    result = rank(
        biased_table(501), tolerance=0, max_accuracy_loss=None, trajectory={"flips": list(range(150))}
    ).result
    assert not result.stop.reached
    assert abs(result.stop.validation.gap) == min(abs(point.validation.gap) for point in result.trajectory)
    assert "not_reached" in {notice.code for notice in result.notices}


def test_parity_by_chance_is_not_reached():
    result = rank(biased_table(4_000), method="random", tolerance=0.002).result
    assert result.stop.validation.balanced_accuracy < 0.51
    assert not result.stop.reached
    assert "stop_no_better_than_chance" in {notice.code for notice in result.notices}


def test_counts_span_the_ranking_and_are_dense_up_to_the_stop():
    random = np.random.default_rng(0)
    for _ in range(500):
        total, points = int(random.integers(1, 400)), int(random.integers(3, 120))
        stop = int(random.integers(total + 1))
        counts = trajectory_counts(Trajectory(points=points), stop, total)
        assert len(counts) == min(points, total + 1)
        assert {0, stop, total} <= set(counts)
    assert sum(count <= 500 for count in trajectory_counts(Trajectory(), 500, 50_000)) == 67


@pytest.mark.parametrize(("lateness", "is_replanned"), [(1.04, False), (1.5, True)])
def test_the_points_are_fitted_again_only_if_the_stop_moves_far(lateness, is_replanned):
    experiment, options = experiment_of(biased_table(4_000))
    ranking = METHODS["imp_if"].rank(RankingTask(experiment, options, lambda _: None))
    curve = FlipCurve(experiment, ranking, options, lambda: None)
    first = curve.find_stop().flips
    late = round(lateness * first)
    stop, points = curve.trace(curve.find_stop().model_copy(update={"flips": late}), lambda _: None)
    counts = [point.flips for point in points]
    assert stop.flips == first < late
    assert counts == sorted(set(counts))
    assert len(counts) == 100
    assert {0, first, 4_000} <= set(counts)
    assert counts[70:] == trajectory_counts(Trajectory(), first if is_replanned else late, 4_000)[70:]
