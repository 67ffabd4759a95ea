"""Labels with more than two classes: cuts, and which class a flip suggests."""

import numpy as np
import polars as pl
import pytest

import labelflip

RANDOM = np.random.default_rng(0)
SKILL, SEX = RANDOM.normal(size=2_000), RANDOM.choice(["f", "m"], 2_000)
STARS = np.digitize(SKILL + 0.5 * (SEX == "m") + RANDOM.normal(0, 0.6, 2_000), [-1.2, -0.6, 0, 0.5]) + 1
FRAME = pl.DataFrame({"skill": SKILL, "sex": SEX, "y": STARS})
GRADES = FRAME.with_columns(pl.col("y").replace_strict(dict(enumerate("EDCBA", 1))))


def rank(frame, favorable, **request):
    label, group = {"column": "y", "favorable": favorable}, {"column": "sex", "privileged": ["m"]}
    return labelflip.rank(frame, label=label, group=group, holdout=0, trajectory={"points": 2}, **request)


def suggestions(ranking):
    return dict(ranking.group_by("label").agg(pl.col("suggested_label").mode().first()).rows())


@pytest.mark.parametrize("cut", [{"ge": 4}, {"gt": 3.5}, {"gt": 3, "le": 5}])
def test_a_cut_is_the_list_of_its_ratings_and_suggests_the_nearest(cut):
    outcome = rank(FRAME, cut)
    assert outcome.ranking.equals(rank(FRAME, [4, 5]).ranking)
    assert set(outcome.ranking["label", "suggested_label"].rows()) == {(1, 4), (2, 4), (3, 4), (4, 3), (5, 3)}
    assert (outcome.corrected()["y"] != FRAME["y"]).sum() == outcome.result.stop.flips > 0
    assert "The favourable outcome is &gt; 3" in outcome.report() or "≥ 4" in outcome.report()


def test_a_band_suggests_the_nearest_rating_in_either_direction():
    found = suggestions(rank(FRAME.with_columns(far=abs(SKILL)), {"ge": 2, "le": 4}).ranking)
    assert found == {1: 2, 2: 1, 3: 1, 4: 5, 5: 4}


def test_cuts_that_cannot_work_are_refused():
    with pytest.raises(labelflip.OptionsError, match="run from 1 to 5"):
        rank(FRAME, {"ge": 6})
    with pytest.raises(labelflip.OptionsError, match="A cut needs numbers"):
        rank(GRADES, {"ge": 4})
    with pytest.raises(labelflip.OptionsError, match="takes a cut"):
        rank(FRAME, 5)


@pytest.mark.parametrize("model", ["logistic", "boosted_trees"])
def test_a_model_of_the_classes_suggests_the_likeliest(model):
    assert GRADES.filter(pl.col("y") <= "B")["y"].mode()[0] == "A"
    found = suggestions(rank(GRADES, ["A", "B"], model={"kind": model}).ranking)
    assert (found["D"], found["E"], found["A"]) == ("B", "B", "C")


def test_an_items_own_votes_outrank_the_model():
    dissent = pl.when(pl.col("y") == "D").then(pl.lit("A")).when(pl.col("y") == "B").then(pl.lit("E"))
    frame = GRADES.with_columns(pl.concat_list("y", dissent, "y"))
    review = labelflip.Review(frame, label={"column": "y", "favorable": ["A", "B"]}, group={"column": "sex"})
    for ranking in (rank(frame, ["A", "B"]).ranking, review.next_batch(2_000)):
        assert set(ranking.filter(pl.col("label").is_in(["B", "D"]))["label", "suggested_label"].rows()) == {
            ("D", "A"),
            ("B", "E"),
        }
        assert suggestions(ranking)["E"] == "B"


def test_lists_of_ratings_are_votes_and_take_verdicts(either):
    frame = FRAME.with_columns(pl.concat_list("y", 6 - pl.col("y"), "y"))
    review = either.review(frame, label={"column": "y", "favorable": {"ge": 4}}, group={"column": "sex"})
    assert review.result.baseline.validation.gap == pytest.approx(
        abs(rank(FRAME, [4, 5]).result.baseline.validation.gap)
    )
    row = int(np.argmax(STARS == 1))
    assert review.record([{"index": row, "label": "5"}]).current.flips == 1
    assert review.corrected()["y"][row].to_list() == [5]


@pytest.mark.parametrize("as_lists", [False, True])
def test_the_label_is_on_the_side_that_most_votes_are_on(either, as_lists):
    votes = [[5, 4, 1], [1, 1, 4, 5, 4, 5, 1][1:], *([each] for each in STARS[2:].tolist())]
    frame, reading = FRAME.with_columns(y=pl.Series(votes)), {}
    if not as_lists:
        frame, reading = (
            frame.with_row_index("item").explode("y"),
            {"item_column": "item", "label_column": "y"},
        )
    outcome = either.rank(
        frame, label={"column": "y", "favorable": {"ge": 4}}, group={"column": "sex"}, **reading
    )
    assert outcome.ranking.sort("index")["label"][:2].to_list() == [4, 5]
    assert outcome.corrected(0)["y"][:2].to_list() == (votes[:2] if as_lists else [4, 5])


def test_a_rating_that_only_another_table_has_is_never_suggested():
    outcome = rank(FRAME[:1_500].with_columns(pl.col("y").replace(4, 5)), {"ge": 4}, validation=FRAME[1_500:])
    assert set(outcome.corrected(200)["y"]) == {1, 2, 3, 5}
