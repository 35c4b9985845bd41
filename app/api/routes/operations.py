"""Health, readiness and metrics routes."""

from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.api.schemas.common import HealthResponse, ReadinessResponse
from app.api.service import Service
from app.errors import UnavailableError
from app.storage import workers
from app.storage.database import TRANSIENT_DATABASE_ERRORS
from app.storage.jobs import FILLS, MODELS, JobStatus

router = APIRouter(tags=["Operations"])


@router.get("/health", name="health")
async def get_health() -> HealthResponse:
    """Liveness probe. Accesses neither the database nor any model."""
    return HealthResponse()


@router.get("/ready", name="ready")
async def get_readiness(request: Request) -> ReadinessResponse:
    """Readiness probe. Returns 503 unless the database responds, warm-up has finished and a worker is running."""
    service = Service.from_request(request)
    worker_count = await _count_workers(service)
    if not service.warmup.is_done:
        raise UnavailableError("The service is warming up.", code="warming_up")
    if not worker_count:
        raise UnavailableError("No worker is running, so jobs will wait.", code="no_worker")
    return ReadinessResponse(workers=worker_count)


@router.get("/metrics", name="metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> PlainTextResponse:
    """Get metrics in the Prometheus text format."""
    service = Service.from_request(request)
    gauges = service.metrics
    gauges.cache_bytes.set(service.predictors.nbytes)
    try:
        gauges.workers.set(await _count_workers(service))
        model_counts, fill_counts = (
            await service.run_query(MODELS.count_by_status),
            await service.run_query(FILLS.count_by_status),
        )
    except TRANSIENT_DATABASE_ERRORS:
        gauges.database_up.set(0)
    else:
        gauges.database_up.set(1)
        for status in get_args(JobStatus):
            gauges.models.labels(status).set(model_counts.get(status, 0))
            gauges.fills.labels(status).set(fill_counts.get(status, 0))
    return PlainTextResponse(generate_latest(gauges.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _count_workers(service: Service) -> int:
    return len(await service.run_query(workers.list_live_hosts, service.settings.worker_timeout_seconds))
