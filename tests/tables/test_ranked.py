"""Awkward tables that must rank well, and not only be read well."""

import numpy as np

from tests.tables.loans import changed, loans, notices, rank

LOANS = loans()


def test_empty_constant_and_duplicated_columns_lose_no_row():
    columns = LOANS | {
        "empty": [""] * 240,
        "constant": [1] * 240,
        "copy": LOANS["age"],
        "town": LOANS["city"],
    }
    outcome = rank(columns)
    assert sorted(outcome.ranking["index"]) == list(range(240))
    assert outcome.result.features == ["sex", "age", "amount", "rate", "city", "copy", "town"]
    assert (
        abs(outcome.result.baseline.validation.soft_gap - rank(LOANS).result.baseline.validation.soft_gap)
        < 0.01
    )


def test_rows_without_a_label_move_no_index_in_the_ranking():
    with_gaps = {name: [cell for cell in cells for _ in range(2)] for name, cells in LOANS.items()}
    outcome = rank(changed(with_gaps, approved=lambda i, label: label if i % 2 else ""))
    assert outcome.result.rows.left_out == 240
    assert outcome.ranking["index"].to_list() == [2 * i + 1 for i in rank(LOANS).ranking["index"]]


def test_rows_without_a_group_are_ranked_but_in_no_rate():
    outcome = rank(changed(LOANS, sex=lambda i, sex: "?" if i < 9 else sex), group={"column": "sex"})
    assert (outcome.result.rows.no_group, len(outcome.ranking)) == (9, 240)
    assert list(outcome.result.baseline.validation.rates["selection_rate"]) == ["Female", "Male"]


def test_a_privileged_group_that_is_worse_off_gets_a_positive_gap_and_a_notice():
    usual, swapped = rank(LOANS), rank(LOANS, group={"column": "sex", "privileged": ["Female"]})
    assert swapped.result.baseline.validation.gap == -usual.result.baseline.validation.gap > 0.1
    assert swapped.ranking["index"].to_list() == usual.ranking["index"].to_list()
    assert abs(swapped.result.stop.validation.gap) < 0.02
    assert len(notices(swapped.result).keys() - notices(usual.result).keys()) == 1


def test_a_category_seen_only_in_test_rows_changes_no_score():
    both = {name: cells + loans(seed=1)[name] for name, cells in LOANS.items()}
    both = changed(
        both, city=lambda i, city: city if i < 300 else "Oslo", part=["train"] * 240 + ["test"] * 240
    )
    outcome, alone = rank(both, split={"column": "part"}), rank(LOANS)
    assert outcome.result.baseline.test.accuracy > 0.6
    assert outcome.ranking["index"].to_list() == alone.ranking["index"].to_list()
    np.testing.assert_allclose(outcome.ranking["score"], alone.ranking["score"], atol=1e-9)


def test_a_table_that_is_already_fair_stops_at_no_flips():
    mirrored = {name: cells * 2 for name, cells in LOANS.items()} | {"sex": ["Male"] * 240 + ["Female"] * 240}
    stop = rank(mirrored).result.stop
    assert (stop.flips, stop.reached, stop.validation.gap) == (0, True, 0)
