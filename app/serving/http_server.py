"""Run the API with Uvicorn."""

import logging
import socket
import sys

import uvicorn
from starlette.applications import Starlette

_DRAIN_TIMEOUT_SECONDS = 6  # leaves time to stop the workers within Docker's 10-second grace period
log = logging.getLogger(__name__)


def serve_application(app: Starlette, listener: socket.socket) -> None:
    """Serve `app` on `listener` until SIGTERM or SIGINT."""

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.service.job_poller.close()  # otherwise requests with ?wait would delay shutdown
            await super().shutdown(sockets)

    sys.setswitchinterval(0.001)  # bounds how long a compute thread blocks the event loop on the GIL
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_TIMEOUT_SECONDS,
    )
    Server(config).run([listener])
