import io

import polars as pl
import pytest

from labelflip.example import example_table
from labelflip.wire import Job
from labelflip_service.http.routes.rankings import RankingPage
from tests.support.client import EXAMPLE_REQUEST, expect, problem
from tests.support.jobs import ENDLESS, ENDLESS_ROWS, wait_for_progress


@pytest.fixture(scope="module")
def job(client, example_id):
    return client.run(example_id)


@pytest.fixture(scope="module")
def large_id(client):
    return client.upload(example_table(ENDLESS_ROWS))


@pytest.mark.parametrize("method", ["random", "entropy", "imp_if", "massaging"])
def test_a_quick_method_answers_finished(client, example_id, method):
    response = client.submit(example_id, method=method)
    job = Job.model_validate(expect(response, 201))
    assert (job.status, job.progress.fraction, job.attempts, job.error) == ("succeeded", 1, 1, None)
    assert job.request.method == method
    assert job.result.ranking.total == 2000
    assert job.versions["polars"] == pl.__version__
    assert client.get(response.headers["location"]).json() == response.json()


@pytest.mark.parametrize("method", ["retrain", "expu", "fewest_flips"])
def test_a_slow_method_is_queued(client, example_id, method):
    job = client.run(example_id, method=method)
    assert job["started_at"] > job["created_at"]
    assert job["result"]["stop"]["reached"]


def test_prefer_wait_holds_a_post_until_the_job_ends(client, example_id):
    job = expect(client.submit(example_id, {"Prefer": "respond-async, wait=100"}, method="retrain"), 201)
    assert job["status"] == "succeeded"


def test_a_running_job_reports_progress_and_can_be_cancelled(client, large_id):
    response = client.submit(large_id, **ENDLESS)
    job = expect(response, 202)
    path = response.headers["location"]
    assert (path, response.headers["retry-after"], job["result"]) == (f"/v1/jobs/{job['id']}", "1", None)
    assert 0 < wait_for_progress(client, job["id"])["progress"]["fraction"] < 1
    assert client.get(path, headers={"Prefer": "wait=0.1"}).json()["status"] == "running"
    assert problem(client.get(f"{path}/ranking"), 409)["code"] == "job_not_finished"

    assert expect(client.post(f"{path}/cancel"), 200)["status"] == "cancelled"
    assert expect(client.post(f"{path}/cancel"), 200)["status"] == "cancelled"
    assert problem(client.get(f"{path}/dataset"), 409)["code"] == "job_has_no_result"


def test_a_finished_job_cannot_be_cancelled(client, job):
    assert problem(client.post(f"/v1/jobs/{job['id']}/cancel"), 409)["code"] == "job_finished"
    assert client.job(job["id"]) == job


def test_a_useless_model_fails_the_job_with_the_cause(client, example_id):
    job = expect(client.submit(example_id, model={"threshold": 0.999999}), 201)
    assert (job["status"], job["result"], job["attempts"]) == ("failed", None, 1)
    assert "threshold" in job["error"]["message"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"label": {"column": "aproved", "favorable": "yes"}}, ["aproved", "approved"]),
        ({"label": {"column": "approved", "favorable": "granted"}}, ["granted", "yes", "no"]),
        ({"label": {"column": "housing", "favorable": "own"}}, ["housing", "list"]),
        ({"group": {"column": "gender", "privileged": ["man"]}}, ["man", "female"]),
        ({"group": {"column": "age", "privileged": {"gt": 500}}}, ["privileged"]),
        ({"tolerence": 0.1}, ["body.tolerence", "no such field"]),
        ({"split": {}}, ["column", "test_dataset_id"]),
        ({"trajectory": {"flips": [2001]}}, ["2,000"]),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_queued(client, example_id, change, words):
    before = client.get("/v1/jobs").json()["total"]
    detail = problem(client.submit(example_id, **EXAMPLE_REQUEST | change, method="retrain"), 422)["detail"]
    assert all(word in detail for word in words), detail
    assert client.get("/v1/jobs").json()["total"] == before


@pytest.mark.parametrize(
    "body", [b"{", b'{"tolerance": NaN}', b'{"dataset_id": "\\ud800"}', b"[" * 100_000, b"\xff"]
)
def test_malformed_json_is_refused(client, body):
    response = client.post("/v1/jobs", content=body, headers={"Content-Type": "application/json"})
    assert problem(response, 400)["code"] == "invalid_json"


