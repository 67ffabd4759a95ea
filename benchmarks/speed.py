"""Times the product through HTTP on a real service. docs/benchmarks.md describes the method.

LABELFLIP_TEST_DATA=FOLDER python -m benchmarks.speed [PART ...]
"""

import argparse
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from statistics import median
from time import sleep, time

import numpy as np
import polars as pl
from threadpoolctl import threadpool_info

from benchmarks import features, generated, interfaces, ratios
from benchmarks.common import PAPER_DATASETS, Request, dataset, duration, print_table, timed, without_group
from benchmarks.service import running_service
from labelflip import example_table
from labelflip.ranking.methods import METHODS
from tests.support.client import EXAMPLE_REQUEST, expect


def defaults() -> None:
    """Every method with the default request, which includes the rehearsal."""
    with running_service() as service:

        def row(name: str) -> list[str]:
            frame, request = dataset(name)
            runs = 9 if name == "german" else 3
            return [
                name,
                *(duration(service.median_job(frame, request | {"method": m}, runs)[0]) for m in METHODS),
            ]

        print_table(["dataset", *METHODS], map(row, PAPER_DATASETS))


def _alone(frame: pl.DataFrame, request: Request) -> tuple[float, float, list[float]]:
    """The seconds to upload and to rank, and the memory, on a service that has done nothing else."""
    with running_service() as service:
        frame.write_csv(path := service.folder / "table.csv")
        with service.watch_memory() as memory:
            upload, dataset_id = timed(lambda: service.client.upload(path))
            seconds, _ = service.job(dataset_id, request)
    return upload, seconds, memory


def large() -> None:
    """The default request, with its memory."""
    tables = {
        "ten columns of 500 levels": generated.sparse_columns,
        **{f"{rows:,} rows like acs": partial(generated.like_acs, rows) for rows in (170_000, 1_700_000)},
    }

    def row(name: str) -> list[str]:
        upload, seconds, memory = _alone(*tables[name]())
        return [name, duration(upload), duration(seconds), f"{memory[1]:.2f} GB"]

    print_table(["table", "upload", "job", "peak memory"], map(row, tables))


def latency() -> None:
    def rows() -> Iterator[list[str]]:
        for queue, workers in (("RQ", 1), ("local", 0)):
            with running_service(workers) as service:
                dataset_id, delays = service.upload(dataset("compas")[0]), []
                for _ in range(20):
                    sleep(0.1)
                    sent = time()
                    _, job = service.job(dataset_id, dataset("compas")[1] | {"method": "retrain"})
                    delays.append(datetime.fromisoformat(job["started_at"]).timestamp() - sent)
                yield [f"from sending a job to its start, {queue} queue", *_summary(delays)]
        with running_service(workers=2) as service, ThreadPoolExecutor() as pool:
            frame, request = dataset("acs")
            dataset_id = service.upload(frame)
            heavy = without_group(request) | {"method": "retrain"}
            ids = [expect(service.client.submit(dataset_id, **heavy), 202)["id"] for _ in range(2)]
            polls = []
            for number in range(1_000):
                sleep(0.01)
                seconds, job = timed(lambda number=number: service.client.job(ids[number % 2]))
                polls.append(seconds)
            assert job["status"] == "running"
            yield ["a status poll while two Retrain jobs run on acs", *_summary(polls)]
            list(pool.map(lambda job_id: service.client.post(f"/v1/jobs/{job_id}/cancel"), ids))
            _, job = service.job(service.upload(example_table(1_000_000)), {"holdout": 0})
            url = f"/v1/jobs/{job['id']}/ranking"
            offsets = np.random.default_rng(0).integers(999_000, size=200).tolist()
            pages = [
                timed(lambda at=at: expect(service.client.get(url, params={"offset": at}), 200))[0]
                for at in offsets
            ]
            yield ["a page of 1,000 from a million ranked rows", *_summary(pages)]

    print_table(["call", "median", "p99"], rows())


def waits() -> None:
    """Calls that somebody waits for, on tables that make them slow."""

    def review_round(frame: pl.DataFrame, request: Request) -> list[float]:
        body = {"dataset_id": service.upload(frame), **request}
        url = f"/v1/reviews/{expect(client.post('/v1/reviews', json=body), 201)['id']}"
        batch, seconds = expect(client.post(f"{url}/batches", json={"size": 100}), 201), []
        for _ in range(5):
            verdicts = [
                {"index": row["index"], "label": row["label" if row["index"] % 5 else "suggested_label"]}
                for row in batch["items"]
            ]
            start = time()
            expect(client.post(f"{url}/verdicts", json={"verdicts": verdicts}), 200)
            batch = expect(client.post(f"{url}/batches", json={"size": 100}), 201)
            seconds.append(time() - start)
        return seconds

    def queuing(texts: int) -> list[float]:
        words = np.random.default_rng(0).zipf(1.2, (texts, 900)) % 30_000
        frame = example_table(texts).with_columns(
            note=pl.Series([" ".join(f"w{at}" for at in row) for row in words])
        )
        submit = partial(client.submit, service.upload(frame), text=["note"])
        return [timed(lambda: expect(submit(), 202))[0]]

    with running_service() as service:
        client = service.client
        cases = {
            "verdicts and the next batch, 50,000 x 5,900 sparse": lambda: review_round(
                *generated.sparse_columns(levels=590)
            ),
            "the same, a million rows": lambda: review_round(example_table(1_000_000), EXAMPLE_REQUEST),
            "the 202 for 10,000 texts of 4.5 kB": lambda: queuing(10_000),
        }
        print_table(["call", "median"], ([name, duration(median(case()))] for name, case in cases.items()))


def _summary(seconds: list[float]) -> list[str]:
    return [duration(median(seconds)), duration(float(np.percentile(seconds, 99)))]


def workers() -> None:
    def twenty_jobs(count: int) -> float:
        frame, request = dataset("adult")
        with running_service(count, {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}) as service:
            client, dataset_id = service.client, service.upload(frame)

            def run() -> None:
                jobs = [
                    client.submit(dataset_id, **request, method="retrain", seed=seed) for seed in range(20)
                ]
                assert all(client.wait(expect(job, 202)["id"])["status"] == "succeeded" for job in jobs)

            return timed(run)[0]

    one, two = twenty_jobs(1), twenty_jobs(2)
    row = ["twenty Retrain jobs on adult", duration(one), duration(two), f"{one / two:.2f}x"]
    print_table(["work", "one worker", "two workers", "gain"], [row])


PARTS = (
    ratios.imp_if,
    ratios.retrain,
    defaults,
    large,
    waits,
    latency,
    workers,
    interfaces.interfaces,
    features.features,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all"
    )
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - parts.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, BLAS kernel {kernels}")
    for name in chosen:
        print(f"\n## {name}")
        parts[name]()


if __name__ == "__main__":
    main()
