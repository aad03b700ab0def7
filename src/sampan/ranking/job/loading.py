"""A job's passes as records. The first worker looks at the folders, and all load their share."""

import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from sampan.core.errors import EmptyFileError
from sampan.distributed.world import current
from sampan.ranking.job.arrivals import Arrival, Arrivals, Pass
from sampan.ranking.job.config import Config
from sampan.ranking.job.keeping import Say
from sampan.ranking.logs.guessing import guess_schema
from sampan.ranking.logs.opening import LogFile, open_like, open_logs
from sampan.ranking.logs.passes import Log
from sampan.ranking.logs.schema import Schema
from sampan.ranking.progress import Place
from sampan.ranking.records import Records
from sampan.ranking.settings import Settings
from sampan.ranking.workers.agreement import by_first, total


class Loaded(NamedTuple):
    missing: list[str]
    schema: Schema | None = None
    log: Iterable[Records] | None = None  # None if it has no rows; a list if all are in memory.
    files: Sequence[str] = ()


class Begun(NamedTuple):
    schema: Schema
    log: Log
    first: Records


class Loader:
    def __init__(self, config: Config, say: Say) -> None:
        self._config, self._say, self._arrivals = config, say, Arrivals(config.schedule)
        self._schema: Schema | None = None  # The first rows decide it.
        self._rows = config.settings.pass_rows

    def take_up(self, schema: Schema, settings: Settings) -> None:
        self._schema, self._rows = schema, settings.pass_rows

    def passes(self, place: Place) -> Generator[tuple[Pass, Loaded], None, None]:
        """Those after `place`. The next loads while one trains, if it has come."""
        own, ahead = self._arrivals.passes(place), list[tuple[Arrival, Future[Begun | None]]]()
        agreed = iter(partial(by_first, lambda: next(own, None), Pass | None), None)
        with ThreadPoolExecutor(1) as thread:
            for due, coming in pairwise(chain(agreed, [None])):
                assert due
                arrival = ahead[0][0] if ahead else self._waited(due)
                loaded = self._settled(
                    arrival, ahead.pop()[1].result() if ahead else self._begun(arrival)
                )
                if coming and isinstance(loaded.log, list) and (next_up := self._look(coming)):
                    ahead.append((next_up, thread.submit(self._begun, next_up)))
                yield due, loaded
                del loaded

    def _look(self, coming: Pass) -> Arrival | None:
        return by_first(partial(self._arrivals.look, coming), Arrival | None)

    def _waited(self, due: Pass) -> Arrival:
        if not (arrival := self._look(due)):
            self._say(f"{due.name}: waiting")
        while not arrival:
            time.sleep(self._config.schedule.poll_seconds)
            arrival = self._look(due)
        return arrival

    def _begun(self, arrival: Arrival) -> Begun | None:
        """It needs no other worker, so it may run on any thread."""
        with suppress(EmptyFileError):
            if files := [file for path in arrival.files if (file := self._opened(path))]:
                schema = self._schema or guess_schema(files, self._config.columns.choices)
                log = Log(files, schema, pass_rows=self._rows, needs_weight=True)
                return Begun(schema, log, log.first())
        return None

    def _opened(self, path: str) -> LogFile | None:
        schema, reading = self._schema, self._config.run.reading
        with suppress(EmptyFileError):
            return open_like(path, schema, reading) if schema else open_logs([path], reading)[0]
        return None

    def _settled(self, arrival: Arrival, begun: Begun | None) -> Loaded:
        if begun:
            begun.log.bad_lines.add_up(current())
        if not begun or not total(len(begun.first)):
            return Loaded(arrival.missing)
        self._schema, has_more = begun.schema, total(len(begun.first) == self._rows)
        log = begun.log if has_more else [begun.first]
        return Loaded(arrival.missing, begun.schema, log, arrival.files)
