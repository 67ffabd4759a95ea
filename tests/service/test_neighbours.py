"""Whatever one tenant holds or has queued, another is served."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from labelflip.example import example_table
from tests.support.client import EXAMPLE_REQUEST, Client, expect, problem
from tests.support.jobs import ENDLESS, ENDLESS_ROWS, wait_for_progress
from tests.support.leftovers import begin_upload, scratch_files
from tests.support.processes import Api, RedisServer, Worker, is_alive, wait_until

KEYS = {"api_keys": "greedy:g,other:o"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with (
        Api(tmp_path_factory.mktemp("shared"), **KEYS, max_requests=16, max_table_requests=4) as api,
        Client(api.url, "g") as greedy,
        Client(api.url, "o") as other,
    ):
        yield SimpleNamespace(api=api, greedy=greedy, other=other)


def start_review(client):
    request = {"dataset_id": client.upload(example_table(400)), **EXAMPLE_REQUEST}
    return f"/v1/reviews/{expect(client.post('/v1/reviews', json=request), 201)['id']}"


def say_yes(client, review):
    return client.post(f"{review}/verdicts", json={"verdicts": [{"index": 0, "label": "yes"}]})


def is_served(client):
    return expect(say_yes(client, start_review(client)), 200)["reviewed"] == 1


def test_stalled_uploads_shut_out_only_their_own_tenant_whose_refused_verdict_is_not_stored(shared):
    review = start_review(shared.greedy)
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(begin_upload(shared.api, 1000, b"a", key="g"))
        wait_until(lambda: len(scratch_files(shared.api)) == 4)
        assert problem(say_yes(shared.greedy, review), 503)["code"] == "busy"
        assert is_served(shared.other)
    assert expect(shared.greedy.get(f"{review}/verdicts"), 200)["total"] == 0
    wait_until(lambda: not scratch_files(shared.api))


def test_waiting_polls_shut_out_only_their_own_tenant(shared):
    greedy = shared.greedy
    job_id = expect(greedy.submit(greedy.upload(example_table(ENDLESS_ROWS)), **ENDLESS), 202)["id"]
    head = f"GET /v1/jobs/{job_id} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer g\r\nPrefer: wait=200\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(socket.create_connection(("127.0.0.1", shared.api.port))).sendall(
                head.encode()
            )
        wait_until(lambda: greedy.get("/v1/limits").status_code == 503, "the polls to be held")
        assert is_served(shared.other)
    wait_until(lambda: greedy.post(f"/v1/jobs/{job_id}/cancel").is_success)


def computing_children(api):
    own = psutil.Process(api.pid).nice()
    return [child for child in api.descendants() if is_alive(child) and child.nice() > own]


def test_a_tenant_that_holds_every_process_leaves_another_served(tmp_path, running, redis_server):
    api = running(Api(tmp_path, **KEYS, request_processes=1, redis_url=redis_server.url))
    greedy, other = running(Client(api.url, "g")), running(Client(api.url, "o"))
    assert is_served(greedy)
    (child,) = computing_children(api)
    child.suspend()  # It stands for work that takes as long as the test needs.
    with ThreadPoolExecutor() as threads:
        try:
            uploads = [threads.submit(greedy.upload, example_table(50)) for _ in range(3)]
            wait_until(lambda: len(scratch_files(api)) == 3)
            assert is_served(other)
            assert not any(upload.done() for upload in uploads)
        finally:
            child.resume()
    assert len({upload.result() for upload in uploads}) == 3


def test_verdicts_that_are_stored_are_never_answered_with_an_error(tmp_path, running):
    api = running(Api(tmp_path))
    review = start_review(api.client)
    (table,) = (api.data_dir / "files").iterdir()
    api.kill()
    table.unlink()
    table.mkdir()  # So that the refit cannot read it.
    api.start()
    state = expect(say_yes(api.client, review), 200)
    assert (state["reviewed"], state["notices"][-1]["code"]) == (0, "figures_behind")
    assert expect(api.client.get(f"{review}/verdicts"), 200)["total"] == 1


@pytest.mark.parametrize("queue", ["local", "redis"])
def test_a_small_job_starts_beside_a_neighbours_long_ones_and_long_jobs_take_turns(tmp_path, running, queue):
    redis_url = running(RedisServer(tmp_path)).url if queue == "redis" else None
    api = running(Api(tmp_path, **KEYS, redis_url=redis_url))
    for _ in range(2 if redis_url else 0):
        running(Worker(tmp_path, **api.settings))
    greedy, other = running(Client(api.url, "g")), running(Client(api.url, "o"))
    table = example_table(ENDLESS_ROWS)
    dataset_id = greedy.upload(table)
    first, second, third = (expect(greedy.submit(dataset_id, **ENDLESS), 202)["id"] for _ in range(3))
    for job_id in (first, second):  # Alone, a tenant has every worker.
        wait_for_progress(greedy, job_id)

    long_id = expect(other.submit(other.upload(table), **ENDLESS), 202)["id"]
    other.run(other.upload(example_table(400)), method="retrain")
    assert other.job(long_id)["status"] == "queued"
    expect(greedy.post(f"/v1/jobs/{first}/cancel"), 200)
    wait_for_progress(other, long_id)
    assert [greedy.job(job_id)["status"] for job_id in (second, third)] == ["running", "queued"]
