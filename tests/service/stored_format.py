"""Writes the kept sample of the stored format: `python -m tests.service.stored_format`.

Once a version is released its sample must stay as it is, since it stands for the data that people have.
"""

import json
import shutil
import tempfile
from pathlib import Path

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, expect
from tests.support.processes import Api, RedisServer

SAMPLE = Path(__file__).with_name("stored_format_0.1")
KEY = {"Idempotency-Key": "kept"}
REQUEST = {"trajectory": {"points": 3}, "holdout": 0}


def write_sample(folder):
    # With no worker, a queued job stays queued.
    with RedisServer(folder) as redis, Api(folder, redis_url=redis.url) as api:
        client = api.client
        dataset_id = client.upload(example_table(150))
        succeeded = client.run(dataset_id, headers=KEY, **REQUEST)["id"]
        failed = expect(client.submit(dataset_id, model={"threshold": 0.999999}), 201)["id"]
        queued, cancelled = (expect(client.submit(dataset_id, method="retrain"), 202)["id"] for _ in range(2))
        expect(client.post(f"/v1/jobs/{cancelled}/cancel"), 200)
        review = expect(client.post("/v1/reviews", json=EXAMPLE_REQUEST | {"dataset_id": dataset_id}), 201)
        review_path = f"/v1/reviews/{review['id']}"
        first, second, _ = expect(client.post(f"{review_path}/batches", json={"size": 3}), 201)["items"]
        verdicts = [
            {"id": first["id"], "label": first["suggested_label"], "decided_at": "2025-01-31T09:30:00Z"},
            {"id": second["id"], "abstain": True, "reviewer": "simulated"},
        ]
        expect(client.post(f"{review_path}/verdicts", json={"verdicts": verdicts}), 200)
        paths = [
            review_path,
            f"{review_path}/verdicts",
            f"/v1/datasets/{dataset_id}",
            *(f"/v1/jobs/{job_id}" for job_id in (succeeded, failed, cancelled)),
            f"/v1/jobs/{succeeded}/ranking",
        ]
        downloads = [f"/v1/jobs/{succeeded}/dataset?flips=5", f"{review_path}/dataset"]
        expected = {
            "ids": {"dataset": dataset_id, "succeeded": succeeded, "queued": queued},
            "json": {path: expect(client.get(path), 200) for path in paths},
            "text": {path: client.get(path).text for path in downloads},
        }
        assert api.terminate() == 0
    shutil.rmtree(SAMPLE, ignore_errors=True)
    shutil.copytree(api.data_dir, SAMPLE, ignore=shutil.ignore_patterns("scratch", "reserve"))
    (SAMPLE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_sample(temporary)
