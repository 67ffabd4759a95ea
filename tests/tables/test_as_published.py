"""Files as tools and platforms write them, through the library and through HTTP. Annotators are simulated."""

import io
import json
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import labelflip
from labelflip.errors import TableError
from labelflip.report.answer import job_answer
from labelflip.tables.write import write_table
from tests.support.client import expect, problem
from tests.tables.loans import REQUEST, changed, loans, read, records, refusal, rows_of, to_csv, workbook

LOANS = loans()
FRAME, CSV = pd.DataFrame(LOANS), to_csv(LOANS)
QUICK = {"holdout": 0, "trajectory": {"points": 2}}
NOTED = "2024-01-01T00:00:00Z"


def arrow_with(extra):
    pq.write_table(pa.table(LOANS | {"extra": extra}), file := io.BytesIO())
    return file.getvalue()


def turk():
    names = ["HITId", "RequesterAnnotation", *LOANS, "Approve", "Reject"]
    rows = [[f"H{at}", "BatchId:1;", *row] for at, row in enumerate(rows_of(LOANS))]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in [names, *rows])


def aligned():
    rows = [list(LOANS), *rows_of(changed(LOANS, city=lambda _, city: f'"{city}"'))]
    return "".join("".join(f"{cell:>18}" for cell in row) + " \n" for row in rows)


def task(number, loan, *answers, **data):
    result = [{"from_name": "approved", "type": kind, "value": {kind: value}} for kind, value, _ in answers]
    made = [
        {"id": 10 * number + at, "completed_by": at, "result": [each], "ground_truth": answers[at][2]}
        for at, each in enumerate(result)
    ]
    return {
        "id": number + 1,
        "data": {name: loan[name] for name in LOANS if name != "approved"} | data,
        "annotations": made,
    }


def export(make):
    other = {"yes": "no", "no": "yes"}
    return json.dumps(
        [make(at, loan, loan["approved"], other[loan["approved"]]) for at, loan in enumerate(records(LOANS))]
    )


ZONED = pd.date_range("2024-01-01", periods=240, tz=timezone(timedelta(hours=5, minutes=30)))
FILES = {
    "Mechanical Turk": (turk(), {}),
    "R's row names": (FRAME.to_csv(sep="\t", index_label=False), {}),
    "a saved index that repeats": (FRAME.set_axis(np.arange(240) % 80).to_parquet(), {}),
    "the same in CSV": (FRAME.set_axis(np.arange(240) % 80).to_csv(), {}),
    "spaces": (aligned(), {"separator": "space"}),
    "a repeated label": (FRAME[[*LOANS, "approved"]].to_csv(index=False), {}),
    "periods": (
        FRAME.assign(extra=pd.period_range("2020-01", periods=24, freq="M").repeat(10)).to_parquet(),
        {},
    ),
    "a zone of +05:30": (FRAME.assign(extra=ZONED).to_parquet(), {}),
    "such a zone in an object": (arrow_with(pa.StructArray.from_arrays([pa.array(ZONED)], ["at"])), {}),
    "lists of one answer": (json.dumps(records(changed(LOANS, approved=lambda _, label: [label]))), {}),
    "a taxonomy": (export(lambda at, loan, right, _: task(at, loan, ("taxonomy", [[right]], False))), {}),
    "ground truth": (
        export(
            lambda at, loan, right, wrong: task(
                at, loan, ("choices", [right], True), ("choices", [wrong], False)
            )
        ),
        {},
    ),
    "an earlier label in the task": (
        export(
            lambda at, loan, right, wrong: task(
                at, loan, ("choices", [right], False), approved=right if at % 4 else wrong
            )
        ),
        {},
    ),
}


def saved(tmp_path, content):
    (path := tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", FILES)
def test_a_published_file_gives_the_clean_ranking(either, tmp_path, name):
    content, reading = FILES[name]
    found, clean = (
        either.rank(saved(tmp_path, content), **REQUEST, **QUICK, **reading),
        labelflip.rank(FRAME, **REQUEST, **QUICK),
    )
    assert found.result.features == clean.result.features
    assert found.ranking["index", "label"].equals(clean.ranking["index", "label"])
    assert len(found.corrected(5)) == 240


def test_a_frame_may_have_any_zone_and_a_file_tensors(either, tmp_path):
    assert "extra" not in either.rank(FRAME.assign(extra=ZONED), **REQUEST, **QUICK).result.features
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.random.default_rng(0).random((240, 4)))
    assert "extra" in either.rank(saved(tmp_path, arrow_with(tensors)), **REQUEST, **QUICK).result.features


