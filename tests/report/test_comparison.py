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


def test_the_answer_names_only_rankings_that_hold_on_unseen_rows(runs):
    def unseen(method, flips, gap, accuracy, holds):
        fields = runs[method].result.model_dump() | {"conclusion": {"holds": holds, "message": ""}}
        fields["stop"] |= {"flips": flips, "reached": True}
        fields["holdout"]["stop"]["test"] |= {"gap": gap, "accuracy": accuracy}
        return replace(runs[method], result=runs[method].result.model_validate(fields))

    def answer(holds):
        compared = [
            unseen("imp_if", 10, -0.2, 0.8, False),
            unseen("random", 50, 0.03, 0.6, holds),
            unseen("entropy", 90, 0.04, 0.7, holds),
        ]
        return Page(comparison_report(compared)).answer

    assert answer(None).startswith(
        "Too few rows were unseen to confirm any: the gaps there run from 3.0 to 20.0"
    )
    assert answer(True).startswith("Of the 2 that hold on unseen rows, Entropy is the most accurate there.")
    assert "Random changes only 50 labels" in answer(True)
    assert "Imp-IF" not in answer(True) + answer(None)


def test_runs_of_one_method_are_told_apart(runs):
    page = Page(comparison_report([runs["imp_if"], ranked(exclude=["gender"], holdout=0)[0]]))
    assert "Imp-IF 1 Imp-IF 2 Tolerance" in page.text
    assert "also differ in exclude, holdout" in page.text
    assert 'As Imp-IF 1, with {"exclude":["gender"],"method":"imp_if","holdout":0.0}' in page.text
    assert "not checked" in page.text


def test_gaps_of_different_things_are_not_drawn_together(runs):
    with pytest.raises(OptionsError, match="differ in metric"):
        comparison_report([runs["imp_if"], ranked(metric="equal_opportunity")[0]])
