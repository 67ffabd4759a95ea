"""Labels, ids, splits and groups."""

import json
from collections import Counter

import numpy as np
import pytest

from labelflip.errors import LimitError, OptionsError
from labelflip.fairness.cells import NO_GROUP, PRIVILEGED, PROTECTED
from labelflip.options import Limits
from labelflip.problem import Role
from labelflip.tables.levels import levels_of, unique_ids
from labelflip.tables.matching import match_ids, match_labels
from labelflip.tables.read import read_table
from tests.tables.loans import (
    assert_same_result,
    changed,
    feature,
    loans,
    problem_of,
    read,
    records,
    refusal,
)

LOANS = loans()


def label(favorable):
    return {"column": "approved", "favorable": favorable}


def test_a_problem_holds_the_tables_own_values():
    problem = problem_of(LOANS)
    assert problem.favorable.tolist() == [cell == "yes" for cell in LOANS["approved"]]
    assert problem.group.tolist() == [PRIVILEGED if sex == "Male" else PROTECTED for sex in LOANS["sex"]]
    assert problem.rows.to_dict(as_series=False) == {
        "index": list(range(240)),
        "id": [None] * 240,
        "label": LOANS["approved"],
        "suggested_label": ["no" if cell == "yes" else "yes" for cell in LOANS["approved"]],
        "group": LOANS["sex"],
    }
    assert {name: (group.values, group.rows) for name, group in problem.groups.items()} == {
        "privileged": (["Male"], LOANS["sex"].count("Male")),
        "protected": (["Female"], LOANS["sex"].count("Female")),
    }


@pytest.mark.parametrize(
    ("good", "bad", "ways_to_ask"),
    [
        ("Yes", "No", ["yes", " YES", True, ["Yes"]]),
        ("TRUE", "false", [True, "true", 1]),
        (1, 0, [1, "1", 1.0, "1.0", True]),
        (1, 2, [1, "1", 1.0]),
        ("-1.0", "1", [-1, "-1"]),
        (0.5, 1, [0.5, "0.50", "0,5"]),
        ("None", "Fraud", ["none"]),
    ],
)
def test_labels_can_be_spelled_and_asked_for_in_many_ways(good, bad, ways_to_ask):
    table = read(changed(LOANS, approved=lambda _, cell: good if cell == "yes" else bad))
    for favorable in ways_to_ask:
        assert_same_result(table, LOANS, {}, label=label(favorable))


def test_a_row_without_a_label_is_left_out_and_moves_no_index():
    problem = problem_of(changed(LOANS, approved=lambda i, cell: {0: "", 7: "?", 8: "n/a"}.get(i, cell)))
    kept = [i for i in range(240) if i not in (0, 7, 8)]
    assert (problem.left_out, problem.rows["index"].to_list()) == (3, kept)
    assert feature(problem, "age").values.tolist() == [LOANS["age"][i] for i in kept]


def test_three_labels_need_a_list_and_flip_to_the_commonest_other():
    columns = changed(LOANS, approved=lambda i, c: "approve" if c == "yes" else "deny" if i % 4 else "refer")
    message = refusal(OptionsError, problem_of, columns, label=label("approve"))
    assert '"approve", "deny", "refer"' in message
    assert '"favorable": ["approve"]' in message
    problem = assert_same_result(columns, LOANS, {}, label=label(["approve"]))
    assert dict(problem.rows["label", "suggested_label"].rows()) == {
        "approve": "deny",
        "deny": "approve",
        "refer": "approve",
    }


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"label": {"column": "Aproved", "favorable": 1}}, 'no column "Aproved". Did you mean "approved"?'),
        ({"exclude": ["zzz"]}, 'no column "zzz". It has "sex", "age", '),
        ({"label": label("good")}, '"good" never occurs in column "approved". Its values are "no", "yes"'),
        ({"label": label(["yes", "no"])}, "lists every value"),
        ({"group": {"column": "sex", "privileged": ["M"]}}, 'Its values are "Female", "Male"'),
        ({"group": {"column": "sex", "privileged": ["Male", "Female"]}}, "The protected group has no rows"),
        ({"group": {"column": "age", "privileged": {"gt": 99}}}, "run from 18 to 79"),
        ({"group": {"column": "sex", "privileged": {"gt": 1}}}, "A cut needs numbers"),
        ({"group": {"column": "age"}}, '{"column": "age", "privileged": {"gt": '),
        ({"group": {"column": "approved"}}, "both the label and the group"),
        ({"group": {"column": "age", "privileged": {"ge": 40}, "protected": {"le": 40}}}, "both include 40"),
        ({"features": ["age"], "exclude": ["age"]}, "both features and exclude"),
        ({"id_column": "sex"}, 'id_column "sex" repeats "'),
        ({"split": {"column": "city"}}, "at index 0. Every labelled row needs train, validation or test"),
    ],
)
def test_a_bad_request_names_its_cause(request_, expected):
    assert expected in refusal(OptionsError, problem_of, LOANS, **request_)


