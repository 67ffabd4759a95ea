"""A real service to time: the API, Redis and RQ workers, on loopback."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event, Thread

import polars as pl
import psutil

from benchmarks.common import Request, timed
from labelflip import example_table
from tests.support.client import Client, expect
from tests.support.processes import Api, Process, RedisServer, Worker


@dataclass(frozen=True)
class Service:
    client: Client
    folder: Path
    processes: list[Process]

    def upload(self, frame: pl.DataFrame) -> str:
        frame.write_parquet(self.folder / "upload.parquet")
        return self.client.upload(self.folder / "upload.parquet")

    def job(self, dataset_id: str, request: Request) -> tuple[float, dict]:
        """The seconds from request to result, and the job."""

        def run() -> dict:
            wait = {"Prefer": "wait=150"}
            job = expect(self.client.submit(dataset_id, wait, **request), 201, 202)
            while job["status"] in ("queued", "running"):
                job = expect(self.client.get(f"/v1/jobs/{job['id']}", headers=wait), 200)
            assert job["status"] == "succeeded", job["error"]
            return job

        return timed(run)

    def median_job(self, frame: pl.DataFrame, request: Request, runs: int = 3) -> tuple[float, dict]:
        """Each run has an upload of its own, so nothing is cached between them."""
        jobs = [self.job(self.upload(frame), request) for _ in range(runs)]
        return median(seconds for seconds, _ in jobs), jobs[0][1]

    @contextmanager
    def watch_memory(self) -> Iterator[list[float]]:
        """Gives [at rest, peak] in GB, for all the service's processes, with shared pages counted once."""

        def gigabytes() -> float:
            total = 0
            for parent in self.processes:
                for process in (psutil.Process(parent.pid), *parent.descendants()):
                    with suppress(psutil.NoSuchProcess):
                        total += process.memory_full_info().pss
            return total / 1e9

        def watch() -> None:
            pause = 0.05
            while not done.wait(pause):
                seconds, reading = timed(gigabytes)
                memory[1] = max(memory[1], reading)
                pause = max(0.05, 20 * seconds)  # A reading is costly, and must not slow what it watches.

        memory, done = [gigabytes()] * 2, Event()
        (watcher := Thread(target=watch)).start()
        try:
            yield memory
        finally:
            done.set()
            watcher.join()
            memory[1] = max(memory[1], gigabytes())


@contextmanager
def running_service(workers: int = 1, env: dict[str, str] | None = None) -> Iterator[Service]:
    """With no `workers`, queued jobs go to the API's local ones. It has run a job on each path already."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        redis_url = stack.enter_context(RedisServer(folder)).url if workers else None
        api = stack.enter_context(Api(folder, redis_url=redis_url))
        started = [stack.enter_context(Worker(folder, env=env, **api.settings)) for _ in range(workers)]
        service = Service(api.client, folder, [api, *started])
        for method in ("imp_if", "retrain"):
            service.job(service.upload(example_table(300)), {"method": method})
        yield service
