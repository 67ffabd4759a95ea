"""The `labelflip serve` process."""

import signal
import tempfile
from types import FrameType

import uvicorn
from anyio import to_thread

from labelflip_service.http.app import create_app
from labelflip_service.http.service import open_service
from labelflip_service.http.shares import Shares
from labelflip_worker.logs import log_event
from labelflip_worker.processes.run_job import Shutdown
from labelflip_worker.settings import Settings


def serve(settings: Settings, host: str, port: int) -> None:
    """Answers requests until SIGTERM or SIGINT."""
    shutdown = Shutdown(settings.shutdown_seconds)

    class Server(uvicorn.Server):
        async def main_loop(self) -> None:
            # No request waits for a thread that another tenant's requests hold.
            to_thread.current_default_thread_limiter().total_tokens = 2 * settings.max_requests + 40
            address = f"[{host}]" if ":" in host else host
            log_event(f"Serving on http://{address}:{port}: open it in a browser, or see /docs for the API")
            await super().main_loop()

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            shutdown.begin()
            super().handle_exit(sig, frame)

    app = create_app()
    server = Server(
        uvicorn.Config(
            app,
            host=host,
            port=port,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            # Longer than clients keep an idle connection, so that they never send on one as it closes.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(settings.shutdown_seconds) + 2,
        )
    )
    # Uvicorn raises the signal again when it is done, which would otherwise skip the clean-up below.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    with open_service(settings, host, shutdown) as service:
        tempfile.tempdir = str(service.scratch)  # Large answers wait there, rather than in memory.
        app.state.service, app.state.requests = service, Shares(settings.max_requests, "open requests")
        server.run()
    log_event("service stopped")
