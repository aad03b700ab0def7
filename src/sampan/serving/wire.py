"""JSON in and out: a request's body as a checked object, and answers and errors as responses."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sampan.core.errors import suggest
from sampan.serving.limits import MAX_NESTING, Refusal

Kind = TypeVar("Kind", bound="Body")
Endpoint = Callable[[Request], Awaitable[Response]]

OPENAI = "/v1/"
# Each status, with Text Embeddings Inference's name for it and its meaning here.
STATUSES = {
    401: ("unauthorized", "The API key is missing or wrong."),
    408: ("timeout", "The body came too slowly."),
    413: ("validation", "The body, the batch or a text is too large."),
    422: ("validation", "The body is not what the route takes."),
    424: ("backend", "The model cannot do this."),
    429: ("overloaded", "The queue is full."),
    503: ("unhealthy", "The model's files are damaged, and no sound version is left."),
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class Body(BaseModel):
    """A field's description says what it must be."""

    model_config = ConfigDict(strict=True, extra="forbid")


class Error(BaseModel):
    error: str = Field(description="The cause and the remedy.")
    error_type: str


class OpenAiError(BaseModel):
    class Detail(BaseModel):
        message: str
        type: str
        param: None
        code: int

    error: Detail


def answer(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """A float32 is written with the fewest digits that tell it from its neighbours."""
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(text, status, headers, "application/json")


def error(path: str, status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    kind, _ = STATUSES.get(status, ("request", ""))
    message = message.encode(errors="replace").decode()  # It may quote half of a surrogate pair.
    content: dict[str, object] = {"error": message, "error_type": kind}
    if path.startswith(OPENAI):
        content = {"error": {"message": message, "type": kind, "param": None, "code": status}}
    return answer(content, status, headers or HEADERS.get(status))


def fields_of(request: Request, decode: Callable[[bytes], Any] = orjson.loads) -> dict[str, Any]:
    body: bytes = request.scope["body"].removeprefix(b"\xef\xbb\xbf")
    if body.count(b"[") + body.count(b"{") > MAX_NESTING < (depth := _depth(body)):
        raise Refusal(422, f"The JSON is nested {depth:,} deep, but the limit is {MAX_NESTING}.")
    try:
        fields = decode(body)
    except ValueError as cause:
        raise Refusal(422, f"The body is not JSON in UTF-8 ({cause}). Send one object.") from None
    if not isinstance(fields, dict):
        raise Refusal(422, "The body is JSON, but not an object. /openapi.json has the fields.")
    return fields


def checked(kind: type[Kind], fields: dict[str, Any]) -> Kind:
    for name in fields.keys() - kind.model_fields.keys():
        known = f"{suggest(name[:60], kind.model_fields, 0.6)} It takes {list(kind.model_fields)}."
        raise Refusal(422, f"The route has no field {name!r:.60}.{known}")
    try:
        return kind.model_validate(fields)
    except ValidationError as wrong:
        name = str(wrong.errors(include_input=False)[0]["loc"][0])
        found = f"{fields[name]!r:.60}" if name in fields else "missing"
        wanted = kind.model_fields[name].description
        raise Refusal(422, f"{name} is {found}, but it must be {wanted}") from None


def route(
    app: FastAPI, method: str, path: str, result: Any, body: type[Body] | None = None
) -> Callable[[Endpoint], Endpoint]:
    """`result` and `body` are for OpenAPI. An endpoint reads its own body, in less time."""
    failure = OpenAiError if path.startswith(OPENAI) else Error
    statuses = STATUSES if body else (401, 413, 503)
    content = {"application/json": {"schema": body.model_json_schema()}} if body else None
    return app.api_route(
        path,
        methods=[method],
        response_model=result,
        responses={x: {"model": failure, "description": STATUSES[x][1]} for x in statuses},
        openapi_extra={"requestBody": {"required": True, "content": content}} if content else None,
    )


def _depth(body: bytes) -> int:
    """Without parsing, which would recurse."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    steps = np.frombuffer(outside_strings.translate(_STEPS), np.int8)
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
