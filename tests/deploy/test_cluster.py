"""docker-compose.cluster.yml: replicas and workers that share only a real PostgreSQL, Redis and S3 store."""

import io
import os
import re
import secrets
import signal
import sys
import time
from contextlib import ExitStack, contextmanager

import httpx
import polars as pl
import psutil
import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from labelflip.example import example_table
from labelflip_worker.store.database import Database
from tests.deploy.commands import ROOT, run
from tests.deploy.compose import compose_services, compose_up
from tests.support.client import EXAMPLE_REQUEST, Client, expect, problem
from tests.support.jobs import BRIEF_ROWS, ENDLESS, ENDLESS_ROWS, answer, wait_for_progress
from tests.support.processes import wait_until

FILES = ["docker-compose.yml", "docker-compose.cluster.yml"]
KEY = secrets.token_hex(16)
SECRETS = {
    "LABELFLIP_API_KEYS": f"default:{KEY}",
    "POSTGRES_PASSWORD": secrets.token_hex(16),
    "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
}


@pytest.fixture(scope="module")
def services(repository, tmp_path_factory):
    return compose_services(repository, tmp_path_factory.mktemp("project"), FILES, **SECRETS)


@pytest.fixture(scope="module")
def cluster(services, image, tmp_path_factory):
    with compose_up(services, image, tmp_path_factory.mktemp("cluster")) as containers:
        yield containers


@pytest.fixture(scope="module")
def replicas(cluster):
    with ExitStack() as stack:
        yield [stack.enter_context(Client(api.url, KEY)) for api in cluster["api"]]


def worker_of(cluster, job_id):
    (worker,) = [
        worker
        for worker in cluster["worker"]
        if any(line["job_id"] == job_id for line in worker.events("job started"))
    ]
    return worker


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(repository, tmp_path, missing):
    with pytest.raises(AssertionError, match=f"Put {missing}"):
        compose_services(repository, tmp_path, FILES, **SECRETS | {missing: ""})


def test_only_the_replicas_are_published_and_only_on_loopback(services):
    ports = [(name, port["host_ip"]) for name in services for port in services[name].get("ports", [])]
    assert ports == [("api", "127.0.0.1")]


def test_the_store_opens_only_its_s3_port_to_the_network(services):
    store = services["seaweedfs"]
    assert store["network_mode"] == "service:s3"
    assert [word for word in store["command"] if re.match(r"-(\w+\.)?ip\b", word)] == [
        "-ip=127.0.0.1",
        "-s3.ip.bind=127.0.0.1",
    ]


def test_this_stack_stays_on_loopback_and_its_bucket_is_private(cluster):
    servers = [
        psutil.Process(cluster[name][0].pid) for name in ("api", "postgres", "redis", "s3", "seaweedfs")
    ]
    ends = [
        end for server in servers for link in server.net_connections() for end in (link.laddr, link.raddr)
    ]
    assert {end.ip.removeprefix("::ffff:") for end in ends if end} == {"127.0.0.1"}
    assert httpx.get(f"{cluster['s3'][0].url}/labelflip", trust_env=False).status_code == 403


def test_the_stores_own_tests_pass(cluster):
    worker = cluster["worker"][0]
    env = {name: value for name, value in worker.env.items() if name.startswith(("AWS_", "NO_PROXY"))} | {
        "LABELFLIP_TEST_DATABASE_URL": worker.settings["LABELFLIP_DATABASE_URL"],
        "LABELFLIP_TEST_STORAGE_URL": "s3://labelflip/tests",
    }
    output = run(sys.executable, "-m", "pytest", "tests/worker/store", cwd=ROOT, env=env)
    assert re.search(r"\d+ passed", output)


def test_either_worker_gives_the_answer_of_one_machine_through_either_replica(cluster, replicas, client):
    first, second = replicas
    table = example_table(BRIEF_ROWS)
    expected = answer(client, client.run(client.upload(table), method="retrain"))
    dataset_id, large_id = first.upload(table), second.upload(example_table(ENDLESS_ROWS))

    # While one worker is kept busy, the other must take the job. Then they change places.
    workers, blocker = set(), None
    for _ in range(2):
        previous, blocker = blocker, expect(first.submit(large_id, **ENDLESS), 202)["id"]
        wait_for_progress(second, blocker)
        if previous:
            expect(second.post(f"/v1/jobs/{previous}/cancel"), 200)
        job = second.run(dataset_id, method="retrain")
        assert answer(first, first.job(job["id"])) == expected
        workers.add(worker_of(cluster, job["id"]))
    expect(second.post(f"/v1/jobs/{blocker}/cancel"), 200)
    assert workers == set(cluster["worker"])

    corrected = pl.read_csv(io.BytesIO(first.get(f"/v1/jobs/{job['id']}/dataset").content))
    assert (corrected["approved"] != table["approved"]).sum() == job["result"]["stop"]["flips"] > 0
    assert (
        len({process.settings["LABELFLIP_DATA_DIR"] for process in cluster["api"] + cluster["worker"]}) == 4
    )

    expect(first.delete(f"/v1/datasets/{dataset_id}"), 204)
    problem(second.get(f"/v1/jobs/{job['id']}"), 404)


