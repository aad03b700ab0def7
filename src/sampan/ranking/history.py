"""`metrics.jsonl`: a line for each pass and epoch of a run. docs/formats.md gives the format."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from sampan.core.device import current_device
from sampan.core.errors import DataError
from sampan.core.system import atomic_write
from sampan.distributed.world import current
from sampan.ranking.metrics import ONE_CLASS_AUC, Metrics
from sampan.ranking.table import SparseTable
from sampan.ranking.workers.agreement import total
from sampan.tables import Format, Location, Reading
from sampan.tables.locations import is_url

HISTORY, FORMAT, VERSION = "metrics.jsonl", "sampan-metrics", 1
NAMED_FILES = 8
# The device's timers, by the part of a run that each belongs to.
PARTS = {
    "load": ["load"],
    "train": ["train"],
    "score": ["infer"],
    "table": ["pull_table", "push_table", "shrink"],
    "save": ["save"],
}

Event = Literal["pass", "epoch", "end"]
Item = TypeVar("Item")

_log = logging.getLogger(__name__)


class Sample(BaseModel):
    """Some of the files that a curve was measured on, in which a report can shuffle the slots."""

    files: list[str]
    is_held_out: bool
    format: Format
    encoding: str
    skip_bad_lines: int

    @classmethod
    def of(cls, files: Sequence[Location], reading: Reading, *, is_held_out: bool) -> Self | None:
        local = (Path(x) for x in files[:NAMED_FILES] if not is_url(x))  # A URL may hold a secret.
        names = [str(path.resolve()) for path in local if path.is_file()]
        return cls(files=names, is_held_out=is_held_out, **vars(reading)) if names else None


class Line(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: str = FORMAT
    version: int = VERSION
    event: Event
    name: str  # As a checkpoint that is saved there is named.
    rows: int | None = None
    logloss: float | None = None
    auc: float | None = None
    copc: float | None = None
    valid_rows: int | None = None
    valid_logloss: float | None = None
    valid_auc: float | None = None
    valid_copc: float | None = None
    is_best: bool | None = None
    keys: int
    table_bytes: int
    seconds: dict[str, float]
    curve: list[tuple[float, float, float]] | None = None
    sample: Sample | None = None

    def __bytes__(self) -> bytes:
        return f"{self.model_dump_json(exclude_none=True)}\n".encode()


class History:
    """Every worker calls it, and the first writes. With no folder, it keeps the `lines` itself.

    A run that goes on from the checkpoint `resumed` drops the lines that came after it.
    """

    def __init__(self, folder: Path | None, resumed: str | None, board: Path | None) -> None:
        self.lines: list[Line] = []
        self._folder, self._is_begun, self._device = folder, False, current_device()
        self._is_silent = bool(current().rank)
        if folder and not self._is_silent and is_foreign(folder):
            message = "warning: %s is not sampan's, and is left alone. Move it, to get ours."
            _log.warning(message, folder / HISTORY)
            self._folder = None
        if self._folder and resumed and not self._is_silent:
            self.lines = _up_to(read_history(self._folder, strict=False), resumed)
        self._board = None
        if board and not self._is_silent:
            from sampan.ranking.boards import Board

            self._board = Board(board, self.lines)
        self._then, self._spent = time.perf_counter(), self._timers()

    def add(
        self,
        event: Event,
        name: str,
        table: SparseTable,
        own: Metrics | None = None,
        valid: Metrics | None = None,
        **more: Any,
    ) -> None:
        keys, size = total(len(table)), total(table.nbytes + table.disk_bytes)
        if self._is_silent:
            return
        more |= _figures(own) | {f"valid_{name}": x for name, x in _figures(valid).items()}
        line = Line(
            event=event, name=name, keys=keys, table_bytes=size, seconds=self._lap(), **more
        )
        self.lines.append(line)
        if self._board:
            self._board.add(line)
        if self._folder:
            self._write(self._folder)

    def _write(self, folder: Path) -> None:
        try:
            if self._is_begun:
                with (folder / HISTORY).open("ab") as file:
                    file.writelines(map(bytes, self.lines))
            else:
                write_history(folder, self.lines)
            self.lines, self._is_begun = [], True
        except OSError as error:  # The model matters more, and its save will meet the same fault.
            _log.warning("warning: %s: a line has to wait (%s).", folder / HISTORY, error.strerror)

    def _lap(self) -> dict[str, float]:
        """The seconds since the last line, by part."""
        now, spent = time.perf_counter(), self._timers()
        parts = {part: spent[part] - self._spent[part] for part in PARTS}
        parts["other"] = max(0.0, now - self._then - sum(parts.values()))
        self._then, self._spent = now, spent
        return {part: round(seconds, 4) for part, seconds in parts.items()}

    def _timers(self) -> dict[str, float]:
        return {part: sum(self._device.seconds[x] for x in own) for part, own in PARTS.items()}


def awaited(items: Iterable[Item]) -> Iterator[Item]:
    """The wait for each counts as loading. None is held while the next comes."""
    each, timer = iter(items), current_device().timer

    def following() -> Item:
        with timer("load"):
            return next(each)

    with suppress(StopIteration):
        while True:
            yield following()


def read_history(folder: Path, *, strict: bool = True) -> list[Line]:
    """A last line that has no end is still being written, or was cut short by a kill."""
    path, lines = folder / HISTORY, []
    for number, text in enumerate(path.read_bytes().splitlines(True) if path.exists() else (), 1):
        try:
            lines.append(Line.model_validate_json(text.removeprefix(b"\xef\xbb\xbf")))
        except ValidationError as error:
            if strict and text.strip() and text.endswith((b"\n", b"\r")):
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
                raise DataError(f"{path}:{number}: {cause}. Mend or delete the line.") from None
    if newer := {line.version for line in lines} - {VERSION}:
        raise DataError(
            f"{path}: it has format version {max(newer)}, but this sampan reads version {VERSION}. "
            "Upgrade sampan."
        )
    return lines


def write_history(folder: Path, lines: Sequence[Line]) -> None:
    if not lines:
        return (folder / HISTORY).unlink(missing_ok=True)
    with atomic_write(folder / HISTORY, durable=False) as file:
        file.writelines(map(bytes, lines))


def is_foreign(folder: Path) -> bool:
    """Other tools write files of the same name."""
    with suppress(FileNotFoundError), (folder / HISTORY).open("rb") as file:
        return bool((start := file.read(4096)).strip()) and FORMAT.encode() not in start
    return False


def _up_to(lines: list[Line], name: str) -> list[Line]:
    places = [place for place, line in enumerate(lines) if line.name == name]
    return lines[: places[-1] + 1] if places else lines


def _figures(metrics: Metrics | None) -> dict[str, float]:
    """Without those that have no value."""
    every = vars(metrics) if metrics else {}
    return {name: x for name, x in every.items() if math.isfinite(x) and x != ONE_CLASS_AUC}
