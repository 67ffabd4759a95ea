"""A batch as a spreadsheet, and back. The reviewers are simulated."""

import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from labelflip.example import example_table
from tests.service.test_reviews import indices, start, take, trail
from tests.support.client import expect, problem

TABLE = example_table(400).with_columns(
    verdict=pl.lit("guilty"),
    remark=pl.Series(["=1+1", "{=SUM(A1)}", "Zoë said:\n“no”, twice", "http://example.com"] * 100),
    mine=pl.lit(0.4321),
)


@pytest.fixture(scope="module")
def dataset_id(client):
    return client.upload(TABLE)


@pytest.fixture
def review(client, dataset_id):
    return start(client, dataset_id, prediction_column="mine")


def download(client, review, size=12, reviewer=None, **query):
    batch = take(client, review, size, reviewer=reviewer)
    return batch, client.get(f"{review}/batches/{batch['id']}/sheet", params=query).raise_for_status().content


def send(client, review, content, **fields):
    return client.post(f"{review}/verdicts/sheet", files={"file": ("sheet", content)}, data=fields)


def as_xlsx(frame, **options):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"strings_to_formulas": False}) as workbook:
        frame.write_excel(workbook, **options)
    return file.getvalue()


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_a_sheet_has_the_rows_cells_and_no_hint(client, review, file_format):
    batch, content = download(client, review, 40, format=file_format)
    sheet = pl.read_csv(content) if file_format == "csv" else pl.read_excel(content, drop_empty_cols=False)
    assert sheet["index"].to_list() == sorted(indices(batch))
    own = [name for name in TABLE.columns if name not in ("approved", "mine", "verdict", "remark")]
    assert sheet.columns == [
        "index",
        *own,
        "verdict (table)",
        "remark",
        "verdict",
        "note",
        "reviewer",
        "review",
    ]
    assert sheet["income"].cast(pl.Int64).equals(TABLE["income"].gather(sheet["index"]))
    assert sheet["verdict"].count() == 0
    if file_format == "csv":
        assert "'=1+1" in sheet["remark"]
    else:
        assert sheet["remark"].equals(TABLE["remark"].gather(sheet["index"]))
        cells = zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml").decode()
        assert ("<f" not in cells.replace("<formula1", ""), "choices!$A$1:$A$2" in cells) == (True, True)
        assert pl.read_excel(content, sheet_name="choices", has_header=False).to_series().to_list() == [
            "no",
            "yes",
        ]
    assert "approved" in pl.read_csv(download(client, review, labels=True)[1]).columns
    assert expect(send(client, review, content), 200)["notices"][-1]["code"] == "no_verdicts_in_sheet"


SAVED = {
    "as it came": lambda frame: frame.write_csv(include_bom=True).encode(),
    "reordered": lambda frame: frame.reverse()[:, ::-1].write_csv().encode(),
    "Excel in Germany": lambda frame: frame.write_csv(separator=";", line_terminator="\r\n").encode("cp1252"),
    "Unicode text": lambda frame: frame.write_csv(separator="\t").encode("utf-16"),
    "retyped": lambda frame: (
        frame.select(
            Index=pl.col("index") * 1.0,
            VERDICT=" " + pl.col("verdict").str.to_uppercase(),
            reviewer="reviewer",
        )
        .write_csv()
        .encode()
    ),
    "abbreviated": lambda frame: (
        frame.with_columns(pl.col("verdict").replace({"yes": "Y", "no": "n"})).write_csv().encode()
    ),
    "under a title": lambda frame: b"Batch for Monday\n\n" + frame.write_csv().encode() + b"\n\n",
    "xlsx": lambda frame: as_xlsx(frame, position="B3"),
}


@pytest.mark.parametrize("save", SAVED)
def test_it_comes_back_as_people_save_it(client, review, save):
    sheet = pl.read_csv(download(client, review, reviewer="=simulated")[1])
    filled = sheet.with_columns(verdict=pl.Series(["yes", "no", None, "abstain"] * 3))
    for _ in range(2):
        state = expect(send(client, review, SAVED[save](filled)), 200)
    assert (state["reviewed"], state["abstained"]) == (6, 3)
    said = sorted(
        (each["index"], each["label"] or "abstain", each["reviewer"]) for each in trail(client, review)
    )
    assert said == [
        (*row, "=simulated") for row in filled.drop_nulls("verdict").select("index", "verdict").rows()
    ]


def test_a_sheet_sent_again_says_what_its_reviewer_thinks_now(client, review):
    for answer in ("yes", "no", "yes"):
        expect(send(client, review, f"index,verdict\n7,{answer}\n", reviewer="simulated"), 200)
    assert [(each["label"], each["stands"]) for each in trail(client, review)][1:] == [
        ("no", False),
        ("yes", True),
    ]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("8,,maybe,", 'Line 4: "maybe" is not one of the labels'),
        ("eight,,yes,", "Line 4: the index"),
        (",,yes,", "Line 4: the index"),
        ("400,,yes,", "Line 4: index 400 is past the last row"),
        ("7,,no,", "Line 4: Line 2 gives another answer"),
        ("8,,yes,review_1", "Line 4: it belongs to the review"),
        ("8,a,b,c,yes", "Line 4 has more cells"),
        ('8,"open,yes,', "line 4 does not end"),
    ],
)
def test_a_bad_cell_is_named_by_its_line_and_nothing_is_stored(client, review, last, cause):
    content = f'index,remark,verdict,review\n7,"two\nlines",yes,\n\n{last}\n'
    assert cause in problem(send(client, review, content), 422)["detail"]
    assert trail(client, review) == []


def test_a_bad_cell_in_a_workbook_is_named_by_its_row(client, review):
    content = as_xlsx(pl.DataFrame({"index": [7, None, 8], "verdict": ["yes", None, "maybe"]}), position="B3")
    assert problem(send(client, review, content), 422)["detail"].startswith("Line 6:")


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"\0\1\2", b"PK\3\4", "index,verdict,note\n7,yes,é\n".encode("cp1252")]
)
def test_a_file_that_cannot_be_read_is_refused(client, review, content):
    problem(send(client, review, content), 422)


def test_what_would_put_a_verdict_in_the_wrong_place_is_refused(client, review):
    with xlsxwriter.Workbook(tabs := io.BytesIO()) as workbook:
        for row in (7, 8):
            pl.DataFrame({"index": [row], "verdict": ["yes"]}).write_excel(workbook)
    for content, fields, cause in [
        (tabs.getvalue(), {}, "several tabs"),
        ("index,applicant_id,verdict\n7,A000003,yes\n", {}, "is at index 2, not 7"),
        ("index,verdict,reviewer\n7,yes,first\n", {"reviewer": "second"}, "its reviewer is"),
    ]:
        assert cause in problem(send(client, review, content, **fields), 422)["detail"]
    for note in ("", "checked twice"):
        expect(send(client, review, f"index,applicant_id,verdict,note\n7,1E+5,yes,{note}\n"), 200)
    assert [each["note"] for each in trail(client, review)] == [None, "checked twice"]
