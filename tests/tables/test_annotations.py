"""One row per annotation, from any platform and from Label Studio. All annotators here are simulated."""

import json
import random

import pytest
from pydantic import ValidationError

from labelflip.errors import InputError, TableError
from labelflip.options import ReadOptions
from tests.tables.loans import assert_same_result, loans, notices, read, records, refusal, to_csv

LOANS = loans()
COLUMNS = {"item_column": "item", "annotator_column": "who", "label_column": "label"}
OTHER = {"yes": "no", "no": "yes"}


def labels(votes, **options):
    rows = "".join(f"{vote}\n" for vote in votes.split())
    return dict(read("item,who,label,at\n" + rows, **COLUMNS | options).values["item", "label"].rows())


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        pytest.param("1,a,yes, 1,b,YES, 1,c,no,", "YES", id="the majority wins"),
        pytest.param("1,a,yes, 1,b,no,", "no", id="a tie goes to the latest"),
        pytest.param("1,a,yes, 1,b,no, 1,c,yes, 1,d,no, 1,e,maybe,", "no", id="the latest of those that tie"),
        pytest.param("1,a,no, 1,a,no, 1,a,no, 1,b,yes,", "yes", id="an annotator has one vote"),
        pytest.param("1,a,no, 1,b,no, 1,A,yes, 1,c,yes,", "yes", id="their latest counts"),
        pytest.param("1,a,no, 1,a,, 1,b,?,", "no", id="skips are no votes"),
        pytest.param("1,,no, 1,,no, 1,b,yes,", "no", id="nameless votes count apart"),
        pytest.param("1,a,,", None, id="an item with only skips has no label"),
    ],
)
def test_the_rule_for_annotators_who_disagree(votes, expected):
    assert labels(votes)[1] == expected


def test_times_order_annotations_whatever_the_order_of_rows():
    votes = (
        "1,a,yes,2024-01-01T09:00:00.5Z 1,a,no,2024-01-01T10:00:00+02:00 2,a,yes,2024-02-01 2,a,no,2024-01-31"
    )
    assert labels(votes, time_column="at") == {1: "yes", 2: "yes"}
    assert labels("1,a,yes,10 1,a,no,9", time_column="at") == {1: "yes"}
    assert refusal(TableError, labels, "1,a,yes,01/02/2024", time_column="at").startswith("unreadable_time")


def test_annotation_options_are_checked():
    assert "empty at index 1" in refusal(TableError, labels, "1,a,yes, ,b,no,")
    assert 'Did you mean "label"' in refusal(InputError, labels, "1,a,yes,", label_column="labels")
    assert "different columns" in refusal(InputError, labels, "1,a,yes,", label_column="who")
    with pytest.raises(ValidationError, match="both item_column and label_column"):
        ReadOptions(annotator_column="who")


def test_annotations_give_the_result_of_their_items():
    rows = [
        {"item": f"{999 - i:04}", "who": who, "seconds": (i + who) % 7}
        | loan
        | {"approved": OTHER[loan["approved"]] if who == i % 3 else loan["approved"]}
        for who in range(3)
        for i, loan in enumerate(records(LOANS))
    ]
    table = read(json.dumps(rows), **COLUMNS | {"label_column": "approved"})
    problem = assert_same_result(table, LOANS, {}, id_column="item")
    assert problem.rows["id"][0] == "0999"
    assert '"seconds"' in notices(problem)["annotation_column"]


def annotation(number, who, label, hour, cancelled=False):
    result = [{"from_name": "approved", "type": "choices", "value": {"choices": [label]}}] if label else []
    stamp = f"2024-01-01T{hour:02}:00:00.000000Z"
    return {
        "id": number,
        "completed_by": who,
        "was_cancelled": cancelled,
        "updated_at": stamp,
        "result": result,
    }


def tasks():
    """Each task ends with its loan's label, after a change of mind, a dissent, a skip or an empty answer."""
    for i, loan in enumerate(records(LOANS)):
        right = loan.pop("approved")
        histories = [
            [(1, right, 9), (1, OTHER[right], 8)],
            [(1, right, 1), (2, right, 2), (3, OTHER[right], 3)],
            [(1, right, 1), (2, OTHER[right], 2, True)],
            [(1, right, 1), (1, None, 2)],
        ]
        history = [annotation(10 * i + n, *step) for n, step in enumerate(histories[i % 4])]
        yield {"id": 100 + i, "data": loan, "annotations": history}
    yield {"id": 900, "data": loan, "annotations": []}


def flat_rows():
    for task in tasks():
        for item in [item for item in task["annotations"] if not item["was_cancelled"]] or [{}]:
            answer = {"approved": item["result"][0]["value"]["choices"][0]} if item.get("result") else {}
            yield (
                task["data"]
                | answer
                | {
                    "id": task["id"],
                    "annotator": item.get("completed_by"),
                    "annotation_id": item.get("id"),
                    "created_at": "2024-01-01T00:00:00Z",
                    "updated_at": item.get("updated_at"),
                    "lead_time": item.get("id", 0) / 7,
                }
            )


@pytest.mark.parametrize("export", ["JSON", "JSON_MIN", "CSV"])
def test_every_label_studio_export_gives_one_row_per_task(export):
    rows = list(tasks() if export == "JSON" else flat_rows())
    random.Random(0).shuffle(rows)
    columns = {name: [row.get(name) for row in rows] for name in next(flat_rows())}
    table = read(to_csv(columns) if export == "CSV" else json.dumps(rows))
    assert set(table.by_name) == {"id", *LOANS}
    problem = assert_same_result(table, LOANS, {}, id_column="id")
    assert (problem.rows["id"].to_list(), problem.left_out) == (list(range(100, 340)), 1)


def test_a_tasks_own_fields_never_replace_its_id_or_its_answer():
    task = {
        "id": 5,
        "data": {"id": "x7", "approved": "no", "age": 30},
        "annotations": [annotation(1, 1, "yes", 1)],
    }
    assert read(json.dumps([task])).values.to_dicts() == [
        {"id": 5, "data.id": "x7", "data.approved": "no", "age": 30, "approved": "yes"}
    ]
    assert "index 1" in refusal(TableError, read, json.dumps([task, {"id": 6}]))
