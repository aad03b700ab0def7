"""A click model's routes, and the thread that follows its trainer."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field, SkipValidation

from sampan.core.errors import ModelError
from sampan.ranking.live.following import Follower
from sampan.ranking.model import SCORING_BATCH
from sampan.serving import wire
from sampan.serving.app import new_app
from sampan.serving.batching import Batching, Setting
from sampan.serving.limits import Limits, Refusal
from sampan.serving.meters import Meters
from sampan.tables.json_lines import Record, decode

Rows = list[Record]

POLL_SECONDS = 0.2

_log = logging.getLogger(__name__)


class ScoreRequest(wire.Body):
    rows: list[SkipValidation[dict[str, Any]]] = Field(
        description="a list of objects, each with a value, a list or null under a column's name."
    )


class PinRequest(wire.Body):
    version: str = Field(description="DAY/PASS, a day or a checksum; or latest, to follow again.")


class Named(BaseModel):
    version: str = Field(description="What `sampan predict --version` takes.")
    name: str = Field(description="DAY/PASS.")


class Scores(Named):
    scores: list[float] | list[list[float]] = Field(description="A list each for several labels.")


class State(Named):
    pinned: bool
    refused: list[str] = Field(description="Why newer versions are not served.")
    versions: list[Named] = Field(description="Those that can be pinned, the oldest first.")


def click_app(follower: Follower, limits: Limits, meters: Meters, setting: Setting) -> FastAPI:
    def health() -> dict[str, object]:
        if not follower.is_sound:
            raise Refusal(503, "The model's files are damaged. The server's log names them.")
        return {"version": (edition := follower.current).version, "name": edition.name}

    app = new_app("sampan: a click model", meters, health)
    batching = Batching[Rows](len, SCORING_BATCH, limits, meters, setting)
    meters.registry.register(_Versions(follower))
    threading.Thread(target=_follow, args=(follower, setting), name="follower", daemon=True).start()

    def scored(requests: Sequence[Rows]) -> list[dict[str, object]]:
        """A request is one item, and so is never parted between two versions."""
        edition = follower.current
        if edition.scorer.ranker.graph and requests[1:]:  # A user's network may read across rows.
            return [result for each in requests for result in scored([each])]
        rows = [row for each in requests for row in edition.scorer.reader.named(each)]
        scores = edition.score(rows) if rows else np.zeros((0, 1), np.float32)
        ends = np.cumsum([len(each) for each in requests])[:-1]
        parts = np.split(scores.ravel() if scores.shape[1] == 1 else scores, ends)
        return [{"scores": x, "version": edition.version, "name": edition.name} for x in parts]

    def state() -> dict[str, object]:
        offered = [{"version": x.version, "name": x.name} for x in follower.offered()]
        edition, is_pinned = follower.current, follower.pinned is not None
        named = {"version": edition.version, "name": edition.name}
        return named | {"pinned": is_pinned, "refused": follower.refused, "versions": offered}

    def pin(version: str) -> dict[str, object]:
        with setting():
            follower.pin(version)
        return state()

    @wire.route(app, "POST", "/score", Scores, ScoreRequest)
    async def score(request: Request) -> Response:
        """Each row's probability of a click."""
        # Numbers stay as they are written, so that no id passes through a float.
        fields = wire.fields_of(request, lambda body: decode(body.decode()))
        rows = wire.checked(ScoreRequest, fields).rows
        limits.require_batch(len(rows), "rows")
        for number in (n for n, row in enumerate(rows) if not isinstance(row, dict)):
            raise Refusal(422, f"rows[{number}] is no object. Give each row as {{column: value}}.")
        [result] = await batching.results(len(rows), lambda: [rows], scored)
        return wire.answer(result)

    @wire.route(app, "GET", "/version", State)
    async def get_version(request: Request) -> Response:
        """The version that is served, and those that could be."""
        return wire.answer(await asyncio.to_thread(state))

    @wire.route(app, "PUT", "/version", State, PinRequest)
    async def pin_version(request: Request) -> Response:
        """Pin a version, or roll back to it. It answers once that version is served."""
        version = wire.checked(PinRequest, wire.fields_of(request)).version
        try:
            return wire.answer(await asyncio.to_thread(pin, version[:200]))
        except (ModelError, OSError) as error:
            raise Refusal(422, str(error)) from None

    return app


class _Versions(Collector):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def collect(self) -> Iterator[Metric]:
        follower, labels = self._follower, ["version", "name"]
        served = GaugeMetricFamily("sampan_version_info", "The version served.", labels=labels)
        served.add_metric([(edition := follower.current).version, edition.name], 1)
        yield served
        yield GaugeMetricFamily(
            "sampan_version_pinned", "1 if pinned.", follower.pinned is not None
        )
        yield CounterMetricFamily("sampan_versions_refused", "As logged.", follower.refusals)


def _follow(follower: Follower, setting: Setting) -> None:
    with setting():
        while True:
            try:
                is_busy = follower.look()
            except Exception:  # Or the server would go on, and grow stale with no sign of it.
                _log.exception("the folder could not be followed")
                is_busy = False
            time.sleep(0.01 if is_busy else POLL_SECONDS)
