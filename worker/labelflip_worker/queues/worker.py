"""The `labelflip worker` process."""

from contextlib import closing
from pathlib import Path

from labelflip_worker.errors import SetupError
from labelflip_worker.logs import log_event
from labelflip_worker.processes.run_job import Shutdown
from labelflip_worker.processes.workplace import Workplace
from labelflip_worker.queues import rq
from labelflip_worker.queues.upkeep import upkeep
from labelflip_worker.scratch import scratch_folder
from labelflip_worker.settings import Settings
from labelflip_worker.store import open_store


def run_worker(settings: Settings, health_file: Path | None) -> None:
    """Runs jobs from Redis until SIGTERM or SIGINT."""
    if settings.redis_url is None:
        raise SetupError(
            "no_redis",
            "A worker needs LABELFLIP_REDIS_URL. Without Redis, `labelflip serve` runs queued jobs itself.",
        )
    url = settings.redis_url.get_secret_value()
    shutdown = Shutdown(settings.shutdown_seconds)
    shutdown.begin_on_signal()
    with (
        open_store(settings) as store,
        scratch_folder(settings.data_dir) as scratch,
        closing(Workplace(store, scratch, shutdown)) as workplace,
        closing(rq.RedisQueue(url)) as queue,
        upkeep(store, queue, health_file.touch if health_file else lambda: None),
    ):
        log_event("worker ready")
        rq.take_jobs(url, shutdown, workplace.run_next)
    log_event("worker stopped")
