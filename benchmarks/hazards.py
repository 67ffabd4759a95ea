"""What the soak test does to the service: kills, outages, a tenant who hoards, and backups meanwhile."""

import json
import random
import shutil
import socket
import sqlite3
import subprocess
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event

import httpx
import psutil

from benchmarks import generated
from labelflip.example import example_table
from tests.deploy.commands import program
from tests.deploy.compose import AWS_ISOLATION, private_seaweed_ports
from tests.support.client import EXAMPLE_REQUEST, Client, expect
from tests.support.jobs import ENDLESS, ENDLESS_ROWS
from tests.support.leftovers import begin_upload
from tests.support.processes import (
    LABELFLIP,
    Api,
    Process,
    Worker,
    environment,
    free_port,
    is_alive,
    wait_until,
)

MEAN_SECONDS_BETWEEN_KILLS = 8
SECONDS_BETWEEN_OUTAGES, OUTAGE_SECONDS = 50, 10
SECONDS_BETWEEN_BACKUPS = 45
HOARDING_SECONDS = 20


class S3Server(Process):
    """SeaweedFS on loopback. `variables` point a process at it."""

    def __init__(self, folder: Path) -> None:
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        keys = {
            "AWS_ACCESS_KEY_ID": "soak",
            "AWS_SECRET_ACCESS_KEY": "soak",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.variables = AWS_ISOLATION | keys | {"AWS_ENDPOINT_URL": self.url}
        (data := folder / "s3").mkdir()
        options = "-ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=0 -s3"
        options += (
            f" -s3.port={port} -master.volumePreallocate=false -s3.ip.bind=127.0.0.1 -s3.port.iceberg=0"
        )
        command = [program("weed"), "server", f"-dir={data}", *options.split(), *private_seaweed_ports()]
        super().__init__(command, data / "log", environment() | self.variables)

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
        return False

    def make_bucket(self, name: str) -> None:
        import s3fs

        s3fs.S3FileSystem(key="soak", secret="soak", endpoint_url=self.url).mkdir(name)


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


def take_stores_away(api: Api, servers: dict[str, Process], stop: Event) -> Counter[str]:
    """Each server is killed in turn. SQLite cannot go down, so it gets an outside reader."""
    counts = Counter[str]()
    while not stop.wait(SECONDS_BETWEEN_OUTAGES):
        name = [*servers, "SQLite"][counts.total() % (len(servers) + 1)]
        with ExitStack() as stack:
            if server := servers.get(name):
                server.kill()
                stack.callback(server.start)
            else:
                reader = stack.enter_context(closing(sqlite3.connect(api.data_dir / "labelflip.db")))
                reader.executescript("BEGIN; SELECT count(*) FROM jobs")
            stop.wait(OUTAGE_SECONDS)
        counts[f"outages of {name}" if server else "outside readers of SQLite"] += 1
    return counts


def hoard(api: Api, client: Client, key: str, stop: Event) -> Counter[str]:
    """Keeps the workers' queue full of endless jobs, and takes in turn every kind of slot that there is."""
    wide, request = generated.sparse_columns(20_000, levels=590)
    wide_id, long_id = client.upload(wide), client.upload(example_table(ENDLESS_ROWS))
    counts = Counter[str]()

    def send(head: str, body: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", api.port))
        lines = f"{head}\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(lines.encode() + body)
        return connection

    review = json.dumps({"dataset_id": wide_id, **request}).encode()
    created = client.post("/v1/reviews", json={"dataset_id": long_id, **EXAMPLE_REQUEST})
    judging = (
        f"POST /v1/reviews/{expect(created, 201)['id']}/verdicts HTTP/1.1\r\nContent-Type: application/json"
    )
    verdicts = json.dumps({"verdicts": [{"index": at, "label": "yes"} for at in range(5_000)]}).encode()
    ways: dict[str, tuple[int, Callable[[], socket.socket]]] = {
        "stalled uploads": (64, lambda: begin_upload(api, 1000, b"a", key)),
        "waiting polls": (256, lambda: send(f"GET /v1/jobs/{job_ids[-1]} HTTP/1.1\r\nPrefer: wait=200")),
        "calls with 5,000 verdicts": (16, lambda: send(judging, verdicts)),
        "abandoned wide reviews": (
            8,
            lambda: send("POST /v1/reviews HTTP/1.1\r\nContent-Type: application/json", review),
        ),
    }
    while not stop.is_set():
        for name, (count, connect) in ways.items():
            job_ids = [expect(client.submit(long_id, **ENDLESS), 202)["id"] for _ in range(4)]
            with ExitStack() as stack:
                for _ in range(count):
                    stack.enter_context(connect())
                stop.wait(HOARDING_SECONDS)
            for job_id in job_ids:
                expect(client.delete(f"/v1/jobs/{job_id}"), 204)
            counts[name] += count
    return counts


def back_up(api: Api, folder: Path) -> subprocess.CompletedProcess:
    return subprocess.run(["nice", LABELFLIP, "backup", folder], env=api.env, capture_output=True, text=True)


def keep_backing_up(api: Api, acknowledged: Callable[[], set[tuple]], stop: Event) -> Counter[str]:
    """A backup must be sound, and hold all that was acknowledged before it and is not deleted after it."""
    counts, folder = Counter[str](), api.data_dir.with_name("backup")
    while not stop.wait(SECONDS_BETWEEN_BACKUPS):
        before, done = acknowledged(), back_up(api, folder)
        if done.returncode:
            assert "does not answer" in done.stderr, done.stderr
            assert not any(folder.iterdir())
            counts["backups refused during an outage"] += 1
            continue
        with closing(sqlite3.connect(folder / "labelflip.db")) as copy:
            assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert copy.execute("PRAGMA foreign_key_check").fetchall() == []
            kept = {*copy.execute("SELECT id FROM datasets UNION SELECT id FROM jobs")}
            kept |= {*copy.execute("SELECT review_id, row_index FROM verdicts")}
            names = "SELECT id || '.' || attempt FROM jobs WHERE status = 'succeeded'"
            names += " UNION SELECT id FROM datasets"
            assert {name for (name,) in copy.execute(names)} == {path.stem for path in folder.glob("files/*")}
        assert before & acknowledged() <= kept
        shutil.rmtree(folder)
        counts["live backups verified"] += 1
    return counts
