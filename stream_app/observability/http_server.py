"""The HTTP server for `/metrics`, `/healthz` and `/readyz`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from models.errors import TurnstreamError
from stream_app.observability.health import HealthMonitor


def _create_metrics_handler(registry: CollectorRegistry) -> Handler:
    async def handle_request(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return handle_request


def _create_probe_handler(get_error: Callable[[], str | None]) -> Handler:
    async def handle_request(_: web.Request) -> web.Response:
        error = get_error()
        return web.Response(text=f"{error or 'ok'}\n", status=503 if error else 200)

    return handle_request


@asynccontextmanager
async def serve_http(host: str, port: int, health: HealthMonitor, registry: CollectorRegistry) -> AsyncIterator[None]:
    """Serve the metrics in `registry` and the probes of `health` until the context exits."""
    application = web.Application()
    application.router.add_get("/metrics", _create_metrics_handler(registry))
    application.router.add_get("/healthz", _create_probe_handler(health.get_liveness_error))
    application.router.add_get("/readyz", _create_probe_handler(health.get_readiness_error))
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise TurnstreamError(f"cannot use TURNSTREAM_HTTP_PORT={port} on {host}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
