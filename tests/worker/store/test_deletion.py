import pytest

from labelflip.errors import NotFoundError
from labelflip_worker.store import attempts, deletion, discards, schema
from labelflip_worker.store.deletion import SECONDS_A_DAY
from labelflip_worker.store.files import ranking_file, table_file
from tests.support.records import TENANT, add_dataset, add_job, backdate, has_file, listed, write_file


def finish(store, job_id):
    attempt, _ = attempts.claim(store, job_id)
    write_file(store, ranking_file(job_id, attempt.number))
    attempts.publish(store, attempt, "{}", "{}")
    return job_id


def remaining(store):
    records = [
        *listed(store, schema.datasets)[1],
        *listed(store, schema.jobs)[1],
    ]
    return {record.id for record in records}


def test_a_dataset_takes_every_job_that_uses_it(store):
    doomed, other = add_dataset(store), add_dataset(store)
    splits = [{"validation_dataset_id": doomed}, {"test_dataset_id": doomed}]
    users = [add_job(store, doomed), *(add_job(store, other, split=split) for split in splits)]
    bystander = add_job(store, other)
    for job_id in (*users, bystander):
        finish(store, job_id)

    deletion.delete_dataset(store, TENANT, doomed)
    assert remaining(store) == {other, bystander}
    assert not any(
        has_file(store, name) for name in [table_file(doomed), *(ranking_file(job, 1) for job in users)]
    )
    assert has_file(store, ranking_file(bystander, 1))
    with pytest.raises(NotFoundError):
        add_job(store, doomed)


def test_a_ranking_written_after_its_job_was_deleted_is_removed(store):
    job_id = add_job(store)
    attempts.claim(store, job_id)
    deletion.delete_job(store, TENANT, job_id)
    write_file(store, ranking_file(job_id, 1))
    backdate(store, schema.discarded_files.c.due_at, store.settings.lease_seconds + 1)
    discards.remove_due(store)
    assert not has_file(store, ranking_file(job_id, 1))


def test_retention_spares_what_is_recent_or_in_use(store):
    idle, finished, busy, reused = (add_dataset(store) for _ in range(4))
    old_job, waiting = finish(store, add_job(store, finished)), add_job(store, busy)
    for column in (schema.datasets.c.created_at, schema.jobs.c.created_at, schema.jobs.c.finished_at):
        backdate(store, column, 8 * SECONDS_A_DAY)
    fresh, fresh_job = add_dataset(store), finish(store, add_job(store, reused))

    deletion.delete_expired(store, days=9)
    assert len(remaining(store)) == 8
    deletion.delete_expired(store, days=7)
    assert remaining(store) == {busy, waiting, reused, fresh, fresh_job}
    assert not has_file(store, table_file(idle))
    assert not has_file(store, ranking_file(old_job, 1))