def test_training_rows_need_both_classes():
    assert 'holds only "yes"' in refusal(OptionsError, problem_of, changed(LOANS, approved=["yes"] * 240))
    columns = LOANS | {"part": ["train" if cell == "no" else "test" for cell in LOANS["approved"]]}
    assert "label that is favourable" in refusal(OptionsError, problem_of, columns, split={"column": "part"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{i:03}" for i in range(240)], None),
        ([str(10**19 + i) for i in range(240)], None),
        ([f"{i}e5" for i in range(240)], None),
        (["NA", "a", "A", "1.10", "1.1", *map(str, range(235))], None),
        ([f" {i} " for i in range(240)], list(range(240))),
        (["", *(f"{i}.0" for i in range(239))], [None, *range(239)]),
    ],
)
def test_ids_keep_their_exact_text(cells, expected):
    assert problem_of(LOANS | {"key": cells}, id_column="key").rows["id"].to_list() == (expected or cells)


def test_long_json_integers_keep_every_digit():
    table = read(json.dumps(records(LOANS | {"key": [10**19 + i for i in range(240)]})))
    assert problem_of(table, id_column="key").rows["id"][1] == "10000000000000000001"


def test_a_callers_labels_and_ids_are_matched_to_the_tables():
    table = read("code,n,ok,grade\n007,1,Yes,1\n7,2,no,2\nab,3,Yes,\n")
    assert match_labels(["YES", "No", "maybe", True, 0], levels_of([table.column("ok")]).values) == [
        "Yes",
        "no",
        None,
        "Yes",
        "no",
    ]
    assert match_labels(["2", 1.0, True, 3], levels_of([table.column("grade")]).values) == [2, 1, None, None]
    assert match_ids([7, "007", "AB", "ab"], unique_ids(table.column("code"))) == [1, 0, None, 2]
    assert match_ids(["3", 2.0, 1, "01"], unique_ids(table.column("n"))) == [2, 1, 0, None]


def test_a_split_column_gives_each_row_its_role():
    columns = LOANS | {"part": ["Train", "validation ", "TEST"] * 80}
    problem = problem_of(columns, split={"column": "part"})
    assert problem.role.tolist() == [Role.TRAIN, Role.VALIDATION, Role.TEST] * 80
    assert "not both" in refusal(OptionsError, problem_of, columns, test=columns, split={"column": "part"})


def test_other_tables_follow_in_the_training_tables_spelling():
    validation = changed(
        loans(seed=1), sex=lambda _, c: c.upper(), approved=lambda i, c: c.title() if i else ""
    )
    test = changed(loans(3, seed=2), city=["Oslo", "ZÜRICH", ""], age=["", "", ""])
    problem = problem_of(LOANS, validation=dict(reversed(validation.items())), test=test)
    assert problem.role.tolist() == [Role.TRAIN] * 240 + [Role.VALIDATION] * 239 + [Role.TEST] * 3
    assert problem.rows["index"].to_list() == [*range(240), *range(1, 240), *range(3)]
    assert problem.rows["group"][240:479].to_list() == loans(seed=1)["sex"][1:]
    assert (set(problem.rows["label"]), problem.left_out) == ({"yes", "no"}, 1)
    city = feature(problem, "city")
    assert [city.levels[code] for code in city.codes[-3:]] == ["Oslo", "Zürich", None]
    assert np.isnan(feature(problem, "age").values[-3:]).all()


def test_other_tables_must_have_the_same_columns():
    without_age = {name: cells for name, cells in LOANS.items() if name != "age"}
    assert 'The test table has no column "age"' in refusal(OptionsError, problem_of, LOANS, test=without_age)
    words = changed(LOANS, age=lambda _, age: "old" if age > 50 else "young")
    assert refusal(OptionsError, problem_of, LOANS, validation=words).startswith("column_types_differ")


