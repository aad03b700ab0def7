"""What every request passes before its route: the key, the queue's length and the body's size."""

import asyncio
import hmac
import time
from collections.abc import Container

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sampan.serving import wire
from sampan.serving.limits import BODY_SECONDS, Limits, Refusal, overloaded
from sampan.serving.meters import Meters

HEALTH = "/health"


class Guard:
    """It leaves the whole body in the scope. A request with none takes no place in the queue."""

    def __init__(
        self, app: ASGIApp, key: str | None, limits: Limits, meters: Meters, routes: Container[str]
    ) -> None:
        self._app, self._limits, self._meters, self._routes = app, limits, meters, routes
        self._key = None if key is None else key.encode(errors="surrogateescape")
        self._queued = self._held = 0
        meters.queued.set_function(lambda: self._queued)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, status, started = scope["path"], 500, time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(scope, receive, noting)
        except Refusal as refusal:
            await wire.error(path, refusal.status, str(refusal))(scope, receive, noting)
        finally:
            route = path if path in self._routes else "other"  # Or callers could make up labels.
            self._meters.requests.labels(route, status).inc()
            self._meters.seconds.labels(route).observe(time.perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if self._key and scope["path"] != HEALTH:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if not (hmac.compare_digest(key.strip(), self._key) and scheme.lower() == b"bearer"):
                raise Refusal(
                    401, "The API key is missing or wrong. Send Authorization: Bearer KEY"
                )
        if scope["method"] not in ("POST", "PUT"):
            return await self._app(scope, receive, send)
        self._require_size(int(headers.get(b"content-length", 0)))
        if self._queued >= self._limits.queue:
            raise overloaded(f"it has {self._queued:,} requests, which is --max-queue")
        body = bytearray()
        self._queued += 1
        try:
            await self._read(receive, body)
            await self._app({**scope, "body": bytes(body)}, receive, send)
        finally:
            self._queued, self._held = self._queued - 1, self._held - len(body)

    async def _read(self, receive: Receive, body: bytearray) -> None:
        message: Message = {"more_body": True}
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while message.get("more_body"):
                    message = await receive()
                    body += (more := message.get("body", b""))
                    self._held += len(more)
                    self._require_size(len(body))
                    if self._held > self._limits.held_bytes:
                        raise overloaded(f"its bodies have over {self._limits.held_bytes:,} bytes")
        except TimeoutError:
            raise Refusal(408, f"The body took over {BODY_SECONDS:g} s. Send it again.") from None

    def _require_size(self, size: int) -> None:
        if size > (limit := self._limits.body_bytes):
            raise Refusal(
                413,
                f"The body has more than the limit of {limit:,} bytes. Send less at a time, or "
                "raise --max-body.",
            )
