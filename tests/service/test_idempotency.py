import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from labelflip.example import example_table
from tests.support.client import expect, problem
from tests.support.leftovers import stored_files


@pytest.fixture
def key():
    return {"Idempotency-Key": secrets.token_hex()}


def at_once(request):
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda _: request(), range(4)))


def test_a_repeated_upload_makes_one_dataset(api, client, key):
    def upload(rows=100):
        return client.post(
            "/v1/datasets", files={"file": example_table(rows).write_csv().encode()}, headers=key
        )

    before = set(stored_files(api))
    (dataset_id,) = {expect(response, 201)["id"] for response in [*at_once(upload), upload()]}
    assert {name for name in set(stored_files(api)) - before if name.startswith("ds_")} == {
        f"{dataset_id}.parquet"
    }
    assert problem(upload(101), 422)["code"] == "idempotency_key_reused"

    expect(client.delete(f"/v1/datasets/{dataset_id}"), 204)
    assert expect(upload(), 201)["id"] != dataset_id


@pytest.mark.parametrize("method", ["imp_if", "retrain"])
def test_a_repeated_request_makes_one_job(client, key, method):
    def submit(**change):
        return client.submit(dataset_id, key, method=method, **change)

    dataset_id = client.upload(example_table(400))
    (job_id,) = {expect(response, 201, 202)["id"] for response in at_once(submit)}
    assert client.wait(job_id) == expect(submit(seed=0), 201)
    assert client.get("/v1/jobs", params={"dataset_id": dataset_id}).json()["total"] == 1
    assert problem(submit(seed=1), 422)["code"] == "idempotency_key_reused"

    expect(client.delete(f"/v1/jobs/{job_id}"), 204)
    assert expect(submit(), 201, 202)["id"] != job_id


def test_a_refused_request_does_not_use_up_its_key(client, example_id, key):
    problem(client.submit(example_id, key, exclude=["nothing"]), 422)
    expect(client.submit(example_id, key), 201)
