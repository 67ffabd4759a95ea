import gzip
import hashlib

import polars as pl
import pytest

from labelflip.example import example_table
from tests.support.client import expect, problem
from tests.support.leftovers import begin_upload, files_holding, scratch_files, stored_files
from tests.support.processes import Api, wait_until

CSV = b"name,score\nAna,1\nBo,2\nCy,\n"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"max_bytes": 200_000, "max_rows": 1000, "max_request_bytes": 2000, "max_stall_seconds": 1}
    with Api(tmp_path_factory.mktemp("strict"), **limits) as api:
        yield api


def test_an_upload_is_described(client):
    response = client.post("/v1/datasets", files={"file": ("scores.csv", CSV)})
    dataset = expect(response, 201)
    assert (dataset["name"], dataset["rows"], dataset["bytes"]) == ("scores.csv", 3, len(CSV))
    assert dataset["sha256"] == hashlib.sha256(CSV).hexdigest()
    assert dataset["columns"][1] == {
        "name": "score",
        "type": "number",
        "missing": 1,
        "distinct": 2,
        "examples": [1, 2],
    }
    assert client.get(response.headers["location"]).json() == dataset
    assert client.get("/v1/datasets?limit=1").json()["items"] == [dataset]


@pytest.mark.parametrize(
    "content_type", ["text/csv", "application/x-www-form-urlencoded", "application/json", ""]
)
def test_a_raw_body_reads_like_multipart(client, content_type):
    multipart = client.post("/v1/datasets", files={"file": CSV}).json()
    response = client.post(
        "/v1/datasets?name=a%00b", content=iter([CSV[:9], CSV[9:]]), headers={"Content-Type": content_type}
    )
    raw = expect(response, 201)
    assert (raw["columns"], raw["sha256"], raw["name"]) == (multipart["columns"], multipart["sha256"], "ab")


@pytest.mark.parametrize("where", ["params", "data"])
def test_read_options_come_in_the_query_or_the_form(client, where):
    file = {"file": "town,n\nMálaga,1\nLyon,2\n".encode("cp1252")}
    dataset = expect(client.post("/v1/datasets", files=file, **{where: {"encoding": "cp1252"}}), 201)
    assert "Málaga" in dataset["columns"][0]["examples"]
    assert (
        "encodng"
        in problem(client.post("/v1/datasets", files=file, **{where: {"encodng": "x"}}), 422)["detail"]
    )


def test_limits_are_served(client, strict):
    defaults = client.get("/v1/limits").json()
    assert defaults["max_bytes"] >= 10**9
    assert defaults["max_rows"] >= 5_000_000
    assert all(name.startswith("max_") for name in defaults)
    assert strict.client.get("/v1/limits").json()["max_rows"] == 1000


@pytest.mark.parametrize(
    ("upload", "status"),
    [
        ({"content": b""}, 422),
        ({"content": b"PAR1 and then nothing"}, 422),
        ({"files": {"table": CSV}}, 422),
        ({"files": [("file", CSV), ("file", CSV)]}, 400),
        ({"content": b"no parts", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400),
        ({"content": b"a,b\n" + b"1,2\n" * 1001}, 413),
        ({"content": CSV * 10_000}, 413),
        ({"content": [CSV * 1000] * 10}, 413),
        ({"files": {"file": CSV * 10_000}}, 413),
        ({"content": gzip.compress(CSV * 100_000)}, 413),
    ],
)
def test_a_refused_upload_leaves_nothing_behind(strict, upload, status):
    problem(strict.client.post("/v1/datasets", **upload), status)
    assert strict.client.get("/v1/datasets").json()["total"] == 0
    assert stored_files(strict) == scratch_files(strict) == []


def test_an_oversized_upload_is_refused_before_it_is_sent(strict):
    with begin_upload(strict, 10**12, b"") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_oversized_request_is_refused(strict):
    assert "2,000 bytes" in problem(strict.client.submit("x" * 3000), 413)["detail"]


def test_a_stalled_upload_is_given_up(strict):
    with begin_upload(strict, 1000, CSV) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
    assert scratch_files(strict) == []


def test_a_broken_off_upload_leaves_nothing_behind(api):
    before = api.client.get("/v1/datasets").json()["total"]
    with begin_upload(api, 1000, CSV):
        wait_until(lambda: scratch_files(api))
    wait_until(lambda: not scratch_files(api))
    assert api.client.get("/v1/datasets").json()["total"] == before


def test_deleting_a_dataset_removes_its_cells_from_every_file(api, client):
    marker = "Zq81-only-here"
    before = stored_files(api)
    table = example_table(400).with_columns(pl.col("gender").replace("female", marker))
    dataset_id = client.upload(table)
    job = client.run(dataset_id)
    assert marker in str(job["result"]["groups"])
    assert files_holding(api, marker)

    deleted = client.delete(f"/v1/datasets/{dataset_id}")
    expect(deleted, 204)
    assert "content-type" not in deleted.headers
    assert files_holding(api, marker) == []
    assert stored_files(api) == before
    for response in (
        client.get(f"/v1/datasets/{dataset_id}"),
        client.get(f"/v1/jobs/{job['id']}"),
        client.submit(dataset_id),
    ):
        problem(response, 404)
