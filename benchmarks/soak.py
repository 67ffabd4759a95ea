"""Loads a service of its own, does it every harm in `hazards`, and checks that nothing is lost.

    python -m benchmarks.soak [--seconds 600] [--clients 32]

All but two of the clients belong to the tenant who also hoards. The other two are timed.
It needs Linux, and what `scripts/test` installs. The exit status is 1 if anything went wrong.
"""

import argparse
import hashlib
import random
import secrets
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks import hazards
from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, Client, expect
from tests.support.jobs import answer
from tests.support.processes import Api, Process, RedisServer, Worker

TABLE_ROWS = (500, 2000, 4000)
# Exact refits take long enough for a kill to land in the middle of one.
REQUESTS = {
    "imp_if": {},
    "entropy": {},
    "expu": {},
    "retrain": {"score_tolerance": 0},
}
QUEUED = ("expu", "retrain")
UNFINISHED = ("queued", "running")
MEMORY_SAMPLES = 20


@dataclass(frozen=True)
class Sample:
    """A table, and what an undisturbed service answered for each method."""

    content: bytes
    answers: dict[str, Any]


@dataclass
class Ledger:
    """What the service has acknowledged about one dataset."""

    id: str
    sample: Sample
    jobs: dict[str, str] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)
    review: str | None = None
    verdicts: dict[int, str] = field(default_factory=dict)


class PatientClient(Client):
    """It tries again after a 503, as the docs advise, and notes how long each answer took."""

    def __init__(self, url: str, key: str) -> None:
        super().__init__(url, key)
        self.seconds: list[float] = []

    def request(self, method: str, url: str, *, headers: dict | None = None, **more: Any) -> httpx.Response:
        headers = {"Idempotency-Key": secrets.token_hex(8), **(headers or {})}
        while True:
            response = super().request(method, url, headers=headers, **more)
            self.seconds.append(response.elapsed.total_seconds())
            if response.status_code != 503:
                return response
            time.sleep(int(response.headers["retry-after"]))


