"""The queue for many machines: RQ on Redis."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from labelflip_worker.errors import SetupError
from labelflip_worker.processes.run_job import Shutdown

QUEUE_NAME = "labelflip"  # A worker on a single queue takes an entry atomically.
TIMEOUT_SECONDS = 1
RECONNECT_SECONDS = 1


def _connect(url: str) -> Redis:
    # A request must not hang on a Redis that is down. The one retry replaces a connection gone stale.
    return Redis.from_url(
        url,
        socket_connect_timeout=TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1),
    )


class RedisQueue:
    def __init__(self, url: str) -> None:
        try:
            (connection := _connect(url)).connection_pool.make_connection()  # This only checks the options.
        except ValueError, TypeError:
            raise SetupError(
                "bad_settings", "LABELFLIP_REDIS_URL has an option that Redis does not take."
            ) from None
        self._queue = Queue(QUEUE_NAME, connection=connection, serializer=JSONSerializer)

    def put(self, job_id: str) -> None:
        # Each entry has an id of its own, so the end of one attempt cannot delete the entry for the next.
        self._queue.enqueue_call(
            "run_job",
            args=(job_id,),
            job_id=f"{job_id}-{secrets.token_hex(4)}",
            timeout=-1,  # The runner applies the limit, which does not count time spent waiting for a store.
            result_ttl=0,
            failure_ttl=60,
        )

    def waiting(self) -> set[str]:
        # A Redis that is full, or a replica, still answers reads.
        self._queue.connection.set(f"{QUEUE_NAME}:writable", 1, ex=60)
        return {entry.partition("-")[0] for entry in self._queue.get_job_ids()}

    def close(self) -> None:
        self._queue.connection.close()


def take_jobs(url: str, shutdown: Shutdown, run_next: Callable[[], None]) -> None:
    """Runs an RQ worker until SIGTERM or SIGINT, outlasting any outage of Redis."""
    busy = False

    class QueueEntry(Job):
        def perform(self) -> None:
            """Whatever function an entry names, only this runs: Redis cannot choose a worker's code."""
            nonlocal busy
            busy = True
            try:
                run_next()
            finally:
                busy = False

    class Worker(SimpleWorker):
        """It does not fork: run_next has a warm child process, and watches it more closely than RQ would."""

        max_connection_wait_time = 2.0

        def request_stop(self, signum: int, frame: FrameType | None) -> None:
            shutdown.begin()
            if not busy:
                raise StopRequested

        def check_for_suspension(self, burst: bool) -> None:
            """RQ calls this before each wait for work, with its own signal handlers in place."""
            if shutdown.has_begun:
                raise StopRequested
            super().check_for_suspension(burst)

        def subscribe(self) -> None:
            """Jobs are cancelled through the database, so RQ's command thread is not needed."""

    while not shutdown.has_begun:
        # Upkeep logs an outage, once.
        with suppress(RedisError, StopRequested), ExitStack() as stack:
            connection = stack.enter_context(_connect(url))
            stack.callback(shutdown.begin_on_signal)  # Between workers, there is no wait to interrupt.
            worker = Worker(
                [QUEUE_NAME],
                connection=connection,
                serializer=JSONSerializer,
                job_class=QueueEntry,
                worker_ttl=45,
            )
            # Connections that are already open keep the short timeout, too short to wait for work with.
            connection.connection_pool.disconnect()
            connection.connection_pool.reset()
            worker.work(logging_level="WARNING")
        if not shutdown.has_begun:
            time.sleep(RECONNECT_SECONDS)
