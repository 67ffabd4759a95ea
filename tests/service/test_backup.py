import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from labelflip.example import example_table
from labelflip_worker.settings import Settings
from labelflip_worker.store import backup
from tests.deploy.compose import DISGUISED_LOOPBACK
from tests.service.stored_format import SAMPLES
from tests.support.client import EXAMPLE_REQUEST, Client, expect
from tests.support.jobs import ENDLESS, ENDLESS_ROWS, answer, wait_for_progress
from tests.support.leftovers import stored_files
from tests.support.processes import LABELFLIP, Api, environment


def back_up(data_dir, folder, **settings):
    env = environment(data_dir=data_dir, **settings)
    return subprocess.run([LABELFLIP, "backup", folder], env=env, capture_output=True, text=True)


def test_a_backup_made_while_a_job_runs_restores_everything(tmp_path, running):
    api = running(Api(tmp_path, host=DISGUISED_LOOPBACK))
    key = (api.data_dir / "api-key").read_text().strip()
    client = running(Client(api.url, key))
    dataset_id = client.upload(example_table(400))
    job = client.run(dataset_id)
    created = client.post("/v1/reviews", json={"dataset_id": dataset_id, **EXAMPLE_REQUEST})
    review = f"/v1/reviews/{expect(created, 201)['id']}"
    state = expect(client.post(f"{review}/verdicts", json={"verdicts": [{"index": 0, "label": "no"}]}), 200)
    running_id = expect(client.submit(client.upload(example_table(ENDLESS_ROWS)), **ENDLESS), 202)["id"]
    wait_for_progress(client, running_id)

    assert back_up(api.data_dir, tmp_path / "copy").returncode == 0
    assert (tmp_path / "copy").stat().st_mode & 0o077 == 0
    expected = answer(client, job)
    api.kill()
    shutil.rmtree(api.data_dir)
    client = running(
        Client(running(Api(tmp_path, host=DISGUISED_LOOPBACK, data_dir=tmp_path / "copy")).url, key)
    )
    assert answer(client, client.job(job["id"])) == expected
    assert expect(client.get(review), 200) == state
    wait_for_progress(client, running_id, attempt=2)


def test_what_is_deleted_during_a_backup_is_not_in_it(tmp_path, running, monkeypatch):
    api = running(Api(tmp_path))
    kept, doomed = (api.client.upload(example_table(300)) for _ in range(2))
    job_ids = [api.client.run(dataset_id)["id"] for dataset_id in (kept, kept, doomed)]
    copy_files = backup._copy_files

    def delete_first(*arguments):
        for path in (f"/v1/datasets/{doomed}", f"/v1/jobs/{job_ids[1]}"):
            expect(api.client.delete(path), 204)
        return copy_files(*arguments)

    monkeypatch.setattr(backup, "_copy_files", delete_first)
    assert backup.back_up(Settings(data_dir=api.data_dir), tmp_path / "copy") == 2
    restored = running(Api(tmp_path, data_dir=tmp_path / "copy"))
    assert stored_files(restored) == stored_files(api)
    for path in ("/v1/datasets", "/v1/jobs"):
        assert restored.client.get(path).json() == api.client.get(path).json()


def test_a_backup_before_an_upgrade_migrates_nothing(tmp_path):
    shutil.copytree(SAMPLES[0], tmp_path / "data")
    (tmp_path / "disk").mkdir()
    (tmp_path / "copy").symlink_to("disk")  # Like a mount point, it cannot be replaced.
    assert back_up(tmp_path / "data", tmp_path / "copy").returncode == 0
    for folder in ("data", "copy"):
        with closing(sqlite3.connect(tmp_path / folder / "labelflip.db")) as database:
            assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]


@pytest.mark.parametrize("fault", ["not empty", "no database", "missing from the store", "pg_dump"])
def test_a_backup_that_cannot_be_whole_is_not_made(tmp_path, fault):
    data, copy = tmp_path / "data", tmp_path / "backups" / "copy"
    copy.mkdir(parents=True)
    if fault != "no database":
        shutil.copytree(SAMPLES[0], data)
    if fault == "not empty":
        (copy / "earlier").touch()
    if fault == "missing from the store":
        next(data.glob("files/ds_*")).unlink()
    before = sorted(copy.parent.rglob("*"))
    done = back_up(data, copy, database_url="postgresql://127.0.0.1:1/none" if fault == "pg_dump" else None)
    assert (done.returncode, fault in done.stderr, done.stderr.count("\n")) == (1, True, 1)
    assert sorted(copy.parent.rglob("*")) == before
