"""Checked against scikit-learn, Fairlearn and real corrections. The verdicts are simulated."""

from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, true_positive_rate
from sklearn.linear_model import LogisticRegression

import labelflip
from labelflip.example import example_table
from labelflip.options import Metric, ReviewOptions
from labelflip.problem.build import build_problem
from labelflip.review.aim import best_rows
from labelflip.review.assessment import Assessor
from labelflip.review.log import LOG_SCHEMA
from labelflip.review.summary import MAX_POINTS, continued, summarise
from labelflip.tables import table_from_frame
from tests.oracle import as_array
from tests.support.client import EXAMPLE_REQUEST

TABLE = example_table(2000)
LABELS = (TABLE["approved"] == "yes").to_numpy()
IS_WOMAN = (TABLE["gender"] == "female").to_numpy()


def assessor_of(frame=TABLE, **options):
    options = ReviewOptions(**EXAMPLE_REQUEST | {"aim": "parity", "audit_share": 0} | options)
    return Assessor.of(build_problem(table_from_frame(frame), options), options)


def verdicts_on(rows=(), truth=LABELS, shown=LABELS):
    rows = np.sort(np.array(rows, dtype=int))
    log = {"number": np.arange(len(rows)) + 1, "row_index": rows, "favorable": truth[rows]}
    log |= {"was_favorable": shown[rows], "corrected": (truth != shown)[rows], "answer": 1 * truth[rows]}
    same = {"fingerprint": 0, "decided_at": None, "voter": 0, "adjudicates": False}
    return pl.DataFrame(log).with_columns(**same).cast(LOG_SCHEMA)


def order_of(assessment):
    return best_rows(assessment, assessment.is_open, 1, len(assessment.is_open))


def review(assessor, truth, batches, size=40):
    """Until the batches are used up, or it says to stop."""
    judged, shown = [], assessor.experiment.problem.favorable
    for _ in range(batches + 1):
        assessment = assessor.assess(verdicts_on(judged, truth, shown))
        if (result := summarise(assessor, assessment)).stop.recommended:
            break
        judged += order_of(assessment)[:size].tolist()
    return assessment, result


def test_the_figures_are_those_of_a_fresh_fit_scored_on_the_corrected_labels():
    assessor = assessor_of(metric="equal_opportunity")
    truth = LABELS ^ (np.arange(2000) % 7 == 0)
    result = summarise(assessor, assessor.assess(verdicts_on(range(2000), truth)))
    experiment = assessor.experiment
    features = as_array(experiment.learner.objective.design)[experiment.learner.pattern, 1:]
    decisions = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(features, truth).predict(features)
    frame = MetricFrame(
        metrics=true_positive_rate, y_true=truth, y_pred=decisions, sensitive_features=IS_WOMAN
    )
    assert result.current.validation.gap == pytest.approx(frame.by_group[True] - frame.by_group[False])
    assert result.current.validation.accuracy == pytest.approx(np.mean(decisions == truth))
    assert (result.corrected, result.current.flips, result.stop.reason) == (286, 286, "no_rows_left")


@pytest.mark.parametrize("metric", get_args(Metric))
@pytest.mark.parametrize("group", [EXAMPLE_REQUEST["group"], {"columns": ["gender", "housing"]}])
def test_a_score_is_the_chance_of_a_correction_times_what_it_really_does(metric, group):
    assessor = assessor_of(metric=metric, group=group)
    start = assessor.assess(verdicts_on())
    assert start.probability_wrong == pytest.approx(assessor.experiment.probability_wrong, abs=1e-3)
    evaluation = start.experiment.validation
    contrast = evaluation.toward_parity(start.model.tallies)

    def fairness(assessment):
        evaluation = assessment.experiment.validation
        soft = assessment.model.tallies.soft[0]
        return replace(contrast, fairness=evaluation.fairness).value(soft)

    rows = order_of(start)[::100]
    real = np.array([fairness(assessor.assess(verdicts_on([row], ~LABELS))) for row in rows]) - fairness(
        start
    )
    effects = (start.scores / start.probability_wrong)[rows]
    assert effects == pytest.approx(real, abs=0.06 * np.abs(real).max())


