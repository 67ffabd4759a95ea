"""An HTTP client that knows the API's usual steps."""

from pathlib import Path

import httpx
import polars as pl

EXAMPLE_REQUEST = {
    "label": {"column": "approved", "favorable": "yes"},
    "group": {"column": "gender", "privileged": ["male"]},
    "id_column": "applicant_id",
}


def expect(response, *statuses):
    """The JSON of a response that must have one of these statuses."""
    assert response.status_code in statuses, f"{response.status_code}: {response.text[:2000]}"
    return response.json() if response.content else None


def problem(response, status):
    """The problem document of a response that must have this status."""
    document = expect(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert document["status"] == status
    return document


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=180, trust_env=False)

    def upload(self, table, **options):
        """Uploads a frame, a file or bytes, and returns the dataset's id."""
        if isinstance(table, pl.DataFrame):
            file = ("table.csv", table.write_csv().encode())
        else:
            file = (table.name, table.read_bytes()) if isinstance(table, Path) else ("table", table)
        return expect(self.post("/v1/datasets", files={"file": file}, params=options), 201)["id"]

    def submit(self, dataset_id, headers=None, **request):
        """Posts a job and returns the response. Without a label, the request is the example table's."""
        defaults = {} if "label" in request else EXAMPLE_REQUEST
        return self.post("/v1/jobs", json={"dataset_id": dataset_id, **defaults, **request}, headers=headers)

    def job(self, job_id):
        return expect(self.get(f"/v1/jobs/{job_id}"), 200)

    def wait(self, job_id):
        """The job, once it has ended."""
        job = expect(self.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=150"}), 200)
        assert job["status"] not in ("queued", "running"), job["progress"]
        return job

    def run(self, dataset_id, **request):
        """A job that must succeed."""
        job = self.wait(expect(self.submit(dataset_id, **request), 201, 202)["id"])
        assert job["status"] == "succeeded", job["error"]
        return job

    def ranking(self, job_id):
        return expect(self.get(f"/v1/jobs/{job_id}/ranking", params={"limit": 100_000}), 200)["items"]
