"""Each fault that the service promises to survive, on real processes."""

import gzip
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from labelflip.example import example_table
from labelflip.threads import thread_count
from labelflip_worker.processes.runner import TICK_SECONDS
from labelflip_worker.queues.upkeep import ROUNDS_A_LEASE
from labelflip_worker.settings import Settings
from tests.support.client import EXAMPLE_REQUEST, expect, problem
from tests.support.jobs import BRIEF_ROWS, ENDLESS, ENDLESS_ROWS, answer, wait_for_progress
from tests.support.leftovers import begin_upload, files_holding, scratch_files, stored_files
from tests.support.processes import LABELFLIP, Api, RedisServer, Worker, is_alive, wait_until

LEASE = {"lease_seconds": 3}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An API, Redis and one worker. A test that stops one of them starts it again."""
    folder = tmp_path_factory.mktemp("cluster")
    with (
        RedisServer(folder) as redis,
        Api(folder, redis_url=redis.url, shutdown_seconds=0, max_unfinished_jobs=3, **LEASE) as api,
        Worker(folder, **api.settings) as worker,
    ):
        client = api.client
        small, brief, endless = (
            client.upload(example_table(rows)) for rows in (400, BRIEF_ROWS, ENDLESS_ROWS)
        )
        yield SimpleNamespace(
            redis=redis,
            api=api,
            worker=worker,
            client=client,
            small=small,
            brief=brief,
            endless=endless,
            undisturbed=answer(client, client.run(brief, **ENDLESS)),
        )


def start_job(client, dataset_id):
    job_id = expect(client.submit(dataset_id, **ENDLESS), 202)["id"]
    wait_for_progress(client, job_id)
    return job_id


def computing_process(server):
    """The child that does the arithmetic. It alone runs at a lower priority."""
    own = psutil.Process(server.pid).nice()
    (child,) = wait_until(
        lambda: [child for child in server.descendants() if is_alive(child) and child.nice() > own]
    )
    return child


def assert_ran_again_and_published_once(cluster, job_id):
    job = cluster.client.wait(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert answer(cluster.client, job) == cluster.undisturbed
    assert [name for name in stored_files(cluster.api) if job_id in name] == [f"{job_id}.2.parquet"]
    return job


def test_the_defaults_notice_a_dead_worker_within_30_seconds_and_a_cancellation_within_2():
    assert Settings().lease_seconds * (1 + 2 / ROUNDS_A_LEASE) < 30
    assert TICK_SECONDS < 1


@pytest.mark.parametrize("victim", ["both", "parent", "child"])
def test_a_job_whose_worker_is_killed_runs_again(cluster, victim):
    job_id = start_job(cluster.client, cluster.brief)
    child, family = computing_process(cluster.worker), cluster.worker.descendants()
    if victim == "child":
        child.kill()
    else:
        cluster.worker.kill(descendants=victim == "both")
        cluster.worker.start()
        wait_until(lambda: not any(map(is_alive, family)), "the orphans to end")
    assert_ran_again_and_published_once(cluster, job_id)


def test_a_worker_given_up_for_dead_cannot_publish_when_it_wakes(cluster, tmp_path):
    job_id = start_job(cluster.client, cluster.brief)
    child = computing_process(cluster.worker)
    child.suspend()
    with database_locked(cluster):
        cluster.worker.popen.send_signal(signal.SIGSTOP)
    try:
        with Worker(tmp_path, **cluster.api.settings):
            job = assert_ran_again_and_published_once(cluster, job_id)
    finally:
        child.resume()
        cluster.worker.popen.send_signal(signal.SIGCONT)
    cluster.client.run(cluster.small, method="retrain")  # So the first worker has dealt with its old attempt.
    assert assert_ran_again_and_published_once(cluster, job_id) == job


@contextmanager
def database_locked(cluster):
    """So that the worker is not frozen while it holds SQLite's one write lock."""
    with closing(sqlite3.connect(cluster.api.data_dir / "labelflip.db", timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_a_job_that_always_kills_its_process_fails_and_others_go_on(cluster):
    client = cluster.client
    job_id = start_job(client, cluster.endless)
    other_id = expect(client.submit(cluster.small, method="retrain"), 202)["id"]
    for attempt in (1, 2, 3):
        wait_for_progress(client, job_id, attempt)
        computing_process(cluster.worker).kill()
    job = client.wait(job_id)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 3, "worker_lost")
    assert "memory" in job["error"]["message"]
    assert client.wait(other_id)["status"] == "succeeded"
    assert (
        'labelflip_job_failures_total{code="worker_lost",method="retrain"} 1.0' in client.get("/metrics").text
    )


@pytest.mark.parametrize(("method", "action"), [("POST", "/cancel"), ("DELETE", "")])
def test_a_cancelled_or_deleted_job_stops_computing(cluster, method, action):
    job_id = start_job(cluster.client, cluster.endless)
    child = computing_process(cluster.worker)
    expect(cluster.client.request(method, f"/v1/jobs/{job_id}{action}"), 200, 204)
    wait_until(lambda: not is_alive(child), "the computation to stop", seconds=10)
    cluster.client.run(cluster.small, method="retrain")
    assert not any(job_id in name for name in stored_files(cluster.api))


@pytest.mark.parametrize("saved", [False, True], ids=["empty", "from a snapshot"])
def test_jobs_finish_after_redis_restarts(cluster, saved):
    client = cluster.client
    job_ids = [start_job(client, cluster.brief)]
    job_ids += [expect(client.submit(cluster.small, method="retrain"), 202)["id"] for _ in range(2)]
    if saved:
        with cluster.redis.connect() as connection:
            connection.save()
    cluster.redis.kill()
    cluster.redis.start()
    (cluster.redis.log_path.parent / "dump.rdb").unlink(missing_ok=True)
    assert [(job["status"], job["attempts"]) for job in map(client.wait, job_ids)] == [("succeeded", 1)] * 3


def test_while_redis_is_down_jobs_are_accepted_and_run_later(cluster):
    client = cluster.client
    running_id = start_job(client, cluster.brief)
    cluster.redis.kill()
    try:
        assert "Redis" in problem(client.get("/readyz"), 503)["detail"]
        expect(client.get("/healthz"), 200)
        assert len(client.ranking(expect(client.submit(cluster.small), 201)["id"])) == 400
        job_id = expect(client.submit(cluster.small, method="retrain"), 202)["id"]
        assert client.wait(running_id)["status"] == "succeeded"
        assert client.job(job_id)["status"] == "queued"
        assert "labelflip_queue_depth 1.0" in client.get("/metrics").text
        cluster.worker.health_file.unlink()
    finally:
        cluster.redis.start()
    assert client.wait(job_id)["status"] == "succeeded"
    expect(client.get("/readyz"), 200)
    wait_until(cluster.worker.health_file.exists, "the worker to report itself healthy")


def test_readiness_fails_while_redis_refuses_writes(cluster):
    with cluster.redis.connect() as connection:
        connection.config_set("maxmemory", 1)
        try:
            assert "Redis" in problem(cluster.client.get("/readyz"), 503)["detail"]
            job_id = expect(cluster.client.submit(cluster.small, method="retrain"), 202)["id"]
        finally:
            connection.config_set("maxmemory", 0)
    assert cluster.client.wait(job_id)["status"] == "succeeded"


def test_a_job_survives_a_reader_during_deletions_and_a_writer_for_several_leases(cluster):
    client = cluster.client
    doomed = [client.upload(b"a,b\nnever to be seen again,1\n") for _ in range(3)]
    job_id = start_job(client, cluster.endless)
    with closing(sqlite3.connect(cluster.api.data_dir / "labelflip.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM jobs")
        for dataset_id in doomed:
            expect(client.delete(f"/v1/datasets/{dataset_id}"), 204)
    wait_until(lambda: not files_holding(cluster.api, "never to be seen again"), "the erasure")
    with database_locked(cluster):
        time.sleep(1.5 * LEASE["lease_seconds"])
    client.upload(b"a,b\n1,2\n")
    job = expect(client.post(f"/v1/jobs/{job_id}/cancel"), 200)
    assert (job["status"], job["attempts"]) == ("cancelled", 1)


def test_a_worker_can_start_and_stop_while_redis_is_down(tmp_path, running, redis_server):
    redis_server.kill()
    worker = running(Worker(tmp_path, redis_url=redis_server.url))
    assert worker.terminate() == 0
    assert not worker.health_file.exists()


def test_a_full_queue_refuses_queued_jobs_only(cluster):
    client = cluster.client
    job_ids = [expect(client.submit(cluster.endless, **ENDLESS), 202)["id"] for _ in range(3)]
    response = client.submit(cluster.small, method="retrain")
    assert problem(response, 429)["code"] == "too_many_jobs"
    assert int(response.headers["retry-after"]) > 0
    expect(client.submit(cluster.small), 201)
    for job_id in reversed(job_ids):
        expect(client.post(f"/v1/jobs/{job_id}/cancel"), 200)
    client.run(cluster.small, method="retrain")
    assert client.job(job_ids[2])["attempts"] == 0


def test_a_worker_hands_its_job_back_on_sigterm_and_leaves_at_once_when_idle(cluster):
    job_id = start_job(cluster.client, cluster.endless)
    family = cluster.worker.descendants()
    assert cluster.worker.terminate() == 0
    assert cluster.client.job(job_id)["status"] == "queued"
    wait_until(lambda: not any(map(is_alive, family)), "the children to end")
    expect(cluster.client.post(f"/v1/jobs/{job_id}/cancel"), 200)

    cluster.worker.start()
    cluster.client.run(cluster.small, method="retrain")
    cluster.worker.popen.terminate()
    assert cluster.worker.popen.wait(20) == 0
    cluster.worker.start()


def test_killing_the_api_leaves_no_half_made_dataset_and_its_inline_job_ends(tmp_path, running):
    api = running(Api(tmp_path, **LEASE))
    client = api.client
    dataset_id = client.upload(example_table(20_000))
    request = {"trajectory": {"points": 400}}
    earlier = client.run(dataset_id, **request)
    expected = answer(client, earlier)

    with begin_upload(api, 10**6, b"a,b\n1,2\n"), ThreadPoolExecutor() as threads:
        wait_until(lambda: scratch_files(api))
        response = threads.submit(client.submit, dataset_id, **request)
        (job,) = wait_until(lambda: client.get("/v1/jobs?status=running").json()["items"])
        api.kill(descendants=False)
        assert isinstance(response.exception(), httpx.TransportError)
    api.start()

    job = client.wait(job["id"])
    assert (job["status"], job["attempts"]) == ("succeeded", 2)
    assert answer(client, job) == expected
    assert client.job(earlier["id"]) == earlier
    assert [dataset["id"] for dataset in client.get("/v1/datasets").json()["items"]] == [dataset_id]
    wait_until(lambda: not scratch_files(api), "the abandoned upload to be removed")


def test_sigterm_releases_waiting_clients_and_keeps_unfinished_jobs(tmp_path, running):
    api = running(Api(tmp_path, shutdown_seconds=0, max_requests=1))
    client = api.client
    job_id = start_job(client, client.upload(example_table(ENDLESS_ROWS)))
    with socket.create_connection(("127.0.0.1", api.port), timeout=60) as waiting:
        waiting.sendall(
            f"GET /v1/jobs/{job_id} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait=200\r\n\r\n".encode()
        )
        wait_until(lambda: client.get("/v1/limits").status_code == 503, "the request to be held")
        assert api.terminate() == 0
        assert waiting.recv(100).startswith(b"HTTP/1.1 200")
    assert list((api.data_dir / "scratch").iterdir()) == []
    api.start()
    wait_for_progress(client, job_id, attempt=2)
    assert api.events("job crashed") == []


def test_a_job_past_its_time_limit_fails_and_others_go_on(tmp_path, running):
    client = running(Api(tmp_path, max_job_seconds=4, local_workers=1)).client
    refusal = problem(client.submit(client.upload(example_table(ENDLESS_ROWS)), **ENDLESS), 422)
    assert (refusal["code"], "imp_if" in refusal["detail"]) == ("time_limit", True)
    rows = int(17_000 * thread_count() ** 0.5)  # Too many as well, but not plainly so.
    job_id = expect(client.submit(client.upload(example_table(rows)), **ENDLESS), 202)["id"]
    client.run(client.upload(example_table(400)), method="retrain")
    job = client.job(job_id)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 1, "time_limit")
    assert "4 seconds" in job["error"]["message"]


def test_more_requests_than_fit_are_told_to_come_back(tmp_path, running):
    api = running(Api(tmp_path, max_table_requests=2))
    with begin_upload(api, 1000, b"a"), begin_upload(api, 1000, b"a"):
        wait_until(lambda: len(scratch_files(api)) == 2)
        response = api.client.post("/v1/datasets", content=b"a,b\n1,2\n")
        assert problem(response, 503)["code"] == "busy"
        assert int(response.headers["retry-after"]) > 0
        expect(api.client.get("/v1/datasets"), 200)
    wait_until(lambda: not scratch_files(api))
    api.client.upload(example_table(100))


def test_a_full_disk_gives_507_and_harms_nothing(tmp_path, running):
    # The service gets a small disk of its own, which only it can see and which goes when it ends.
    disk = tmp_path / "data"
    disk.mkdir()
    script = """
        mount -t tmpfs -o size=40m none "$0" && "$@" || exit
        cat /dev/zero >>"$0/filler" 2>/dev/null
        exec "$@"
    """
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a test mount a small disk of its own")
    api = Api(tmp_path, program=[*mount, LABELFLIP], shutdown_seconds=0)
    api.is_ready = lambda: "Serving on" in api.log
    running(api)
    client, table = api.client, example_table(20_000)
    dataset_id, spare_id = client.upload(table), client.upload(table)
    job = client.run(dataset_id)
    expected = answer(client, job)
    long_id = client.upload(example_table(ENDLESS_ROWS))
    created = client.post("/v1/reviews", json={"dataset_id": long_id, **EXAMPLE_REQUEST, "aim": "parity"})
    review = f"/v1/reviews/{expect(created, 201)['id']}"
    batch = expect(client.post(f"{review}/batches", json={"size": 70_000}), 201)  # More than the reserve.
    endless_id = start_job(client, long_id)

    inside = Path(f"/proc/{api.pid}/root") / disk.relative_to("/")
    for room in (100_000, 0):
        # The running job may take some of the room first, and then this write falls short.
        with suppress(OSError), (inside / "filler").open("ab") as filler:
            filler.write(bytes(shutil.disk_usage(inside).free - room))
        assert shutil.disk_usage(inside).free < room + 50_000
        for response in (
            client.post("/v1/datasets", files={"file": table.write_csv().encode()}),
            client.post("/v1/datasets", content=table.write_csv().encode()),
            client.post("/v1/datasets", content=gzip.compress(b"a,b\n" + b"1,2\n" * 100_000)),
            client.submit(dataset_id),
        ):
            assert problem(response, 507)["code"] == "storage_full"
        assert answer(client, client.job(job["id"])) == expected
    assert len(list((inside / "files").iterdir())) == 4

    expect(client.post(f"/v1/jobs/{endless_id}/cancel"), 200)
    expect(client.delete(f"{review}/batches/{batch['id']}"), 204)
    child = psutil.Process(api.pid).children()[0]
    child.terminate()  # The shell starts the service again, on the same disk.
    wait_until(
        lambda: (
            len(api.events("service stopped")) == 1
            and sum("Serving on" in line["event"] for line in api.events()) == 2
        )
    )
    assert answer(client, client.job(job["id"])) == expected

    expect(client.delete(f"/v1/datasets/{spare_id}"), 204)  # The remedy that the message gives must work.
    (inside / "filler").unlink()
    assert answer(client, client.run(dataset_id)) == expected
    assert client.get("/v1/datasets").json()["total"] == 2
