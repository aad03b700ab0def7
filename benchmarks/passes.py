"""Logs in passes: how fast they load, how much of that training hides, and what length costs."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from benchmarks import click_log
from benchmarks.click_log import DENSE, SLOTS
from benchmarks.paired import print_table
from benchmarks.processes import afresh, command, megabytes
from sampan.ranking.fitting import Fitter
from sampan.ranking.logs.guessing import guess_schema
from sampan.ranking.logs.opening import open_logs
from sampan.ranking.logs.passes import Log
from sampan.ranking.model import Ranker
from sampan.ranking.settings import Settings
from sampan.runtime import threads

ROWS, TIMES = Settings.pass_rows, 10
SHORT_PASSES, SHORT_PASS_ROWS, ROUNDS = 16, (8192, 65_536), 5
FORMATS = ("csv", "parquet", "libsvm", "libffm", "slots", "multislot")


def write(path: Path, log: click_log.Log, times: int = 1) -> Path:
    """The log's rows, so many times over, in the format that the path is named after."""
    # Scattered over ten digits, as hashed ids are.
    ids = {
        f"C{i}": (x + 1) * 2654435761 % 2**32 for i, x in enumerate((log.ids + log.first_keys).T)
    }
    dense = {f"x{i}": x.round(4) for i, x in enumerate(log.dense.T)}
    table = pa.table({"click": log.labels.astype(int), **ids, **dense})
    if path.stem == "parquet":
        pyarrow.parquet.write_table(pa.concat_tables([table] * times), path)
        return path
    slots, places = range(SLOTS), range(DENSE)
    header, form = {
        "csv": (",".join(table.column_names) + "\n", ["{}", *[",{}"] * (SLOTS + DENSE)]),
        "libsvm": ("", ["{}", *[" {}:1"] * SLOTS, *(f" {i}:{{}}" for i in places)]),
        "libffm": ("", ["{}", *(f" {i}:{{}}:1" for i in slots), *(f" x:{i}:{{}}" for i in places)]),
        "slots": ("", ["click:{}", *(f" {i}:{{}}" for i in slots), *[" x:{}"] * DENSE]),
        "multislot": ("", ["1 {}", *[" 1 {}"] * SLOTS, f" {DENSE} {{}}", *[" {}"] * (DENSE - 1)]),
    }[path.stem]
    *texts, last = "".join([*form, "\n"]).split("{}")
    cells = (column.combine_chunks().cast(pa.string()) for column in table.columns)
    parts = [part for pair in zip(texts, cells, strict=True) for part in pair]
    lines = pc.binary_join_element_wise(*parts, last, "")
    with path.open("wb") as file:
        file.write(header.encode())
        file.writelines([lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]] * times)
    return path


def preloading(path: Path, pass_rows: int) -> list[str]:
    files = open_logs([path])
    log = Log(files, schema := guess_schema(files), pass_rows=pass_rows)
    fitters = [Fitter(Ranker(Settings(batch_size=1024), *schema.sizes)) for _ in range(2)]
    for fitter in fitters:
        fitter.train_pass(next(log.read()))  # To compile.
    rounds = np.array([one_round(log, *fitters) for _ in range(ROUNDS)])
    loading, in_turn, ahead = rounds.T
    low, hidden, high = np.percentile((in_turn - ahead) / loading, [25, 50, 75])
    seconds, size = np.median(rounds, axis=0), path.stat().st_size
    figures = *megabytes(size, size / seconds[0]), *(f"{x:.2f}" for x in seconds)
    return [path.stem, *figures, f"{hidden:.0%} ({low:.0%}-{high:.0%})"]


def one_round(log: Log, first: Fitter, second: Fitter) -> tuple[float, float, float]:
    """The seconds to load, to load and then train, and to train while the next pass loads.

    The two ways take turns at each pass, since the machine drifts by more than a log's loading.
    """
    plain, preloaded, loading, in_turn, ahead = log.read(), iter(log), 0.0, 0.0, 0.0
    for _ in range(SHORT_PASSES):
        start, others = time.perf_counter(), _other_threads_seconds()
        records = next(plain)
        loading += time.perf_counter() - start
        loss = first.train_pass(records)
        in_turn += (middle := time.perf_counter()) - start
        ahead += _other_threads_seconds() - others  # The loader must not gain from this turn.
        if second.train_pass(next(preloaded)) != loss:
            raise RuntimeError("preloading changed the result")
        ahead += time.perf_counter() - middle
    return loading, in_turn, ahead


def _other_threads_seconds() -> float:
    return time.process_time() - time.thread_time()


def lengthening(short: Path, long: Path) -> Iterator[list[str]]:
    model, scores = short.with_name("model"), short.with_name("scores")
    commands = {
        "train": lambda log: [log, "--epochs", 1, "--out", model, "--overwrite"],
        "predict": lambda log: [model, log, "--out", scores],
        "evaluate": lambda log: [model, log],
    }
    for name, arguments in commands.items():
        # The first run is to compile.
        runs = [afresh(command, name, *arguments(log)) for log in (short, short, long)]
        _, (time_1, peak_1), (time_10, peak_10) = runs
        peaks = *megabytes(peak_1, peak_10), f"{peak_10 / peak_1:.2f}x"
        times = f"{time_1:.1f}", f"{time_10:.1f}", f"{time_10 / time_1:.1f}x"
        yield [short.stem, name, *peaks, *times]
    long.unlink()


def main() -> None:
    with TemporaryDirectory() as name:
        for pass_rows in SHORT_PASS_ROWS:
            hiding(Path(name), pass_rows)
        lengths(Path(name))


def hiding(folder: Path, pass_rows: int) -> None:
    log = click_log.Log(SHORT_PASSES * pass_rows)
    print(f"\n## Loading {SHORT_PASSES} passes of {pass_rows:,} rows, median seconds")
    print("`deepfm` trains on one thread. Nothing can hide the first pass's load.")
    header = ["Log", "MB", "MB/s", "Load", "Load, then train", "Preloaded"]
    with threads.limit(1):
        rows = (preloading(write(folder / format, log), pass_rows) for format in FORMATS)
        print_table([*header, "Loading hidden, with quartiles"], rows)


def lengths(folder: Path) -> None:
    log = click_log.Log(ROWS)
    print(f"\n## {ROWS:,} rows, which are one pass, and {TIMES} times those rows")
    header = ["Log", "Command", "Peak MB", "Longer", "Ratio", "Seconds", "Longer", "Ratio"]
    rows = (
        row
        for format in ("csv", "parquet", "slots")
        for row in lengthening(*(write(folder / f"{format}.{n}", log, n) for n in (1, TIMES)))
    )
    print_table(header, rows)