class Caller:
    """One client, with datasets of its own."""

    def __init__(self, client: PatientClient, samples: list[Sample], seed: int) -> None:
        self.client, self.samples, self.random = client, samples, random.Random(seed)
        self.ledgers: list[Ledger] = []
        self.deleted: list[str] = []
        self.waits: dict[str, float] = {}  # from a queued job's arrival to its start
        self.counts: Counter[str] = Counter()
        client.event_hooks["response"] = [self.count]

    def count(self, response: httpx.Response) -> None:
        self.counts[f"HTTP {response.status_code}"] += 1

    def run(self, stop: Event) -> None:
        weights = {self.upload: 2, self.submit: 4, self.cancel: 1, self.read: 12, self.review: 4}
        self.upload(None)
        while not stop.wait(self.random.uniform(0, 0.2)):
            (action,) = self.random.choices(list(weights), list(weights.values()))
            action(self.random.choice(self.ledgers))

    def upload(self, replaced: Ledger | None) -> None:
        if replaced and len(self.ledgers) > 1 and not self.unfinished(replaced):
            self.verify(replaced)
            self.ledgers.remove(replaced)
            expect(self.client.delete(f"/v1/datasets/{replaced.id}", params={"force": True}), 204)
            self.deleted += [f"/v1/datasets/{replaced.id}", *(f"/v1/jobs/{job}" for job in replaced.jobs)]
        sample = self.random.choice(self.samples)
        self.ledgers.append(Ledger(self.client.upload(sample.content), sample))

    def unfinished(self, ledger: Ledger) -> list[str]:
        jobs = expect(self.client.get("/v1/jobs", params={"dataset_id": ledger.id, "limit": 1000}), 200)
        return [job["id"] for job in jobs["items"] if job["status"] in UNFINISHED]

    def submit(self, ledger: Ledger) -> None:
        # One queued job a caller keeps the workers busy, and the queue from growing without end.
        is_waiting = any(self.unfinished(own) for own in self.ledgers)
        method = self.random.choice(["imp_if", "entropy"] if is_waiting else list(REQUESTS))
        job = expect(self.client.submit(ledger.id, method=method, **REQUESTS[method]), 201, 202)
        ledger.jobs[job["id"]] = method

    def cancel(self, ledger: Ledger) -> None:
        for job_id in self.unfinished(ledger):
            response = self.client.post(f"/v1/jobs/{job_id}/cancel")
            expect(response, 200, 409)
            if response.is_success:
                ledger.cancelled.add(job_id)

    def read(self, ledger: Ledger) -> None:
        paths = ["/v1/datasets", f"/v1/datasets/{ledger.id}"]
        if ledger.jobs:
            job = self.client.job(self.random.choice(list(ledger.jobs)))
            if job["status"] == "succeeded":
                paths += [f"/v1/jobs/{job['id']}/{part}" for part in ("ranking", "dataset?flips=9", "report")]
        self.client.get(self.random.choice(paths)).raise_for_status()

    def review(self, ledger: Ledger) -> None:
        if ledger.review is None:
            created = self.client.post("/v1/reviews", json={"dataset_id": ledger.id, **EXAMPLE_REQUEST})
            ledger.review = f"/v1/reviews/{expect(created, 201)['id']}"
        batch = expect(self.client.post(f"{ledger.review}/batches", json={"size": 5}), 201)
        labels = {item["index"]: self.random.choice(["yes", "no"]) for item in batch["items"]}
        if labels:
            verdicts = [{"index": index, "label": label} for index, label in labels.items()]
            expect(self.client.post(f"{ledger.review}/verdicts", json={"verdicts": verdicts}), 200)
            ledger.verdicts |= labels

    def verify(self, ledger: Ledger) -> None:
        dataset = expect(self.client.get(f"/v1/datasets/{ledger.id}"), 200)
        assert dataset["sha256"] == hashlib.sha256(ledger.sample.content).hexdigest(), ledger.id
        self.counts["datasets verified"] += 1
        for job_id, method in ledger.jobs.items():
            job = self.client.wait(job_id)
            assert job["status"] == ("cancelled" if job_id in ledger.cancelled else "succeeded"), job
            if job["status"] == "succeeded":
                assert answer(self.client, job) == ledger.sample.answers[method], f"{job_id} differs."
                self.counts["jobs verified that ran more than once"] += job["attempts"] > 1
            self.counts["jobs verified"] += 1
            if job["attempts"] == 1 and method in QUEUED:
                created, started = (
                    datetime.fromisoformat(job[name]) for name in ("created_at", "started_at")
                )
                self.waits[job_id] = (started - created).total_seconds()
        if ledger.review:
            trail = expect(self.client.get(f"{ledger.review}/verdicts", params={"limit": 1000}), 200)
            assert {item["index"]: item["label"] for item in trail["items"]} == ledger.verdicts, ledger.review
            assert expect(self.client.get(ledger.review), 200)["reviewed"] == len(ledger.verdicts)
            self.counts["verdicts verified"] += len(ledger.verdicts)

    def acknowledged(self) -> set[tuple]:
        found: set[tuple] = set()
        for ledger in list(self.ledgers):
            found |= {(ledger.id,), *zip(list(ledger.jobs))}
            found |= {(ledger.review.rpartition("/")[2], index) for index in list(ledger.verdicts)}
        return found

    def verify_all(self) -> None:
        for ledger in self.ledgers:
            self.verify(ledger)
        for path in self.deleted:
            expect(self.client.get(path), 404)


def make_sample(client: Client, rows: int) -> Sample:
    content = example_table(rows).write_csv().encode()
    dataset_id = client.upload(content)
    jobs = {method: client.run(dataset_id, method=method, **more) for method, more in REQUESTS.items()}
    return Sample(content, {method: answer(client, job) for method, job in jobs.items()})


