"""Training on Zipf keys with a table five times its cap, and with no cap. Linux only.

The table's files are written out and dropped from the page cache within each pass's time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import THREADS
from benchmarks.click_log import DENSE, SLOTS
from benchmarks.paired import print_table, speedup
from benchmarks.processes import (
    afresh,
    apart,
    command,
    drop_from_cache,
    megabytes,
    read_from_disk,
    resident,
)
from benchmarks.table import LAYOUT, SPREAD
from sampan.ranking.fitting import Fitter
from sampan.ranking.model import OnRows, Ranker
from sampan.ranking.records import Column, Records
from sampan.ranking.retention import Retention
from sampan.ranking.settings import Architecture, Settings
from sampan.ranking.table.checkpoints import load_checkpoint, save_checkpoint
from sampan.ranking.table.merging import merge
from sampan.ranking.table.shrinking import shrink
from sampan.runtime import threads

SETTINGS = Settings(Architecture.DNN, (128, 64), LAYOUT.embedx_dim)
SKEW, TIMES_THE_CAP, ALLOWANCE = 1.15, 5, 300_000_000
UNTIMED, TIMED = 5, 8  # Passes. The first bring the table to five times its cap.
LOG_PASSES = 3


class Trained(NamedTuple):
    seconds: float
    peak: int
    table_bytes: int
    pass_bytes: int
    saved: set[str]  # The files' names, which are their checksums.


class ColdFitter(Fitter):
    """It leaves none of the table's files in the page cache, and notes the latest pass's sizes."""

    table_bytes = pass_bytes = 0

    def train_pass(self, records: Records, on_rows: OnRows | None = None) -> float:
        table = self.model.table
        drop_from_cache(run.file for run in table.runs)
        loss = super().train_pass(records, on_rows)
        drop_from_cache(run.file for run in table.runs)  # So that the pass pays for its writes.
        held = sum(x.values.nbytes for x in (records.rows, *records.columns.values()))
        ColdFitter.pass_bytes = held + len(records.keys) * (8 + 4 * table.layout.width)
        ColdFitter.table_bytes = table.nbytes
        return loss


class Training:
    """The one of this process."""

    fitter: ColdFitter

    @classmethod
    def start(cls, cap: int | None) -> None:
        cls.fitter = ColdFitter(Ranker(SETTINGS, SLOTS, DENSE, table_memory=cap))

    @classmethod
    def one_pass(cls, folder: Path, number: int) -> float:
        with threads.limit(THREADS):
            return timeit(partial(cls.fitter.train_pass, read_pass(folder, number)), number=1)

    @classmethod
    def sizes(cls) -> tuple[int, int, int, int]:
        return cls.fitter.table_bytes, cls.fitter.pass_bytes, resident()[1], read_from_disk()

    @classmethod
    def upkeep(cls, saved: Path) -> list[str]:
        table = cls.fitter.model.table
        steps = (
            lambda: save_checkpoint(table, saved),
            lambda: shrink(table, Retention()),
            lambda: merge(table, saved, "weighted"),
            lambda: (table.close(), load_checkpoint(saved, like=table)),
        )
        return [*(f"{timeit(step, number=1):.1f}" for step in steps), *megabytes(resident()[1])]


def main() -> None:
    with TemporaryDirectory() as name:
        afresh(write_passes, folder := Path(name))
        passes(folder)
        afresh(write_logs, folder)
        commands(folder)


def passes(folder: Path) -> None:
    """The two tables have a process each, and take turns at each pass."""
    with apart() as free, apart() as capped:
        free(Training.start, None)
        for number in range(UNTIMED):
            free(Training.one_pass, folder, number)
        capped(Training.start, cap := free(Training.sizes)[0] // TIMES_THE_CAP)
        for number in range(UNTIMED):
            capped(Training.one_pass, folder, number)
        seconds: dict[Callable[..., Any], list[float]] = {free: [], capped: []}
        for number in range(UNTIMED, UNTIMED + TIMED):
            for each in (capped, free) if number % 2 else (free, capped):
                seconds[each].append(each(Training.one_pass, folder, number))

        table_bytes, pass_bytes, free_peak, _ = free(Training.sizes)
        *_, peak, read = capped(Training.sizes)
        first, last, passing = megabytes(cap * TIMES_THE_CAP, table_bytes, pass_bytes)
        print(f"\n## `dnn` 128,64 on {TIMED} passes of {SETTINGS.pass_rows:,} rows, {passing} MB")
        print(f"The table grows from {first} to {last} MB. Read from disk: {read / 1e6:,.0f} MB.")
        rates = [f"{TIMED * SETTINGS.pass_rows / sum(each):,.0f}" for each in seconds.values()]
        shown, *peaks, limit = megabytes(cap, free_peak, peak, limit_of(cap, pass_bytes))
        rows = [
            ["none", rates[0], "", peaks[0], ""],
            [shown, rates[1], speedup(seconds[capped], seconds[free]), peaks[1], limit],
        ]
        print_table(["Cap, MB", "Rows a second", "Speed", "Peak, MB", "Limit"], rows)

        header = ["Cap, MB", "Save, s", "Shrink, s", "Merge, s", "Load, s", "Peak, MB"]
        sides = {"none": free, shown: capped}
        print_table(header, ([x, *run(Training.upkeep, folder / x)] for x, run in sides.items()))
        require_same(*(_names(folder / name) for name in sides))


def commands(folder: Path) -> None:
    def runs() -> Iterator[list[str]]:
        for title, options in {
            "one epoch": ["--epochs", 1],
            "two, with --valid": ["--epochs", 2, "--valid", folder / "valid"],
        }.items():
            free = afresh(train_command, folder, *options)
            cap = free.table_bytes // TIMES_THE_CAP
            capped = afresh(train_command, folder, *options, "--table-memory", cap)
            yield from ([title, *row] for row in compared(free, capped, cap))

    print(f"\n## `sampan train` on {LOG_PASSES} passes of Parquet, with loading and saving")
    print_table(["Run", "Cap, MB", "Seconds", "Speed", "Peak, MB", "Limit"], runs())


def compared(free: Trained, capped: Trained, cap: int) -> Iterator[list[str]]:
    require_same(free.saved, capped.saved)
    shown, limit = megabytes(cap, limit_of(cap, free.pass_bytes))
    for run, size, most in ((free, "none", ""), (capped, shown, limit)):
        times = f"{run.seconds:.1f}", f"{free.seconds / run.seconds:.2f}x"
        yield [size, *times, *megabytes(run.peak), most]


def limit_of(cap: int, pass_bytes: int) -> int:
    return cap + 2 * pass_bytes + ALLOWANCE


def require_same(free: set[str], capped: set[str]) -> None:
    if capped != free:
        raise RuntimeError("the cap changed the saved bytes")


def write_passes(folder: Path) -> None:
    """Unlike the click benchmark's, the slots' vocabularies have no end, so the table grows."""
    random, rows = np.random.default_rng(0), SETTINGS.pass_rows
    for number in range(UNTIMED + TIMED):
        ids = random.zipf(SKEW, (rows, SLOTS)).astype(np.uint64)
        records = Records.from_arrays((ids * SLOTS + np.arange(SLOTS, dtype=np.uint64)) * SPREAD)
        label = random.binomial(1, 0.1 + 0.3 * (ids[:, :1] % 2)).astype(np.float32)
        dense = random.standard_normal((rows, DENSE), np.float32)
        np.savez(folder / str(number), records.keys, records.rows.values, dense, label)


def read_pass(folder: Path, number: int) -> Records:
    keys, rows, dense, label = np.load(folder / f"{number}.npz").values()
    columns = {"dense": Column(dense), "label": Column(label)}
    return Records(len(label), tuple(map(str, range(SLOTS))), keys, Column(rows), columns)


def write_logs(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def table(number: int) -> pa.Table:
        records = read_pass(folder, number)
        ids = records.keys[records.rows.values].reshape(-1, SLOTS)
        return pa.table(
            {"click": records.columns["label"].values[:, 0]}
            | {f"C{i}": x for i, x in enumerate(ids.T)}
            | {f"x{i}": x for i, x in enumerate(records.columns["dense"].values.T)}
        )

    pyarrow.parquet.write_table(pa.concat_tables(map(table, range(LOG_PASSES))), folder / "log")
    pyarrow.parquet.write_table(table(LOG_PASSES), folder / "valid")


def train_command(folder: Path, *options: object) -> Trained:
    network = "--model", "dnn", "--hidden", "128,64", "--embed-dim", LAYOUT.embedx_dim
    with TemporaryDirectory() as out, patch("sampan.ranking.job.keeping.Fitter", ColdFitter):
        run = command(
            "train", folder / "log", "--out", out, "--threads", THREADS, *network, *options
        )
        return Trained(*run, ColdFitter.table_bytes, ColdFitter.pass_bytes, _names(Path(out)))


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}
