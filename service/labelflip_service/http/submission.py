"""Taking a request in: check it, then run it at once or queue it."""

from collections.abc import Callable
from functools import partial

from redis import RedisError
from starlette.concurrency import run_in_threadpool

from labelflip.wire import JobRequest, ProblemRequest
from labelflip_service.http.errors import HttpError
from labelflip_service.http.service import Service
from labelflip_worker.errors import StorageFullError
from labelflip_worker.logs import log, log_event, logging_with
from labelflip_worker.processes.run_job import run_attempt
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import jobs
from labelflip_worker.store.attempts import Attempt
from labelflip_worker.store.datasets import check_datasets
from labelflip_worker.store.deletion import delete_job
from labelflip_worker.store.idempotency import IdempotencyKey
from labelflip_worker.tasks.jobs import check_job


async def admit(
    begin: Callable[..., str],
    service: Service,
    tenant: str,
    request: ProblemRequest,
    key: IdempotencyKey | None,
) -> str:
    """Has `begin` start a job or a review once a process is free. Wrong dataset ids are refused at once."""
    await run_in_threadpool(check_datasets, service.store, tenant, request.dataset_ids)
    return await service.pool.run(tenant, partial(begin, service, tenant, request, key))


def submit_job(
    service: Service, tenant: str, request: JobRequest, key: IdempotencyKey | None, runner: Runner
) -> str:
    """Checks the request, and runs the job at once if it is quick, or else queues it. Gives its id."""
    store = service.store
    # The process that checks the request keeps its problem, so an inline job does not build it twice.
    size = runner.call(partial(check_job, store.files, request, service.settings.limits))
    if size == "quick":
        job_id = jobs.add_job(store, tenant, request, key, is_small=True, start=True)
        error = run_attempt(store, runner, service.shutdown, Attempt(job_id, 1), request, is_inline=True)
        if isinstance(error, StorageFullError):
            delete_job(store, tenant, job_id)  # So that the same request and key can succeed later.
            raise error
        return job_id

    if sum(jobs.count_unfinished(store, tenant).values()) >= (limit := service.settings.max_unfinished_jobs):
        raise HttpError(
            429,
            "too_many_jobs",
            f"You have {limit:,} unfinished jobs, which is the limit. Wait for some to end, or cancel some.",
            {"Retry-After": "10"},
        )
    job_id = jobs.add_job(store, tenant, request, key, is_small=size == "small")
    with logging_with(job_id=job_id):
        try:
            service.queue.put(job_id)
            log_event("job queued", method=request.method)
        except RedisError:
            log.warning("job stored, and will be queued when Redis answers", exc_info=True)
    return job_id
