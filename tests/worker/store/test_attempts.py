from concurrent.futures import ThreadPoolExecutor

from labelflip_worker.errors import CrashError
from labelflip_worker.store import attempts, jobs, schema
from labelflip_worker.store.totals import read_totals
from labelflip_worker.store.turns import take_turn
from tests.support.records import TENANT, add_job, backdate, job_record

CRASH = CrashError("worker_lost", "It was killed.")


def test_only_one_of_many_workers_claims_a_job(store):
    job_id = add_job(store, seed=7)
    with ThreadPoolExecutor(8) as threads:
        ((attempt, request),) = filter(None, threads.map(lambda _: attempts.claim(store, job_id), range(8)))
    assert (attempt.number, request.seed) == (1, 7)


def test_only_the_current_attempt_changes_a_job(store):
    job_id = add_job(store)
    old, _ = attempts.claim(store, job_id)
    attempts.record_crash(store, old, CRASH)
    new, _ = attempts.claim(store, job_id)
    before = job_record(store, job_id)

    assert not attempts.beat(store, old, "late", 0.5)
    assert not attempts.publish(store, old, '"old"', "{}")
    attempts.record_failure(store, old, CRASH)
    attempts.hand_back(store, old)
    attempts.record_crash(store, old, CRASH)
    assert job_record(store, job_id) == before

    assert attempts.publish(store, new, '"new"', "{}")
    assert attempts.publish(store, new, '"again"', "{}")
    assert job_record(store, job_id).result_json == '"new"'
    assert [(total.outcome, total.jobs) for total in read_totals(store)] == [("succeeded", 1)]


def test_a_cancelled_job_neither_starts_nor_publishes(store):
    waiting, running = add_job(store), add_job(store)
    attempt, _ = attempts.claim(store, running)
    for job_id in (waiting, running):
        jobs.cancel_job(store, TENANT, job_id)
    assert attempts.claim(store, waiting) is None
    assert not attempts.publish(store, attempt, "{}", "{}")
    assert [(total.outcome, total.jobs) for total in read_totals(store)] == [("cancelled", 2)]


def test_crashes_are_bounded_but_shutdowns_do_not_count(store):
    job_id = add_job(store)
    for _ in range(5):
        attempts.hand_back(store, attempts.claim(store, job_id)[0])
    statuses = []
    for _ in range(3):
        attempts.record_crash(store, attempts.claim(store, job_id)[0], CRASH)
        statuses.append(job_record(store, job_id).status)
    assert statuses == ["queued", "queued", "failed"]
    assert "3 attempts. It was killed." in job_record(store, job_id).error_json


def test_a_heartbeat_renews_the_lease(store):
    silent, beating = (attempts.claim(store, add_job(store))[0] for _ in range(2))
    assert attempts.expired_attempts(store) == []
    backdate(store, schema.jobs.c.heartbeat_at, store.settings.lease_seconds + 1)
    assert attempts.beat(store, beating, "scoring", 0.25)
    assert attempts.expired_attempts(store) == [silent]


def test_tenants_take_turns_and_each_goes_oldest_first(store):
    greedy, other = (
        [add_job(store, tenant=name) for _ in range(count)] for name, count in (("a", 4), ("b", 2))
    )
    order = []
    while turn := take_turn(store):
        attempts.publish(store, turn.attempt, "{}", "{}")
        order.append(turn.attempt.job_id)
    assert order == [greedy[0], other[0], greedy[1], other[1], *greedy[2:]]


def test_a_small_job_run_beside_another_costs_no_turn(store):
    for name, is_small in (("a", False), ("a", False), ("b", False), ("b", True)):
        add_job(store, tenant=name, is_small=is_small)
    for turn in (take_turn(store), take_turn(store, small_unless_of=["a"])):
        attempts.publish(store, turn.attempt, "{}", "{}")
    assert take_turn(store).tenant == "b"


def test_a_free_worker_goes_to_the_tenant_with_fewer_long_jobs_running(store):
    for name in "aabb":
        add_job(store, tenant=name)
    small = [add_job(store, tenant=name, is_small=True) for name in "ab"]
    assert take_turn(store).tenant == "a"
    attempts.publish(store, take_turn(store).attempt, "{}", "{}")
    assert take_turn(store).tenant == "b"
    assert take_turn(store, small_unless_of=["a"]).attempt.job_id == small[1]
    assert take_turn(store, small_unless_of=["a"]) is None
