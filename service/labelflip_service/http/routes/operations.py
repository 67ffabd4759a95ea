"""Health, limits and metrics."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select

from labelflip.results import Record
from labelflip_service.http.errors import RETRY_SOON, HttpError, documented
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_worker.logs import log
from labelflip_worker.settings import ServiceLimits

router = api_router("operations")
probes = APIRouter(tags=["operations"], responses=documented(403))


class Health(Record):
    status: Literal["ok"]


@probes.get("/healthz")
async def check_health() -> Health:
    """The process is up. Needs no key."""
    return Health(status="ok")


@probes.get("/readyz", responses=documented(503))
def check_readiness(service: CurrentService) -> Health:
    """The database, the file store and the queue all answer. Needs no key."""

    def check_database() -> None:
        with service.store.database.write() as connection:
            connection.scalar(select(1))

    checks: dict[str, Callable[[], object]] = {
        "The database does not answer.": check_database,
        "The file store does not answer.": service.store.files.check,
        "Redis is down or full. Queued jobs are accepted, and run when it is back.": service.queue.waiting,
    }
    faults = []
    for fault, check in checks.items():
        try:
            check()
        except Exception:
            log.warning(fault, exc_info=True)
            faults.append(fault)
    if faults:
        raise HttpError(503, "not_ready", " ".join(faults), RETRY_SOON)
    return Health(status="ok")


@router.get("/v1/limits")
async def get_limits(service: CurrentService) -> ServiceLimits:
    """Each is set by the environment variable LABELFLIP_ plus its name in capitals."""
    return service.settings.limits


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(service: CurrentService, tenant: Tenant) -> Response:
    """In Prometheus's text format. Among several tenants, only LABELFLIP_METRICS_TENANT may read it."""
    if len(set(service.keys.values())) > 1 and tenant != service.settings.metrics_tenant:
        raise HttpError(
            403,
            "not_operator",
            "The metrics count every tenant's work. Give Prometheus a tenant of its own, and name that in "
            "LABELFLIP_METRICS_TENANT.",
        )
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