def test_a_review_moves_between_replicas(replicas):
    first, second = replicas
    table = example_table()
    request = {"dataset_id": first.upload(table), **EXAMPLE_REQUEST}
    review = f"/v1/reviews/{expect(second.post('/v1/reviews', json=request), 201)['id']}"
    batches = [expect(one.post(f"{review}/batches", json={"size": 20}), 201)["items"] for one in replicas]
    assert len({item["index"] for batch in batches for item in batch}) == 40

    for replica, batch in zip((second, first), batches, strict=True):
        verdicts = [{"index": item["index"], "label": "yes"} for item in batch]
        expect(replica.post(f"{review}/verdicts", json={"verdicts": verdicts}), 200)
    changed = sorted(item["index"] for batch in batches for item in batch if item["label"] != "yes")
    state = expect(second.get(review), 200)
    assert (state["reviewed"], state["corrected"]) == (40, len(changed))
    corrected = pl.read_csv(io.BytesIO(second.get(f"{review}/dataset").content))
    assert (corrected["approved"] != table["approved"]).arg_true().to_list() == changed != []


@contextmanager
def outage(container, how):
    if how == "frozen":
        family = [psutil.Process(container.pid), *container.descendants()]
        for process in family:
            process.suspend()
    else:
        container.kill()
    try:
        yield
    finally:
        if how == "frozen":
            for process in family:
                process.resume()
        else:
            container.start()


@pytest.mark.parametrize("how", ["stopped", "frozen"])
@pytest.mark.parametrize("store", ["seaweedfs", "postgres"])
def test_a_job_outlasts_an_outage_and_requests_are_told_to_come_back(cluster, replicas, store, how):
    """LABELFLIP_TEST_OUTAGE_SECONDS makes the outage longer than these requests take."""
    client = replicas[0]
    dataset_id = client.upload(example_table(2 * BRIEF_ROWS))
    job_id = expect(client.submit(dataset_id, **ENDLESS), 202)["id"]
    wait_for_progress(client, job_id)
    with outage(cluster[store][0], how):
        end = time.monotonic() + float(os.environ.get("LABELFLIP_TEST_OUTAGE_SECONDS", 0))
        for response in (client.post("/v1/datasets", content=b"a,b\n1,2\n"), client.get("/readyz")):
            problem(response, 503)
            assert int(response.headers["retry-after"]) > 0
        if store == "seaweedfs":
            wait_until(lambda: client.job(job_id)["progress"]["stage"] == "waiting_for_storage")
        time.sleep(max(0, end - time.monotonic()))
    wait_until(lambda: client.get("/readyz").is_success)
    job = client.wait(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)
    assert len(client.ranking(job_id)) == 2 * BRIEF_ROWS


def test_a_process_that_freezes_with_a_lock_holds_up_nobody_for_long(cluster, replicas):
    client = replicas[0]
    dataset_id = client.upload(example_table(ENDLESS_ROWS))
    job_id = expect(client.submit(dataset_id, **ENDLESS), 202)["id"]
    wait_for_progress(client, job_id)
    worker = worker_of(cluster, job_id)
    worker.popen.send_signal(signal.SIGSTOP)
    database = Database(worker.settings["LABELFLIP_DATABASE_URL"])

    def freeze_in_a_transaction():
        with database.write() as connection:
            connection.execute(text("SELECT 1 FROM jobs WHERE id = :id FOR UPDATE"), {"id": job_id})
            assert expect(client.post(f"/v1/jobs/{job_id}/cancel"), 200)["status"] == "cancelled"

    try:
        with pytest.raises(DBAPIError):  # The server has ended that transaction.
            freeze_in_a_transaction()
    finally:
        worker.popen.send_signal(signal.SIGCONT)
        database.close()
