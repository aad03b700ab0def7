"""A log as a series of passes: records whose keys are numbered, so that a step hashes nothing."""

import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import takewhile

import numpy as np
import pyarrow as pa

from sampan.core.errors import EmptyFileError
from sampan.distributed.world import current
from sampan.ranking.logs.chunks import Chunk, Needs, as_pass, gather
from sampan.ranking.logs.opening import LogFile
from sampan.ranking.logs.schema import Schema
from sampan.ranking.logs.slot_records import SlotReader
from sampan.ranking.logs.table_records import TableReader
from sampan.ranking.records import Records
from sampan.ranking.settings import Settings
from sampan.tables import BadLines, Table
from sampan.tables.parts import divide
from sampan.tables.table import agree_on_types

# Where scoring's passes end changes no result, and short ones keep memory low and progress fine.
SCORING_PASS_ROWS = 1 << 16


class Log:
    """Files read under a schema. Each iteration gives the same passes, and loads one ahead.

    A log that fits in one pass is read only once. If it is not `labelled`, its labels are zeros,
    its weights are ones, and a bad line that is skipped keeps its place. A file that lacks the
    schema's weight gets ones too, unless the log `needs_weight`, as one to train on does.

    The columns in `keep` come in `Records.kept`, under the names given: as text, or if `typed`
    and the files agree, as Parquet stores them. A slot's values are joined by spaces.

    Of several workers, each reads its own part of the files, in passes of `pass_rows`. They iterate
    together and get as many passes, some of which may be empty.
    """

    def __init__(
        self,
        files: Sequence[LogFile],
        schema: Schema,
        *,
        labelled: bool = True,
        pass_rows: int = Settings.pass_rows,
        needs_weight: bool = False,
        keep: Sequence[str] = (),
        typed: bool = False,
    ) -> None:
        self._path, self._slots = files[0].path, tuple(schema.slots)
        self._labelled, self._pass_rows = labelled, pass_rows
        self._only_pass: Records | None = None
        self.bad_lines = BadLines(files[0].reading.skip_bad_lines)
        is_typed = agree_on_types([file for file in files if isinstance(file, Table)], keep)
        needs = Needs(labelled, needs_weight, keep, typed and is_typed)
        self._readers = [
            TableReader(file, schema, needs, self.bad_lines)
            if isinstance(file, Table)
            else SlotReader(file, schema, needs, self.bad_lines)
            for file in files
        ]
        self._world = world = current()
        self._parts = divide([file.path for file in files], world.rank, world.size)

    def __iter__(self) -> Generator[Records, None, None]:
        if self._only_pass is not None:
            yield self._only_pass
            return
        stop = threading.Event()
        with closing(self.read(stop)) as passes, ThreadPoolExecutor(1) as loader:
            try:
                # Allocators keep memory by thread, so the loader takes the first pass too.
                pa.default_memory_pool().release_unused()
                records, count = self._agreed(loader.submit(_next, passes).result()), 0
                if records is None:
                    self._refuse_empty()
                while records is not None:
                    coming = loader.submit(_next, passes)
                    yield records
                    previous, records, count = records, self._agreed(coming.result()), count + 1
                    if count == 1 and records is None:
                        self._only_pass = previous
                    del previous
            finally:
                stop.set()

    def read(self, stop: threading.Event | None = None) -> Generator[Records, None, None]:
        """This worker's passes, each loaded only when it is asked for. It needs no other worker,
        so it may run on any thread; `bad_lines.add_up` is then left to the caller."""
        chunks = takewhile(lambda _: not (stop and stop.is_set()), self._chunks())
        is_empty = True
        for records in gather(chunks, self._slots, self._pass_rows):
            is_empty = False
            yield records
            del records  # Or it would be held while the next loads.
        if is_empty and self._world.size > 1:
            yield self._empty()
        elif is_empty:
            self._refuse_empty()

    def first(self) -> Records:
        """The first pass of `read`."""
        records = _next(self.read())
        assert records is not None
        return records

    def _chunks(self) -> Iterator[Chunk]:
        for place, part in self._parts.items():
            yield from self._readers[place].chunks(part)

    def _agreed(self, records: Records | None) -> Records | None:
        """None only once no worker has rows left."""
        self.bad_lines.add_up(self._world)
        if not self._world.sum(np.array([len(records or ())]))[0]:
            return None
        return records or self._empty()

    def _empty(self) -> Records:
        return as_pass(self._readers[0].blank(), self._slots)

    def _refuse_empty(self) -> None:
        if self._labelled:
            raise EmptyFileError(
                f"{self._path}: there are no rows. Check the step that wrote the file."
            )


def _next(passes: Iterator[Records]) -> Records | None:
    records = next(passes, None)
    pa.default_memory_pool().release_unused()  # Or it would stay while the loader is idle.
    return records
