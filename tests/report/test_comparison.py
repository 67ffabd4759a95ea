from dataclasses import replace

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


def test_the_answer_leads_with_the_ranking_that_does_best_on_unseen_rows(runs):
    def with_unseen_gap(run, flips, gap):
        fields = run.result.model_dump(exclude={"conclusion"})
        fields["stop"] |= {"flips": flips, "reached": True}
        fields["holdout"]["stop"]["test"] |= {"gap": gap, "gap_interval": (gap - 0.3, gap + 0.3)}
        return replace(run, result=run.result.model_validate(fields))

    page = Page(
        comparison_report(
            [with_unseen_gap(runs["imp_if"], 10, -0.2), with_unseen_gap(runs["random"], 90, 0.03)]
        )
    )
    assert page.answer.startswith("Too few rows were unseen to confirm any, though Random does best on them.")
    assert (
        "Imp-IF changes only 10 labels (0.5%), and leaves a gap of \N{MINUS SIGN}20.0 points" in page.answer
    )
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