@pytest.mark.parametrize("marker", ["", "?", "nan", "NA"])
def test_a_row_with_a_missing_group_is_kept_but_in_no_group(marker):
    columns = changed(LOANS, sex=lambda i, sex: marker if i < 5 else sex)
    for group in ({"column": "sex", "privileged": ["Male"]}, {"column": "sex"}, {"columns": ["sex", "city"]}):
        problem = problem_of(changed(columns, city=["a", "b"] * 120), group=group)
        assert np.flatnonzero(problem.group == NO_GROUP).tolist() == [0, 1, 2, 3, 4]
        assert problem.rows["group"][:5].to_list() == [None] * 5
        assert sum(summary.rows for summary in problem.groups.values()) == 235


@pytest.mark.parametrize(("cut", "of_four"), [("gt", 1), ("ge", 3), ("lt", 1), ("le", 3)])
def test_a_cut_includes_its_limit_only_when_asked(cut, of_four):
    problem = problem_of(
        changed(LOANS, age=[24, 25, 25, 26] * 60), group={"column": "age", "privileged": {cut: 25}}
    )
    assert problem.groups["privileged"].rows == of_four * 60


def test_a_word_among_ages_is_in_no_group():
    columns = changed(LOANS, age=lambda i, age: age if i else "refused")
    problem = problem_of(columns, group={"column": "age", "privileged": {"gt": 45}})
    assert problem.group.tolist() == [NO_GROUP, *(int(age <= 45) for age in LOANS["age"][1:])]


def test_protected_narrows_the_other_side():
    problem = problem_of(LOANS, group={"column": "city", "privileged": ["zürich"], "protected": ["東京"]})
    sides = {"Zürich": PRIVILEGED, "東京": PROTECTED}
    assert problem.group.tolist() == [sides.get(city, NO_GROUP) for city in LOANS["city"]]


def test_a_side_needs_thirty_steering_rows():
    assert problem_of(changed(LOANS, sex=["Male"] * 210 + ["Female"] * 30)).groups["protected"].rows == 30
    small = changed(LOANS, sex=["Male"] * 211 + ["Female"] * 29)
    assert '"privileged" has 211, "protected" has 29' in refusal(OptionsError, problem_of, small)
    assert "30 validation rows" in refusal(OptionsError, problem_of, LOANS, validation=small)
    assert '"Female" has 29' in refusal(OptionsError, problem_of, small, group={"column": "sex"})


def test_crossed_columns_make_a_group_of_each_combination():
    problem = problem_of(loans(400), group={"columns": ["sex", "city"]})
    pairs = list(zip(loans(400)["sex"], loans(400)["city"], strict=True))
    assert "privileged" not in problem.groups
    assert {tuple(group.values): group.rows for group in problem.groups.values()} == Counter(pairs)
    assert [list(problem.groups)[code] for code in problem.group] == [f"{a} & {b}" for a, b in pairs]
    assert refusal(
        LimitError, problem_of, LOANS, group={"columns": ["sex", "city"]}, limits=Limits(max_groups=7)
    )


def test_crossed_names_are_unique_whatever_the_values():
    columns = changed(LOANS, sex=["a & b", "a"] * 120, city=["c", "b & c"] * 120)
    assert list(problem_of(columns, group={"columns": ["sex", "city"]}).groups) == [
        '"a" & "b & c"',
        '"a & b" & "c"',
    ]


def test_a_metric_needs_its_rate_on_both_sides():
    columns = changed(LOANS, approved=lambda i, cell: cell if LOANS["sex"][i] == "Male" else "no")
    assert problem_of(columns, metric="predictive_equality").features
    for metric in ("equal_opportunity", "equalized_odds"):
        assert 'group "protected" has none' in refusal(OptionsError, problem_of, columns, metric=metric)


@pytest.mark.parametrize("name", ["german", "compas", "adult", "sqf", "acs_small", "acs"])
def test_public_datasets_keep_every_row_and_feature(name, real_data):
    table, request = read_table(real_data(name).path), real_data(name).request
    problem = problem_of(table, **request)
    unused = {request["label"]["column"], *request.get("exclude", [])}
    assert [feature.name for feature in problem.features] == [n for n in table.by_name if n not in unused]
    assert (len(problem.rows), problem.notices) == (table.rows, [])
