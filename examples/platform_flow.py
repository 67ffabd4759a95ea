"""A labelling platform's whole flow: upload, rank, review, and download the corrected table.

    labelflip example loans.csv
    labelflip serve &
    python examples/platform_flow.py loans.csv

It needs only httpx. If the service has keys, put one in LABELFLIP_API_KEY.
"""

import argparse
import csv
import os
from pathlib import Path
from typing import Any

import httpx

PROBLEM = {
    "label": {"column": "approved", "favorable": "yes"},
    "group": {"column": "gender", "privileged": ["male"]},
    "id_column": "applicant_id",
}
BATCH_ROWS = 50
MOST_BATCHES = 10


def rank(api: httpx.Client, dataset_id: str) -> str:
    job = api.post("/v1/jobs", json={"dataset_id": dataset_id, **PROBLEM, "method": "expu"}).json()
    while job["status"] in ("queued", "running"):
        job = api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=30"}).json()
    if job["status"] != "succeeded":
        raise SystemExit(f"The job ended as {job['status']}: {job['error']}")

    before, stop = job["result"]["baseline"], job["result"]["stop"]
    print(f"{stop['flips']} simulated flips take the gap from {gap(before)} to {gap(stop)}. The first:")
    for row in api.get(f"/v1/jobs/{job['id']}/ranking", params={"limit": 3}).json()["items"]:
        print(f"  {row['id']}: {row['label']} -> {row['suggested_label']}")
    return str(job["id"])


def review(api: httpx.Client, dataset_id: str, applicants: dict[str, dict[str, str]]) -> str:
    state = api.post("/v1/reviews", json={"dataset_id": dataset_id, **PROBLEM}).json()
    path = f"/v1/reviews/{state['id']}"
    for _ in range(MOST_BATCHES):
        if state["stop"]["recommended"]:
            break
        batch = api.post(f"{path}/batches", json={"size": BATCH_ROWS}).json()
        verdicts = [
            {"id": row["id"], "label": simulated_reviewer(applicants[row["id"]]), "reviewer": "simulated"}
            for row in batch["items"]
        ]
        state = api.post(f"{path}/verdicts", json={"verdicts": verdicts}).json()
        print(f"{state['reviewed']} reviewed, {state['corrected']} corrected, gap {gap(state['current'])}")
    print(state["stop"]["message"])
    return str(state["id"])


def simulated_reviewer(applicant: dict[str, str]) -> str:
    """Stands in for a person. It approves an affordable loan to a punctual payer, or keeps the label."""
    affordable = int(applicant["loan_amount"]) < 0.4 * int(applicant["income"])
    return "yes" if affordable and int(applicant["late_payments"]) <= 1 else applicant["approved"]


def gap(point: dict[str, Any]) -> str:
    return f"{point['validation']['gap']:+.3f}"


def stop_on_error(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        raise SystemExit(f"{response.status_code}: {response.json()['detail']}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks and reviews the example table through the API.")
    parser.add_argument("table", type=Path, help="the file that `labelflip example` wrote")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    arguments = parser.parse_args()
    with arguments.table.open(newline="", encoding="utf-8") as file:
        applicants = {row["applicant_id"]: row for row in csv.DictReader(file)}

    key = os.environ.get("LABELFLIP_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    hooks = {"response": [stop_on_error]}
    with httpx.Client(base_url=arguments.url, headers=headers, timeout=60, event_hooks=hooks) as api:
        with arguments.table.open("rb") as upload:
            dataset_id = api.post("/v1/datasets", files={"file": upload}).json()["id"]
        job_id = rank(api, dataset_id)
        review_id = review(api, dataset_id, applicants)
        for name, path in (
            (f"{job_id}.html", f"/v1/jobs/{job_id}/report"),
            (f"{review_id}.html", f"/v1/reviews/{review_id}/report"),
            (f"{review_id}.csv", f"/v1/reviews/{review_id}/dataset"),
        ):
            Path(name).write_bytes(api.get(path).content)
            print(f"Wrote {name}")


if __name__ == "__main__":
    main()
