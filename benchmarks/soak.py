"""Loads a service of its own on loopback, kills its workers at random, and checks that nothing is lost.

    python -m benchmarks.soak [--seconds 600] [--clients 32]

It needs Linux, redis-server and the development packages. The exit status is 1 if anything went wrong.
"""

import argparse
import hashlib
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

import httpx
import psutil

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, Client, expect
from tests.support.jobs import answer
from tests.support.processes import Api, Process, RedisServer, Worker, is_alive, wait_until

TABLE_ROWS = (500, 2000, 4000)
# Exact refits take long enough for a kill to land in the middle of one.
REQUESTS = {
    "imp_if": {},
    "entropy": {},
    "expu": {},
    "retrain": {"score_tolerance": 0},
}
UNFINISHED = ("queued", "running")
MEAN_SECONDS_BETWEEN_KILLS = 8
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


class Caller:
    """One client, with datasets of its own."""

    def __init__(self, client: Client, samples: list[Sample], seed: int) -> None:
        self.client, self.samples, self.random = client, samples, random.Random(seed)
        self.ledgers: list[Ledger] = []
        self.deleted: list[str] = []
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
            expect(self.client.delete(f"/v1/datasets/{replaced.id}", params={"force": True}), 204)
            self.ledgers.remove(replaced)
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
        paths = ["/v1/datasets", f"/v1/datasets/{ledger.id}", "/metrics"]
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
        if ledger.review:
            trail = expect(self.client.get(f"{ledger.review}/verdicts", params={"limit": 1000}), 200)
            assert {item["index"]: item["label"] for item in trail["items"]} == ledger.verdicts, ledger.review
            assert expect(self.client.get(ledger.review), 200)["reviewed"] == len(ledger.verdicts)
            self.counts["verdicts verified"] += len(ledger.verdicts)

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


def kill_workers(workers: list[Worker], stop: Event, seed: int) -> Counter[str]:
    chance, kills = random.Random(seed), Counter[str]()
    while not stop.wait(chance.uniform(0, 2 * MEAN_SECONDS_BETWEEN_KILLS)):
        worker, victim = chance.choice(workers), chance.choice(["whole worker", "parent", "child"])
        assert worker.popen.poll() is None, f"A worker ended by itself:\n{worker.log[-2000:]}"
        descendants = worker.descendants()
        if victim == "child":
            with suppress(psutil.NoSuchProcess):
                max(descendants, key=psutil.Process.create_time).kill()
        else:
            worker.kill(descendants=victim == "whole worker")
            worker.start()
            wait_until(lambda left=descendants: not any(map(is_alive, left)), "a killed worker's children")
        kills[f"kills of a {victim}"] += 1
    return kills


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
        redis = stack.enter_context(RedisServer(folder))
        # By chance one job can be killed more often than the default allows, and would rightly fail.
        settings = {"redis_url": redis.url, "max_attempts": 20, "env": {"OMP_NUM_THREADS": "1"}}
        api = stack.enter_context(Api(folder, **settings))
        workers = [stack.enter_context(Worker(folder, **settings)) for _ in range(2)]
        samples = [make_sample(api.client, rows) for rows in TABLE_ROWS]
        callers = [
            Caller(stack.enter_context(Client(api.url)), samples, seed * clients + number)
            for number in range(clients)
        ]
        threads, stop = stack.enter_context(ThreadPoolExecutor(clients + 1)), Event()
        stack.callback(stop.set)
        killer = threads.submit(kill_workers, workers, stop, seed)
        running = [killer, *(threads.submit(caller.run, stop) for caller in callers)]
        for future in running:
            future.add_done_callback(lambda _: stop.set())  # The first failure ends the run.
        watch_memory(api, workers, redis, seconds, stop)
        stop.set()
        for future in running:
            future.result()

        # What is verified must come from the store, not from the memory of the process that acknowledged it.
        api.kill()
        api.start()
        list(threads.map(Caller.verify_all, callers))
        counts = killer.result()
        for caller in callers:
            counts.update(caller.counts)
        for name, count in sorted(counts.items()):
            print(f"{count:>8}  {name}")
        print("Nothing that was acknowledged was lost or changed.")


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