def test_json_sent_as_a_form_is_refused_with_the_remedy(client):
    response = client.post(
        "/v1/jobs", content=b"{}", headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert "Content-Type: application/json" in problem(response, 422)["detail"]


def test_other_datasets_can_steer_and_test(client, example_id):
    validation, test = client.upload(example_table(500, seed=1)), client.upload(example_table(400, seed=2))
    job = client.run(example_id, split={"validation_dataset_id": validation, "test_dataset_id": test})
    assert job["result"]["rows"] == {
        "train": 2000,
        "validation": 500,
        "test": 400,
        "left_out": 0,
        "no_group": 0,
    }

    expect(client.delete(f"/v1/datasets/{test}"), 204)
    problem(client.get(f"/v1/jobs/{job['id']}"), 404)


def test_jobs_are_listed_newest_first_and_can_be_deleted(client):
    dataset_id = client.upload(example_table(400))
    first, second, third = (client.run(dataset_id, seed=seed)["id"] for seed in range(3))

    def listed(**query):
        page = expect(client.get("/v1/jobs", params={"dataset_id": dataset_id, **query}), 200)
        return page["total"], [job["id"] for job in page["items"]]

    assert listed() == (3, [third, second, first])
    assert listed(offset=1, limit=1) == (3, [second])
    assert listed(status="failed") == (0, [])
    expect(client.delete(f"/v1/jobs/{second}"), 204)
    assert listed() == (2, [third, first])
    problem(client.get(f"/v1/jobs/{second}/ranking"), 404)


def test_ranking_pages_join_up_and_point_at_the_right_rows(client, job):
    path, table = f"/v1/jobs/{job['id']}/ranking", example_table()
    pages = [
        client.get(path, params={"offset": offset, "limit": 700}).json() for offset in (0, 700, 1400, 2100)
    ]
    assert [(RankingPage(**page).total, len(page["items"])) for page in pages] == [
        (2000, count) for count in (700, 700, 600, 0)
    ]
    rows = pl.DataFrame([item for page in pages for item in page["items"]])
    assert rows["rank"].to_list() == list(range(1, 2001))
    assert rows["index"].to_list()[:1000] == job["result"]["ranking"]["indices"]
    assert rows["id"].to_list() == table["applicant_id"][rows["index"]].to_list()
    assert rows["label"].to_list() == table["approved"][rows["index"]].to_list()
    assert (rows["label"] != rows["suggested_label"]).all()
    assert pl.read_csv(client.get(path, params={"format": "csv"}).content).equals(rows)


@pytest.mark.parametrize(("file_format", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
@pytest.mark.parametrize("flips", [None, 0, 7, 2000])
def test_the_corrected_table_differs_only_in_the_flipped_labels(client, job, file_format, read, flips):
    query = {"format": file_format} | ({} if flips is None else {"flips": flips})
    corrected = read(io.BytesIO(client.get(f"/v1/jobs/{job['id']}/dataset", params=query).content)).cast(
        pl.String
    )
    table = example_table().cast(pl.String)
    assert corrected.drop("approved").equals(table.drop("approved"))
    top = client.ranking(job["id"])[: job["result"]["stop"]["flips"] if flips is None else flips]
    changed = (corrected["approved"] != table["approved"]).arg_true().to_list()
    assert changed == sorted(row["index"] for row in top)


@pytest.mark.parametrize("query", [{"flips": 2001}, {"flips": -1}, {"flip": 3}, {"format": "pdf"}])
def test_a_bad_download_is_refused(client, job, query):
    assert (
        next(iter(query)) in problem(client.get(f"/v1/jobs/{job['id']}/dataset", params=query), 422)["detail"]
    )


def test_there_is_no_default_download_where_the_stop_was_not_reached(client, example_id):
    job = client.run(example_id, tolerance=0, method="entropy")
    assert not job["result"]["stop"]["reached"]
    assert "?flips=" in problem(client.get(f"/v1/jobs/{job['id']}/dataset"), 409)["detail"]


def test_formulas_stay_text_in_csv_for_spreadsheets_and_exact_elsewhere(client):
    table = example_table(400).with_columns(applicant_id="=" + pl.col("applicant_id"))
    upload = table.write_csv(separator=";", line_terminator="\r\n").encode()
    path = f"/v1/jobs/{client.run(client.upload(upload))['id']}"
    assert client.get(f"{path}/dataset?flips=0").content == upload
    assert client.get(f"{path}/dataset?flips=0&spreadsheet=true").text.count("'=A") == 400
    assert client.get(f"{path}/ranking?format=csv").text.count("'=A") == 400
    assert client.get(f"{path}/ranking?format=csv&spreadsheet=false").text.count(",=A") == 400


def test_a_job_on_long_texts_is_checked_without_reading_them_and_then_queued(client):
    notes = [f"{at} " + "the applicant rang about a loan " * 100 + "ab"[at % 2] for at in range(400)]
    dataset_id = client.upload(example_table(400).with_columns(note=pl.Series(notes)))
    assert (
        problem(client.submit(dataset_id, text=["note"], exclude=["absent"]), 422)["code"] == "unknown_column"
    )
    job = client.wait(expect(client.submit(dataset_id, text=["note"], holdout=0), 202)["id"])
    assert "note" in job["result"]["features"]