def test_it_learns_a_subgroup_from_verdicts():
    random = np.random.default_rng(0)
    truth = LABELS | (IS_WOMAN & (TABLE["late_payments"] == 0).to_numpy())
    subgroup = IS_WOMAN & (TABLE["housing"] == "rent").to_numpy()
    wrong = subgroup & truth & (random.random(2000) < 0.7)
    assessor = assessor_of(TABLE.with_columns(approved=pl.Series(np.where(truth ^ wrong, "yes", "no"))))
    judged = np.flatnonzero(random.random(2000) < 0.3)
    learnt = assessor.assess(verdicts_on(judged, truth, truth ^ wrong))
    clues = [assessor.conditions.describe(clue) for clue in learnt.wrong_labels.clues]
    assert ("housing", "rent") in [(clue.column, clue.value) for clue in clues]
    assert wrong[order_of(learnt)[:80]].mean() > 0.8


def test_errors_that_follow_no_feature_seldom_give_a_clue():
    assessor = assessor_of()
    truths = [LABELS ^ (np.random.default_rng(seed).random(2000) < 0.1) for seed in range(10)]
    assert (
        sum(bool(assessor.assess(verdicts_on(range(500), each)).wrong_labels.clues) for each in truths) <= 4
    )


def test_it_stops_at_the_tolerance():
    _, result = review(assessor_of(tolerance=0.1), LABELS | IS_WOMAN, batches=20)
    assert result.stop.reason == "tolerance_reached"
    assert abs(result.current.validation.gap) <= 0.1 < abs(result.baseline.validation.gap)


def test_it_gives_up_when_every_label_is_confirmed():
    _, result = review(assessor_of(), LABELS, batches=10)
    assert result.stop.reason == "unlikely_to_help"
    assert result.current.validation == result.baseline.validation


@pytest.mark.parametrize("metric", get_args(Metric))
@pytest.mark.parametrize("side", [False, True])
def test_verdicts_that_leave_one_class_still_give_a_result(metric, side):
    assessor = assessor_of(metric=metric)
    result = summarise(assessor, assessor.assess(verdicts_on(range(2000), np.full(2000, side))))
    assert result.current.validation.accuracy == 1


def test_a_long_trajectory_is_thinned_evenly():
    assessor = assessor_of()
    result = first = summarise(assessor, assessor.assess(verdicts_on()))
    for count in range(1, 1001):
        point = first.current.model_copy(update={"reviewed": count})
        result = continued(result, first.model_copy(update={"reviewed": count, "current": point}))
    counts = [point.reviewed for point in result.trajectory]
    assert (len(counts), counts[0], counts[-1]) == (MAX_POINTS, 0, 1000)
    assert np.diff(counts).max() <= 20


@pytest.mark.parametrize("label", [True, False])
def test_labels_all_on_one_side_do_not_reach_the_tolerance(label):
    assessor = assessor_of()
    result = summarise(assessor, assessor.assess(verdicts_on(range(2000), np.full(2000, label))))
    assert result.stop.reason == "no_rows_left"
    assert "no_better_than_chance" in {notice.code for notice in result.notices}


def test_a_gap_equal_to_the_tolerance_is_reached_by_a_job_and_by_a_review():
    """The rates are 0.4 and 0.3, whose difference is a little over 0.1 in floating point."""
    passes = np.concatenate([np.arange(100) < 40, np.arange(100) < 30])
    frame = pl.DataFrame(
        {
            "gender": ["male"] * 100 + ["female"] * 100,
            "x": 10.0 * passes,
            "approved": np.where(passes, "yes", "no"),
        }
    )
    request = {"tolerance": 0.1, "features": ["x"], "id_column": None}
    _, result = review(assessor_of(frame, **request), passes, batches=0)
    assert result.current.validation.gap < -0.1
    assert result.stop.reason == "tolerance_reached"
    stop = labelflip.rank(frame, **EXAMPLE_REQUEST | request).result.stop
    assert (stop.flips, stop.reached) == (0, True)
