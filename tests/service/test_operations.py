import json
import re
import subprocess
import sys

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from labelflip.example import example_table
from labelflip_service.http.app import create_app
from tests.support.client import expect, problem
from tests.support.leftovers import stored_files
from tests.support.processes import LABELFLIP, Api, environment, wait_until


def metric(client, name, **labels):
    samples = [
        sample
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    ]
    return sum(
        sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_metrics_count_requests_and_jobs(client, example_id):
    def counts():
        return [
            metric(client, "labelflip_request_seconds_count", route="/v1/jobs", method="POST", status="201"),
            metric(client, "labelflip_jobs_total", method="entropy", status="succeeded"),
            metric(client, "labelflip_job_seconds_bucket", method="entropy", le="+Inf"),
            metric(client, "labelflip_jobs_total", method="entropy", status="failed"),
            metric(client, "labelflip_job_failures_total", method="entropy"),
        ]

    before = counts()
    job = client.run(example_id, method="entropy")
    client.submit(example_id, method="entropy", model={"threshold": 0.999999})
    client.delete(f"/v1/jobs/{job['id']}")
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 1, 1, 1]


def test_the_log_ties_a_request_to_its_job_and_holds_no_cells(api, client):
    cell = "Wq47-a-cell"
    dataset_id = client.upload(example_table(400).with_columns(pl.col("approved").replace("no", cell)))
    assert (
        cell
        in client.submit(
            dataset_id, label={"column": "approved", "favorable": "x"}, group={"column": "gender"}
        ).text
    )
    client.get(f"/v1/jobs/{cell}?x={cell}")
    response = client.submit(dataset_id, {"X-Request-ID": "trace-7"})
    assert response.headers["x-request-id"] == "trace-7"

    def lines():
        return {line["event"]: line for line in api.events() if line.get("request_id") == "trace-7"}

    wait_until(lambda: "request" in lines())
    assert lines()["job ended"]["job_id"] == response.json()["id"]
    assert (lines()["request"]["route"], lines()["request"]["status"]) == ("/v1/jobs", 201)
    assert cell not in api.log


def test_unknown_paths_and_methods_get_problem_documents(client):
    response = client.get("/v2/jobs")
    assert problem(response, 404)["request_id"] == response.headers["x-request-id"]
    response = client.put("/v1/jobs")
    problem(response, 405)
    assert {"GET", "POST"} <= set(response.headers["allow"].split(", "))


def test_the_docs_page_needs_nothing_from_outside(client):
    addresses = re.findall(r'(?:src|href)="(.*?)"', client.get("/docs").text)
    assert len(addresses) == 3
    assert all(
        address.startswith("/docs/") and client.get(address).status_code == 200 for address in addresses
    )


def test_the_schema_has_stable_ids_and_typed_answers():
    schema = create_app().openapi()
    operations = {
        operation["operationId"]: operation
        for path in schema["paths"].values()
        for operation in path.values()
    }
    assert len(operations) == sum(map(len, schema["paths"].values()))
    assert {
        "create_dataset",
        "create_job",
        "get_job",
        "get_ranking",
        "get_corrected_dataset",
    } <= operations.keys()
    for name, operation in operations.items():
        for status, response in operation["responses"].items():
            content = response.get("content", {})
            assert status == "204" or (content and all(media["schema"] for media in content.values())), (
                name,
                status,
            )
            assert int(status) < 400 or list(content) == ["application/problem+json"], (name, status)
    assert (
        set(re.findall(r"#/components/schemas/([\w-]+)", json.dumps(schema)))
        == schema["components"]["schemas"].keys()
    )


def test_a_table_is_sent_as_a_type_that_the_schema_lists_with_bytes_first(client, example_id):
    path = "/v1/jobs/{job_id}/dataset"
    listed = expect(client.get("/openapi.json"), 200)["paths"][path]["get"]["responses"]["200"]["content"]
    url = path.format(job_id=client.run(example_id)["id"])
    answers = [client.get(url, params={"flips": 1, "format": kind}) for kind in ("parquet", "csv")]
    sent = [answer.headers["content-type"].partition(";")[0] for answer in answers]
    assert sent == list(listed) == ["application/octet-stream", "text/csv"]


def test_retention_deletes_old_data_and_readiness_sees_a_lost_folder(tmp_path, running):
    api = running(Api(tmp_path, retention_days=1 / 86_400))
    dataset_id = api.client.upload(example_table(100))
    wait_until(lambda: not stored_files(api))
    problem(api.client.get(f"/v1/datasets/{dataset_id}"), 404)

    expect(api.client.get("/readyz"), 200)
    (api.data_dir / "files").rmdir()
    assert problem(api.client.get("/readyz"), 503)["detail"] == "The file store does not answer."


@pytest.mark.parametrize(
    ("command", "settings", "words"),
    [
        ("worker", {}, "LABELFLIP_REDIS_URL"),
        ("serve", {"max_rows": "many"}, "LABELFLIP_MAX_ROWS"),
        ("serve", {"redis_url": "redis:6379"}, "REDIS_URL: give an address such as redis://"),
        ("worker", {"redis_url": "redis://host:port"}, "REDIS_URL"),
        ("serve", {"redis_url": "redis://127.0.0.1:1?foo=1"}, "REDIS_URL"),
        ("serve", {"database_url": "sqlite://"}, "DATABASE_URL"),
        ("serve", {"max_job_seconds": "1e12"}, "MAX_JOB_SECONDS"),
        ("serve", {"lease_seconds": "nan"}, "LEASE_SECONDS"),
        ("serve", {"storage_url": "nosuch://bucket"}, "STORAGE_URL"),
        ("serve", {"database_url": "sqlite:///missing/labelflip.db"}, "cannot be opened"),
    ],
)
def test_bad_settings_give_one_line(tmp_path, command, settings, words):
    done = subprocess.run(
        [LABELFLIP, command], cwd=tmp_path, env=environment(**settings), capture_output=True, text=True
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert words in done.stderr


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", LABELFLIP, "--help"], capture_output=True, text=True
    )
    assert "serve" in done.stdout
    assert not re.search(r"\b(numpy|polars|fastapi|sqlalchemy)\b", done.stderr)
