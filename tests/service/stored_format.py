"""Writes the newest kept sample of the stored format: `python -m tests.service.stored_format`.

Once a version is released its sample must stay as it is, since it stands for the data that people have.
"""

import json
import shutil
import tempfile
from pathlib import Path

import polars as pl

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, expect
from tests.support.processes import Api, RedisServer

SAMPLES = [Path(__file__).with_name(f"stored_format_{version}") for version in ("0.1", "0.2")]
KEY = {"Idempotency-Key": "kept"}
REQUEST = {"trajectory": {"points": 3}, "holdout": 0}


def simulated_votes():
    """Three votes an item, of which the third is always yes."""
    table = example_table(150)
    answers = {"a": pl.col("approved"), "b": pl.col("approved"), "c": pl.lit("yes")}
    return pl.concat(
        table.with_columns(approved=said, annotator=pl.lit(name)) for name, said in answers.items()
    )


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
        batch = expect(client.post(f"{review_path}/batches", json={"size": 20, "reviewer": "simulated"}), 201)
        first, second, third, *_ = batch["items"]
        verdicts = [
            {"id": first["id"], "label": first["suggested_label"], "decided_at": "2025-01-31T09:30:00Z"},
            {"id": second["id"], "abstain": True, "reviewer": "simulated"},
            {"id": third["id"], "label": "yes", "reviewer": "simulated"},
            {"id": third["id"], "label": "no", "reviewer": "simulated 2", "adjudicate": True},
        ]
        voted_id = client.upload(
            simulated_votes(),
            item_column="applicant_id",
            label_column="approved",
            annotator_column="annotator",
        )
        voted = client.run(voted_id, **REQUEST)["id"]
        expect(client.post(f"{review_path}/verdicts", json={"verdicts": verdicts}), 200)
        paths = [
            review_path,
            *(f"{review_path}/{part}" for part in ("verdicts", "draws", f"batches/{batch['id']}")),
            f"/v1/datasets/{voted_id}",
            f"/v1/datasets/{dataset_id}",
            *(f"/v1/jobs/{job_id}" for job_id in (succeeded, failed, cancelled, voted)),
            f"/v1/jobs/{succeeded}/ranking",
        ]
        downloads = [f"/v1/jobs/{succeeded}/dataset?flips=5", f"{review_path}/dataset"]
        expected = {
            "ids": {"dataset": dataset_id, "succeeded": succeeded, "queued": queued, "voted": voted},
            "json": {path: expect(client.get(path), 200) for path in paths},
            "text": {path: client.get(path).text for path in downloads},
        }
        assert api.terminate() == 0
    shutil.copytree(api.data_dir, SAMPLES[-1], ignore=shutil.ignore_patterns("scratch", "reserve"))
    (SAMPLES[-1] / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_sample(temporary)
