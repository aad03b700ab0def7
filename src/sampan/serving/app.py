"""What the servers of both jobs share: health, metrics, OpenAPI, errors and listening."""

import signal
import socket
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sampan.core.errors import DataError
from sampan.serving import wire
from sampan.serving.guard import HEALTH, Guard, refusing
from sampan.serving.limits import HEADER_BYTES, Limits, Refusal
from sampan.serving.meters import Meters

KEEP_ALIVE_SECONDS = 75  # Longer than most proxies', so that it is they who close.


def new_app(title: str, meters: Meters, health: Callable[[], dict[str, object]]) -> FastAPI:
    """The interactive pages are off, since they load their scripts from another host."""
    app = FastAPI(
        title=title,
        version=version("sampan"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_route, Refusal: _refused},
    )

    @wire.route(app, "GET", HEALTH, dict[str, Any])
    async def health_check(request: Request) -> Response:
        """It needs no key. The port opens only once the model is compiled."""
        return wire.answer({"status": "ok", **health()})

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(meters.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def guarded(app: FastAPI, key: str | None, limits: Limits, meters: Meters) -> ASGIApp:
    described = app.openapi()  # It is kept, and so these additions are too.
    if key:
        described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        described["security"], described["paths"][HEALTH]["get"]["security"] = [{"key": []}], []
    return Guard(app, key, limits, meters)


def bound(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is met at once. It does not listen yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise DataError(f"{host}, port {port}: {cause}. Change --host or --port.") from None
    return listener


def listen(app: ASGIApp, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT, and then until what is in flight has been answered."""
    config = uvicorn.Config(
        app,
        http=_ShortHeaders,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises them again when it has ended.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    listener.listen(config.backlog)
    host, port = listener.getsockname()[:2]
    on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    server.run([listener])


class _ShortHeaders(HttpToolsProtocol):
    """uvicorn's quickest parser would keep headers of any length."""

    _since_body = 0

    def data_received(self, data: bytes) -> None:
        self._since_body += len(data)
        super().data_received(data)
        if self._since_body > HEADER_BYTES:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._since_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._since_body = 0
        super().on_message_complete()


async def _no_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}. /openapi.json lists this model's routes."
    return wire.error(request.scope["path"], error.status_code, message, dict(error.headers or {}))


async def _refused(request: Request, error: Refusal) -> Response:
    return refusing(request.scope["path"], error)
