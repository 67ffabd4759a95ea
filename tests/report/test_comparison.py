import pytest
from matplotlib.figure import Figure

from labelflip import OptionsError
from labelflip.report import comparison_report, draw_gaps
from tests.report.pages import Page, ranked


@pytest.fixture(scope="module")
def runs():
    return {method: ranked(method=method)[0] for method in ("entropy", "imp_if", "random")}


def test_draw_gaps_draws_each_trajectory_against_the_fraction_flipped(runs):
    axes = Figure().add_subplot()
    draw_gaps(axes, {method: run.result for method, run in runs.items()})
    lines, labels = axes.get_legend_handles_labels()
    assert labels == list(runs)
    for line, run in zip(lines, runs.values(), strict=True):
        expected = [[point.flips / 2000, point.validation.gap] for point in run.result.trajectory]
        assert line.get_xydata().tolist() == expected


def test_the_answer_names_the_ranking_with_the_fewest_flips(runs):
    page = Page(comparison_report(list(runs.values())))
    assert f"The first to get there is Imp-IF, with {runs['imp_if'].result.stop.flips} labels" in page.answer
    assert page.numbers_in_answer()[:2] == [sum(run.result.stop.reached for run in runs.values()), 3]
    assert "also differ" not in page.text


def test_runs_of_one_method_are_told_apart(runs):
    page = Page(comparison_report([runs["imp_if"], ranked(exclude=["gender"], holdout=0)[0]]))
    assert "Imp-IF 1 Imp-IF 2 Tolerance" in page.text
    assert "also differ in exclude, holdout" in page.text
    assert 'As Imp-IF 1, with {"exclude":["gender"],"method":"imp_if","holdout":0.0}' in page.text
    assert "not checked" in page.text


def test_gaps_of_different_things_are_not_drawn_together(runs):
    with pytest.raises(OptionsError, match="differ in metric"):
        comparison_report([runs["imp_if"], ranked(metric="equal_opportunity")[0]])
