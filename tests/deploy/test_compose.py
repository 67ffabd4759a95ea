"""docker-compose.yml: one machine."""

import os
from pathlib import Path

import pytest

from labelflip.example import example_table
from tests.deploy.compose import compose_services, compose_up
from tests.support.client import Client, expect, problem


@pytest.fixture
def services(repository, tmp_path):
    return compose_services(repository, tmp_path, ["docker-compose.yml"], LABELFLIP_MAX_ROWS=12345)


def test_only_the_api_is_published_and_only_on_loopback(services):
    published = [
        (name, port["host_ip"], port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1", "8000")]


def test_every_service_is_watched_restarted_and_free_to_scale(services):
    assert set(services) == {"api", "worker", "redis"}
    for service in services.values():
        assert service["restart"] == "unless-stopped"
        assert service["healthcheck"]["test"]
        assert "container_name" not in service


def test_an_upgrade_rebuilds_the_image_and_no_setting_in_dotenv_is_ignored(repository, tmp_path):
    settings = {"LABELFLIP_REDIS_URL": "redis://own:6379/3", "LABELFLIP_DATA_DIR": "/kept"}
    services = compose_services(repository, tmp_path, ["docker-compose.yml"], **settings)
    for service in (services["api"], services["worker"]):
        assert (service["pull_policy"], service["environment"]) == ("build", settings)
        assert [(each["source"], each["target"]) for each in service["volumes"]] == [("data", "/kept")]


def test_the_image_does_not_run_as_root(image):
    assert image.user not in ("root", "0")


def test_the_stack_makes_a_key_runs_a_job_and_keeps_both_when_recreated(services, image, tmp_path):
    with compose_up(services, image, tmp_path, worker=2) as up:
        (api,), workers = up["api"], up["worker"]
        key = (tmp_path / "data" / "api-key").read_text().strip()
        with Client(api.url) as stranger, Client(api.url, key) as client:
            problem(stranger.get("/v1/datasets"), 401)
            expect(client.get("/readyz"), 200)
            assert expect(client.get("/v1/limits"), 200)["max_rows"] == 12345
            job = client.run(client.upload(example_table()), method="retrain")
            ranking = client.ranking(job["id"])
        assert [line["job_id"] for worker in workers for line in worker.events("job started")] == [job["id"]]

        stopped = [api, *workers, *up["redis"]]
        assert [container.terminate() for container in stopped] == [0] * 4
        for worker in workers:
            os.utime(Path(worker.command[-1]), (0, 0))
        assert not any(container.is_healthy() for container in stopped)

    with compose_up(services, image, tmp_path, worker=0) as up, Client(up["api"][0].url, key) as client:
        assert client.ranking(job["id"]) == ranking
