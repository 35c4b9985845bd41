"""The FastAPI application factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata, resources
from pathlib import Path

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.api import error_handlers
from app.api.auth import AuthMiddleware
from app.api.disconnect import DisconnectMiddleware
from app.api.openapi import install_openapi_generator
from app.api.reader_pool import ReaderPool
from app.api.routes import children, fills, hypergraphs, models, operations, predictions
from app.api.service import Service, WorkflowProducer
from app.api.telemetry import TelemetryMiddleware
from app.settings import Settings
from app.storage.database import Database

_WEB_DIRECTORY = Path(__file__).parents[1] / "web"
_DOCS_STATIC_URL = "/docs/static"
_DESCRIPTION = """Finds the missing hyperedges of a hypergraph.

To try it, run the example of **POST /hypergraphs**, then put the `id` from its response into the examples under
**Predictions**, with `wait` set to 60."""


def create_app(settings: Settings, database: Database, reader_pool: ReaderPool, producer: WorkflowProducer) -> FastAPI:
    """Create the application with its routes, error handlers and middleware."""
    service = Service(settings, database, reader_pool, producer)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.warmup.start()
        yield

    app = FastAPIOffline(
        title="hyperfill",
        version=metadata.version("hyperfill"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,  # `TelemetryMiddleware` strips a trailing slash
        static_url=_DOCS_STATIC_URL,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        openapi_tags=[{"name": name} for name in ("Hypergraphs", "Models", "Predictions", "Fills", "Operations")],
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    routers = [module.router for module in (predictions, operations, models, fills, hypergraphs, children)]
    for router in routers:  # matched in this order
        app.include_router(router)
    app.frontend("/", directory=_WEB_DIRECTORY, fallback=None, check_dir=False)

    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    public_paths = {"/", "/health", "/ready", "/docs", "/openapi.json", *_list_url_paths(_WEB_DIRECTORY, "")}
    public_paths |= _list_url_paths(Path(str(resources.files("fastapi_offline"))) / "static", _DOCS_STATIC_URL)
    error_handlers.register_error_handlers(app, routers)
    install_openapi_generator(app, bool(api_key), public_paths)
    app.add_middleware(DisconnectMiddleware)
    app.add_middleware(AuthMiddleware, api_key=api_key, public_paths=public_paths)
    app.add_middleware(TelemetryMiddleware, metrics=service.metrics)
    return app


def _list_url_paths(directory: Path, prefix: str) -> set[str]:
    return {f"{prefix}/{file.relative_to(directory).as_posix()}" for file in directory.rglob("*")}
