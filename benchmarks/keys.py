"""Numbering keys, against pandas; and training from a large table, against a small one."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import THREADS
from benchmarks.click_log import Log, dnn_trainer
from benchmarks.paired import print_table, speedup, take_turns, versions
from benchmarks.table import SPREAD
from sampan.ranking.fitting import Fitter
from sampan.ranking.index import KeyIndex
from sampan.ranking.records import Records
from sampan.ranking.settings import Settings
from sampan.runtime import threads

KEYS, SMALL_TABLE = 50_000_000, 1_000_000
ROUNDS = 5


def main() -> None:
    print(f"\n## Finding or inserting {KEYS:,} keys, median seconds")
    print(versions("sampan", "pandas"))
    with threads.limit(THREADS):
        print_table(["Keys", "Distinct", "sampan", "factorize", "Speed over it"], numbering())
        print(f"\n## Passes of {Settings.pass_rows:,} rows, median rows a second")
        header = ["Hidden", "Distinct keys", f"Table of {KEYS:,}", "Distinct keys"]
        print_table([*header, f"Table of {SMALL_TABLE:,}", "Speed"], passes())


def numbering() -> Iterator[list[str]]:
    ranks = {
        "All new": lambda: np.arange(KEYS),
        "Zipf 1.15": lambda: np.random.default_rng(0).zipf(1.15, KEYS),
    }
    for title, draw in ranks.items():
        keys = draw().view(np.uint64) * SPREAD
        numbers, distinct = pd.factorize(keys)
        np.testing.assert_array_equal(KeyIndex().add(keys), numbers)
        runs = {"ours": lambda x=keys: KeyIndex().add(x), "pandas": partial(pd.factorize, keys)}
        seconds = take_turns(runs, ROUNDS)
        medians = (f"{statistics.median(times):.2f}" for times in seconds.values())
        yield [title, f"{len(distinct):,}", *medians, speedup(*seconds.values())]


def passes() -> Iterator[list[str]]:
    """A pass's time has the copying of its rows from the table and back."""
    log = Log(Settings.pass_rows)
    records = {size: widened(log, size) for size in (KEYS, SMALL_TABLE)}
    tables = {size: filled(dnn_trainer((8,), 1024), size).model.table for size in records}
    for hidden in [(400, 400, 400), (128, 64)]:
        runs = {}
        for size, table in tables.items():
            trainer = dnn_trainer(hidden, 1024)
            trainer.model.table = table
            runs[size] = partial(trainer.train_pass, records[size])
        seconds = take_turns(runs, 3 if hidden[0] > 128 else ROUNDS)
        for size, run in runs.items():
            log.require_learning(f"the table of {size}", run())
        cells = (
            f"{figure:,.0f}"
            for size, own in records.items()
            for figure in (len(own.keys), len(own) / statistics.median(seconds[size]))
        )
        yield [",".join(map(str, hidden)), *cells, speedup(*seconds.values())]


def widened(log: Log, size: int) -> Records:
    """The log, with the keys of its last ten slots drawn evenly from a table of that size."""
    ranks, random = log.ids + log.first_keys, np.random.default_rng(1)
    ranks[:, -10:] = random.integers(size, size=(len(ranks), 10))
    drawn = Records.from_arrays(ranks.astype(np.uint64) * SPREAD)
    return replace(log.records, keys=drawn.keys, rows=drawn.rows)


def filled(trainer: Fitter, size: int) -> Fitter:
    """Every key has a vector."""
    table = trainer.model.table
    rows = np.tile(table.layout.new_row(), (SMALL_TABLE, 1))
    rows[:, table.layout.parts[1].flag] = 1
    for start in range(0, size, SMALL_TABLE):
        table.write(np.arange(start, start + SMALL_TABLE, dtype=np.uint64) * SPREAD, rows)
    return trainer
