"""What every request passes before its route: the key, the queue's length and the body's size."""

import asyncio
import hmac
import time
from collections.abc import Awaitable

from fastapi import FastAPI, Request, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from sampan.core.errors import DataError, IndexRangeError, NonFiniteError, SampanError, ShapeError
from sampan.serving import wire
from sampan.serving.limits import BODY_SECONDS, Limits, Refusal, overloaded
from sampan.serving.meters import Meters

HEALTH = "/health"
GONE = 499  # nginx's number, which only the metrics see.
# What a caller's own input can cause. Any other error of ours is the model's files'.
OF_THE_INPUT = DataError, IndexRangeError, NonFiniteError, ShapeError


class Guard:
    """It leaves the whole body in the scope. A request with none takes no place in the queue.

    One with a body goes straight to its endpoint. FastAPI's layers have nothing left to do for it,
    and would take a third of the event loop's time.
    """

    def __init__(self, app: FastAPI, key: str | None, limits: Limits, meters: Meters) -> None:
        self._app, self._limits, self._meters = app, limits, meters
        routes = [x for x in app.routes if isinstance(x, Route)]
        self._routes = {x.path for x in routes}
        self._endpoints = {
            (method, x.path): x.endpoint for x in routes for method in x.methods or ()
        }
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
        except (Refusal, SampanError, MemoryError) as error:
            await refusing(path, error)(scope, receive, noting)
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
        endpoint = self._endpoints.get((scope["method"], scope["path"]))
        if not endpoint or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        self._require_size(int(headers.get(b"content-length", 0)))
        if self._queued >= self._limits.queue:
            raise overloaded(f"it has {self._queued:,} requests, which is --max-queue")
        body = bytearray()
        self._queued += 1
        try:
            await self._read(receive, body)
            response = await _while_wanted(
                endpoint(Request({**scope, "body": bytes(body)})), receive
            )
            await response(scope, receive, send)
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


async def _while_wanted(answer: Awaitable[Response], receive: Receive) -> Response:
    """The work is dropped if its caller hangs up, or each retry would add to the load."""

    async def watch() -> None:
        await receive()  # After the body, the only message is that of a closed connection.
        wait.reschedule(0)

    try:
        async with asyncio.timeout(None) as wait:
            watcher = asyncio.create_task(watch())
            try:
                return await answer
            finally:
                watcher.cancel()
    except TimeoutError:
        raise Refusal(GONE, "The caller has gone.") from None


def refusing(path: str, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return wire.error(path, error.status, str(error))
    if isinstance(error, MemoryError):
        return wire.error(path, 429, "The server is out of memory. Send less, or try again later.")
    return wire.error(path, 422 if isinstance(error, OF_THE_INPUT) else 503, str(error))
