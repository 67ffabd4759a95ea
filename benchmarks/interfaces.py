"""Every route, command and library entry point, on a small table and a large one."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import labelflip
from benchmarks.common import duration, print_table, timed
from benchmarks.service import Service, running_service
from tests.support.client import EXAMPLE_REQUEST
from tests.support.processes import LABELFLIP

SIZES = (1_000, 500_000)
_FLAGS = "--label approved --favorable yes --group gender --privileged male --id-column applicant_id"


def interfaces() -> None:
    columns = []
    with running_service() as service:
        # The first pass loads what each path imports on first use.
        for rows in (SIZES[0], *SIZES):
            times: dict[str, float] = {}

            def measure(name: str, work: Callable, times: dict[str, float] = times) -> object:
                times[name], answer = timed(work)
                return answer

            frame = measure("`labelflip.example_table`", lambda rows=rows: labelflip.example_table(rows))
            frame.write_csv(path := service.folder / "table.csv")
            _routes(service, path, measure)
            _local(path, frame, measure)
            _python("labelflip", labelflip.rank, labelflip.Review, frame, measure)
            with labelflip.Client(str(service.client.base_url)) as client:
                _python("client", client.rank, client.review, frame, measure)
            columns.append(times)
    rows = ([name, *(duration(times[name]) for times in columns[1:])] for name in columns[0])
    print_table(["call", *(f"{size:,} rows" for size in SIZES)], rows)


def _routes(service: Service, path: Path, measure: Callable) -> None:
    ids: dict[str, str] = {}

    def call(route: str, **arguments: object) -> dict:
        method, url = route.split()
        response = measure(
            f"`{route}`", lambda: service.client.request(method, url.format(**ids), **arguments)
        )
        assert response.is_success, response.text
        return response.json() if method == "POST" else {}

    ids["dataset"] = call("POST /v1/datasets", files={"file": path.read_bytes()})["id"]
    request = {"dataset_id": ids["dataset"], **EXAMPLE_REQUEST}
    ids["job"] = call("POST /v1/jobs", json=request, headers={"Prefer": "wait=150"})["id"]
    ids["review"] = call("POST /v1/reviews", json=request)["id"]
    batch = call("POST /v1/reviews/{review}/batches", json={"size": 100})
    ids["batch"] = batch["id"]
    verdicts = [{"index": item["index"], "label": "yes"} for item in batch["items"][:50]]
    call("POST /v1/reviews/{review}/verdicts", json={"verdicts": verdicts})
    call("DELETE /v1/reviews/{review}/batches/{batch}")
    for url in (
        *("/healthz", "/readyz", "/metrics", "/docs", "/openapi.json", "/v1/limits"),
        *("/v1/datasets", "/v1/datasets/{dataset}", "/v1/jobs", "/v1/reviews"),
        *(f"/v1/jobs/{{job}}{end}" for end in ("", "/ranking", "/ranking?format=csv", "/dataset", "/report")),
        *(f"/v1/reviews/{{review}}{end}" for end in ("", "/verdicts", "/dataset", "/report")),
    ):
        call(f"GET {url}")
    ids["queued"] = service.client.submit(ids["dataset"], method="fewest_flips").json()["id"]
    call("POST /v1/jobs/{queued}/cancel")
    for url in ("/v1/reviews/{review}", "/v1/jobs/{job}", "/v1/datasets/{dataset}"):
        call(f"DELETE {url}")


def _local(path: Path, frame: object, measure: Callable) -> None:
    def command(*words: object) -> Callable:
        return lambda: subprocess.run(
            [LABELFLIP, *map(str, words)], check=True, capture_output=True, cwd=path.parent
        )

    measure("`labelflip rank --help`", command("rank", "--help"))
    measure("`labelflip rank`", command("rank", path, *_FLAGS.split()))
    for kind, table in (("a pandas frame", pd.read_csv(path)), ("a file", path)):
        measure(f"`labelflip.rank`, {kind}", lambda table=table: labelflip.rank(table, **EXAMPLE_REQUEST))


def _python(name: str, rank: Callable, start: Callable, frame: object, measure: Callable) -> None:
    outcome = measure(f"`{name}.rank`, a Polars frame", lambda: rank(frame, **EXAMPLE_REQUEST))
    measure(f"`{name}`: `outcome.corrected`", outcome.corrected)
    measure(f"`{name}`: `outcome.report`", outcome.report)
    review = measure(f"`{name}`: starting a review", lambda: start(frame, **EXAMPLE_REQUEST))
    batch = measure(f"`{name}`: `review.next_batch`", lambda: review.next_batch(100))
    verdicts = [{"index": index, "label": "yes"} for index in batch["index"][:50]]
    measure(f"`{name}`: `review.record`", lambda: review.record(verdicts))
    measure(f"`{name}`: `review.corrected`", review.corrected)
    with TemporaryDirectory() as folder:
        measure(f"`{name}`: `review.save`", lambda: review.save(Path(folder, "review")))
        measure("`labelflip.Review.load`", lambda: labelflip.Review.load(Path(folder, "review")))