def mebibytes(processes: list[psutil.Process]) -> float:
    """Proportional set size, which counts a shared page once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def family(parent: Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(parent.pid), *parent.descendants()]
    return []


def watch_memory(api: Api, workers: list[Worker], redis: RedisServer, seconds: float, stop: Event) -> None:
    start, rows = time.monotonic(), []

    def show(name: str, values: list[float]) -> None:
        print(f"{name:>22}", *(f"{value:12.0f}" for value in values), flush=True)

    print(
        f"{'MiB (PSS) at second':>22}",
        *(f"{name:>12}" for name in ("API", "its children", "workers", "Redis")),
    )
    for step in range(1, MEMORY_SAMPLES + 1):
        if stop.wait(start + seconds * step / MEMORY_SAMPLES - time.monotonic()):
            return
        of_api, of_workers = family(api), [process for worker in workers for process in family(worker)]
        rows.append([mebibytes(group) for group in (of_api[:1], of_api[1:], of_workers, family(redis))])
        show(f"{time.monotonic() - start:.0f}", rows[-1])
    quarter = MEMORY_SAMPLES // 4
    for name, part in (("second", rows[quarter : 2 * quarter]), ("last", rows[-quarter:])):
        show(f"median, {name} quarter", [statistics.median(column) for column in zip(*part, strict=True)])


def soak(folder: Path, seconds: float, clients: int, seed: int) -> None:
    with ExitStack() as stack:
        redis, s3 = stack.enter_context(RedisServer(folder)), stack.enter_context(hazards.S3Server(folder))
        s3.make_bucket("soak")
        # By chance one job can be killed more often than the default allows, and would rightly fail.
        shared = {"api_keys": "greedy:g,other:o", "max_attempts": 20}
        settings = shared | {"redis_url": redis.url, "storage_url": "s3://soak/files"}
        settings["env"] = s3.variables | {"OMP_NUM_THREADS": "1"}
        api = stack.enter_context(Api(folder, **settings))
        workers = [stack.enter_context(Worker(folder, **settings)) for _ in range(2)]
        hoarder, *connections = (
            stack.enter_context(PatientClient(api.url, key)) for key in "g" * (clients - 1) + "oo"
        )
        samples = [make_sample(hoarder, rows) for rows in TABLE_ROWS]
        callers = [Caller(each, samples, seed * clients + at) for at, each in enumerate(connections)]
        threads, stop = stack.enter_context(ThreadPoolExecutor(clients + 4)), Event()
        stack.callback(stop.set)

        def acknowledged() -> set[tuple]:
            return set().union(*map(Caller.acknowledged, callers))

        harms = [
            threads.submit(hazards.kill_workers, workers, stop, seed),
            threads.submit(hazards.take_stores_away, api, {"S3": s3, "Redis": redis}, stop),
            threads.submit(hazards.hoard, api, hoarder, "g", stop),
            threads.submit(hazards.keep_backing_up, api, acknowledged, stop),
        ]
        running = [*harms, *(threads.submit(caller.run, stop) for caller in callers)]
        for future in running:
            future.add_done_callback(lambda _: stop.set())  # The first failure ends the run.
        watch_memory(api, workers, redis, seconds, stop)
        stop.set()
        answers = [took for caller in callers[-2:] for took in caller.client.seconds]
        for future in running:
            future.result()
        counts = sum((each.result() for each in harms), Counter[str]())

        # What is verified must come from the store, not from the memory of the process that acknowledged it.
        api.kill()
        api.start()
        list(threads.map(Caller.verify_all, callers))
        counts += sum((caller.counts for caller in callers), Counter[str]())
        hazards.back_up(api, folder / "restored").check_returncode()
        restored = stack.enter_context(Api(folder, data_dir=folder / "restored", **shared))
        for caller in callers:
            caller.client.base_url = restored.url
        list(threads.map(Caller.verify_all, callers))

        for name, count in sorted(counts.items()):
            print(f"{count:>8}  {name}")
        print("Nothing that was acknowledged was lost or changed, in the service or in its last backup.")
        waits = [wait for caller in callers[-2:] for wait in caller.waits.values()]
        for name, values in (("answers", answers), ("waits for a worker", waits)):
            median, p90, p99 = np.percentile(values, [50, 90, 99])
            print(
                f"Other tenant, {len(values):,} {name}: median {median:.3f} s, p90 {p90:.2f}, p99 {p99:.2f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="labelflip-soak-"))
    print(f"If the run fails, its logs and data stay in {folder}", file=sys.stderr)
    soak(folder, arguments.seconds, arguments.clients, arguments.seed)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