@pytest.mark.parametrize("form", ["pandas", "polars", "parquet"])
@pytest.mark.parametrize("kind", [int, str])
def test_declared_categories_stay_categories(either, tmp_path, form, kind):
    frame = FRAME.assign(job=[kind(at % 14) for at in range(240)])
    table = frame.astype({"job": "category"})
    if form == "polars":
        table = pl.DataFrame(frame).with_columns(pl.col("job").cast(pl.String).cast(pl.Categorical))
    elif form == "parquet":
        table = saved(tmp_path, table.to_parquet())
    expected = labelflip.rank(frame, **REQUEST, **QUICK, categorical=["job"]).ranking["index"]
    assert either.rank(table, **REQUEST, **QUICK).ranking["index"].equals(expected)


@pytest.mark.parametrize("top", ["", "|a comment\n"])
def test_a_table_with_no_header_is_refused_and_then_read_whole(top):
    body = CSV.partition("\n")[2]
    assert "header_row as 0" in refusal(TableError, read, top + body)
    assert "no_header" in refusal(TableError, read, workbook(loans=rows_of(LOANS)))
    for table in (read(workbook(loans=rows_of(LOANS)), header_row=0), read(top + body, header_row=0)):
        assert table.values.rows() == [*map(tuple, rows_of(LOANS))]
    write_table(table.cells, file := io.BytesIO(), "csv", for_spreadsheet=False, dialect=table.dialect)
    assert file.getvalue().decode() == body


@pytest.mark.parametrize("header", ["0,1,2", "country,2019,2020", "spam,size,n", "kind,2020,2019"])
def test_names_that_look_like_data_are_still_names(header):
    first = "7" if header[0] == "0" else "spam"
    assert list(read(f"{header}\n" + f"{first},2019,1\n" * 9).by_name) == header.split(",")


def test_repeated_names_are_told_apart_and_written_back():
    content = "a,b,a,a (2),a\n1,x,3,4,5\n"
    table = read(content)
    assert list(table.by_name) == ["a", "b", "a (3)", "a (2)", "a (4)"]
    write_table(table.cells, file := io.BytesIO(), "csv", for_spreadsheet=False, dialect=table.dialect)
    assert file.getvalue().decode() == content
    result = labelflip.rank(FRAME[[*LOANS, "age"]], **REQUEST, **QUICK).result
    assert "repeated_columns" in {notice.code for notice in result.notices}


def test_na_is_a_group_among_codes_but_never_a_grade_and_rows_in_no_group_are_counted():
    race = [["W", "B", "NA", "W", "NA", ""][at % 6] for at in range(240)]
    grades = [
        {"yes": "A", "no": "B"}[label] if at % 24 else "NA" for at, label in enumerate(LOANS["approved"])
    ]
    outcome = labelflip.rank(
        FRAME.assign(race=race, approved=grades),
        label={"column": "approved", "favorable": "A"},
        group={"column": "race"},
    )
    assert (outcome.result.groups["NA"].rows, outcome.result.rows.left_out) == (80, 10)
    assert "40 rows have no group" in str(outcome)


def flat_rows():
    for at, loan in enumerate(records(LOANS)):
        tags = {"choices": ["b", "a"]} if at % 3 else "a"
        answers = {
            "stars": [{"rating": at % 5 + 1}],
            "n": [{"number": at / 8}],
            "tags": tags,
            "tax": [{"taxonomy": [["x", f"y{at % 2}"]]}],
        }
        kept = {
            "annotator": 1,
            "annotation_id": at,
            "created_at": NOTED,
            "updated_at": NOTED,
            "lead_time": 1,
            "agreement": 100,
        }
        yield loan | {"id": at + 1} | answers | kept


def flat_csv():
    rows = [
        {name: json.dumps(cell) if isinstance(cell, list | dict) else cell for name, cell in row.items()}
        for row in flat_rows()
    ]
    return pl.DataFrame(rows).write_csv()


