"""Generated tables through upload, job and download."""

import csv
import gzip
import io
import json
import random

import polars as pl
import pytest

from tests.support.client import expect, problem
from tests.tables.loans import changed, loans, parquet, records, rows_of, to_csv, workbook, zipped

ODD_CELLS = ["", "?", "NA", "=1+1", "-3", "1,5", "1.234", "007", 'a "b"', "a;b\tc", "a\nb", "é", "[1]", "inf"]


def generate(chance):
    """Text columns, the label's two values, and the rows that have no label."""
    rows = chance.randint(150, 260)
    good, bad = chance.choice([("yes", "no"), ("1", "2"), ("1", "-1"), ("true", "false"), ("承認", "却下")])
    unlabelled = set(chance.sample(range(rows), chance.choice([0, 1, 12])))
    columns = changed(
        loans(rows, chance.randrange(1_000)),
        approved=lambda i, label: (
            chance.choice(["", "?"]) if i in unlabelled else good if label == "yes" else bad
        ),
        sex=lambda _, sex: chance.choice([sex] * 9 + [sex.upper(), f" {sex} ", "?"]),
        amount=lambda _, amount: chance.choice([amount] * 9 + [f"{amount:,}.0", "n/a"]),
        key=[f"{number:06}" for number in chance.sample(range(10**5), rows)],
        note=[chance.choice(ODD_CELLS) for _ in range(rows)],
    )
    names = chance.sample(list(columns), len(columns))
    return {name: list(map(str, columns[name])) for name in names}, good, bad, unlabelled


def save(columns, chance):
    """The file, and the separator that its corrected table should have."""
    separator, line_end = chance.choice(",;\t"), chance.choice(["\n", "\r\n"])
    text = chance.choice(["", "\ufeff", f"Loans{line_end}{line_end}"])
    text += to_csv(columns, delimiter=separator, lineterminator=line_end) + chance.choice(["", line_end])
    content, separator = chance.choice(
        [
            *[(text.encode(), separator)] * 3,
            (json.dumps(records(columns)).encode(), ","),
            ("\n".join(map(json.dumps, records(columns))).encode(), ","),
            (parquet(columns), ","),
            (workbook(loans=[list(columns), *rows_of(columns)]), ","),
        ]
    )
    return chance.choice([content, content, gzip.compress(content), zipped(table=content)]), separator


def request_for(good):
    return {
        "label": {"column": "approved", "favorable": good},
        "group": {"column": "sex", "privileged": ["male"]},
        "id_column": "key",
        "trajectory": {"points": 2},
    }


@pytest.mark.parametrize("seed", range(24))
def test_every_index_points_at_its_row_and_only_flipped_labels_change(client, seed):
    chance = random.Random(seed)
    columns, good, bad, unlabelled = generate(chance)
    content, separator = save(columns, chance)
    if chance.random() < 0.5:
        dataset_id = client.upload(content)
    else:
        dataset_id = expect(client.post("/v1/datasets", content=content), 201)["id"]
    job = client.run(dataset_id, **request_for(good))

    items = client.ranking(job["id"])
    assert sorted(item["index"] for item in items) == sorted(set(range(len(columns["key"]))) - unlabelled)
    for item in items:
        row = {name: cells[item["index"]] for name, cells in columns.items()}
        assert item["id"] == row["key"]
        assert str(item["label"]).lower() == row["approved"]
        assert (item["group"] or "?").lower() == row["sex"].strip().lower()

    flipped = {item["index"] for item in items[: chance.randint(0, 40)]}
    expected = changed(
        columns, approved=lambda i, cell: {good: bad, bad: good}[cell] if i in flipped else cell
    )
    url, query = f"/v1/jobs/{job['id']}/dataset", {"flips": len(flipped)}
    text = client.get(url, params=query).content.decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    assert (header, list(map(tuple, rows))) == (list(expected), rows_of(expected))
    frame = pl.read_parquet(client.get(url, params=query | {"format": "parquet"}).content)
    assert frame.fill_null("").to_dict(as_series=False) == expected


@pytest.mark.parametrize("seed", range(40))
def test_a_spoiled_table_is_ranked_or_refused_but_is_never_a_server_error(client, seed):
    chance = random.Random(seed)
    columns, good, _, _ = generate(chance)
    cells, share = columns[chance.choice(list(columns))], chance.choice([0.01, 0.5, 1])
    cells[:] = [chance.choice(ODD_CELLS) if chance.random() < share else cell for cell in cells]
    content = bytearray(save(columns, chance)[0])
    for _ in range(chance.choice([0, 0, 3])):
        content[chance.randrange(len(content))] = chance.randrange(256)

    response = client.post("/v1/datasets", content=bytes(content))
    if response.status_code == 201:
        extra = chance.choice(
            [{}, {"categorical": ["amount"]}, {"text": ["note"]}, {"group": {"column": "note"}}]
        )
        response = client.submit(response.json()["id"], **request_for(good) | extra)
    if response.is_success:
        job = client.wait(response.json()["id"])
        assert job["status"] == "succeeded" or job["error"]["code"] != "internal_error"
    else:
        assert response.is_client_error
        assert problem(response, response.status_code)["detail"]