def test_label_studios_three_exports_give_one_table():
    def result(name, answer):
        value = (
            {"choices": [answer]}
            if isinstance(answer, str)
            else answer[0]
            if isinstance(answer, list)
            else answer
        )
        return {"from_name": name, "type": next(iter(value)), "value": value}

    tasks = [
        {
            "id": row["id"],
            "data": {name: row[name] for name in LOANS},
            "annotations": [
                {"id": 1, "result": [result(name, row[name]) for name in ("stars", "n", "tags", "tax")]}
            ],
        }
        for row in flat_rows()
    ]
    full, *flat = (
        read(content).values.to_dicts()
        for content in (json.dumps(tasks), json.dumps([*flat_rows()]), flat_csv())
    )
    assert flat == [full, full]
    assert [full[1][name] for name in ("stars", "n", "tags", "tax")] == [2, 0.125, '["a", "b"]', "x > y1"]


def test_the_ids_of_label_studios_csv_reach_no_task_unless_vouched_for(client):
    def predictions(**reading):
        request = REQUEST | {"id_column": "id"}
        dataset_id = client.upload(flat_csv().encode(), **reading)
        review = expect(client.post("/v1/reviews", json=request | {"dataset_id": dataset_id}), 201)
        return (
            client.get(f"/v1/jobs/{client.run(dataset_id, **request)['id']}/label-studio/predictions"),
            client.post(
                f"/v1/reviews/{review['id']}/label-studio/webhook", json={"action": "PROJECT_UPDATED"}
            ),
        )

    assert all("Upload the JSON export" in problem(answer, 422)["detail"] for answer in predictions())
    assert [answer.status_code for answer in predictions(item_column="id", label_column="approved")] == [
        200,
        200,
    ]


def test_a_review_that_has_begun_is_not_stopped_by_a_later_objection(tmp_path, monkeypatch):
    leaky = FRAME.assign(paid=[label if at % 50 else "no" for at, label in enumerate(LOANS["approved"])])
    with monkeypatch.context() as earlier:
        earlier.setattr("labelflip.problem.features.LEAK", 1)
        labelflip.Review(leaky, **REQUEST).save(tmp_path / "review.zip")
    with pytest.raises(labelflip.OptionsError, match="gives the label away"):
        labelflip.Review(leaky, **REQUEST)
    assert len(labelflip.Review.load(tmp_path / "review.zip").next_batch(5)) == 5


def test_features_that_give_the_label_away_together_are_named_in_the_summary():
    reasons = pd.get_dummies(pd.Series(["a", "b", "c"] * 80).where(FRAME["approved"] == "no"))
    outcome = labelflip.rank(FRAME.join(reasons), **REQUEST, metric="equal_opportunity")
    assert "give it away together" in job_answer(outcome.result, outcome.options)


def test_one_stray_word_does_not_part_1_from_true():
    assert read("ok,n\n" + "1,1\nTrue,2\n0,3\nFalse,4\n" * 9 + "unknown,5\n").columns[0].distinct == 3


def test_a_sparse_first_row_is_data_where_there_is_no_header():
    assert read("a,,,,1\n" + "a,2,b,3,4\n" * 9, header_row=0).rows == 10


ODD = {
    "bands": pa.array(pd.cut(FRAME["age"], 4).astype("interval")),
    "empty objects": pa.array([{}] * 240),
    "wide decimals": pa.array(range(240)).cast(pa.decimal256(50, 2)),
    "a zone called Z": pa.array(range(240), pa.timestamp("s", "Z")),
}


@pytest.mark.parametrize("name", ODD)
def test_any_arrow_type_is_read(either, tmp_path, name):
    table = pa.table(LOANS | {"extra": ODD[name]})
    with pa.ipc.new_file(tmp_path / "table", table.schema) as file:
        file.write_table(table)
    assert either.rank(tmp_path / "table", **REQUEST, **QUICK).result.rows.train == 240


def test_a_date_beyond_the_calendar_is_refused_by_name():
    assert '"extra"' in refusal(TableError, read, arrow_with(pa.array([2**31 - 1] * 240, pa.date32())))
