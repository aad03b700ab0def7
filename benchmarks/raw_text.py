"""From raw text in Criteo's layout to a saved model, against pyarrow and PyTorch with FBGEMM.

Both bucket the 13 counts as `sampan train` does by default, so both networks have 39 slots. Each
run is a new process, whose start and imports are not timed.
"""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks import THREADS
from benchmarks.click_log import DENSE, SLOTS, Log
from benchmarks.paired import print_table, speedup, versions
from benchmarks.processes import afresh, command
from sampan.ranking import folder as folders
from sampan.ranking.logs.keys import count_buckets

ROWS, PIECE, ROUNDS = 5_000_000, 250_000, 3
HIDDEN = (128, 64)
FLAGS = "--model dnn --epochs 1 --batch-size 1024 --dropout 0 --l2 0 --embed-threshold 0"
EMPTY_SHARE = 0.1  # Of the counts, and of every third slot.


def main() -> None:
    print(f"\n## {ROWS:,} rows of text to a saved `dnn` 128,64, one epoch, median seconds")
    print(versions("sampan", "pyarrow", "torch", "fbgemm-gpu-cpu"))
    with TemporaryDirectory() as name:
        short, long, log = Path(name, "short.tsv"), Path(name, "long.tsv"), Log(ROWS)
        write(short, log, PIECE // 10)
        write(long, log, ROWS)
        afresh(ours, short)  # To compile.
        seconds: dict[str, list[float]] = {"ours": [], "peer": []}
        for turn in range(ROUNDS):
            for run in [ours, peer][:: -1 if turn % 2 else 1]:
                taken, loss = afresh(run, long)
                log.require_learning(run.__name__, loss)
                seconds[run.__name__].append(taken)
        size = f"{long.stat().st_size / 1e6:,.0f}"
    medians = (f"{statistics.median(times):.1f}" for times in seconds.values())
    header = ["MB", "sampan", "pyarrow, PyTorch + FBGEMM", "Speed over it"]
    print_table(header, [[size, *medians, speedup(*seconds.values())]])


def write(path: Path, log: Log, rows: int) -> None:
    """A label, counts and ids of eight hexadecimal digits, between tabs and with no header."""
    random, digits = np.random.default_rng(0), np.frombuffer(b"0123456789abcdef", np.uint8)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")

    def hexadecimal(ids: np.ndarray) -> np.ndarray:
        scattered = (ids + 1) * 2654435761 % 2**32
        return digits[scattered[:, None] >> np.arange(0, 32, 4) & 15].view("S8")[:, 0]

    with path.open("wb") as file:
        for part in (slice(x, min(x + PIECE, rows)) for x in range(0, rows, PIECE)):
            counts = np.exp(3 + 1.5 * log.dense[part].T).astype(int)
            columns = [*counts, *map(hexadecimal, (log.ids[part] + log.first_keys).T)]
            shares = [0, *[EMPTY_SHARE] * (DENSE - 1), *np.resize([0, 0, EMPTY_SHARE], SLOTS)]
            masks = (random.random(counts.shape[1]) < share for share in shares)
            cells = [pa.array(x, mask=mask) for x, mask in zip(columns, masks, strict=True)]
            arrays = [pa.array(log.labels[part].astype(int)), *(x.cast(pa.string()) for x in cells)]
            pyarrow.csv.write_csv(
                pa.table(arrays, list(map(str, range(len(arrays))))), file, options
            )


def ours(path: Path) -> tuple[float, float]:
    """The seconds, and the epoch's log loss."""
    out = path.with_name("model")
    hidden = ",".join(map(str, HIDDEN))
    seconds, _ = command(
        "train",
        path,
        *FLAGS.split(),
        "--hidden",
        hidden,
        "--threads",
        THREADS,
        "--out",
        out,
        "--overwrite",
    )
    return seconds, folders.read_model_manifest(out).checkpoints[-1].progress.best_train_loss


def peer(path: Path) -> tuple[float, float]:
    import torch

    from benchmarks.clicks import Peer

    torch.set_num_threads(THREADS)
    pa.set_cpu_count(THREADS)
    start = time.perf_counter()
    kinds = [pa.float32()] * (1 + DENSE) + [pa.dictionary(pa.int32(), pa.string())] * SLOTS
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types={f"f{i}": x for i, x in enumerate(kinds)}),
    )
    labels, *counts = (pc.fill_null(x, -1).to_numpy() for x in table.columns[: 1 + DENSE])
    encoded = [x.combine_chunks() for x in table.columns[1 + DENSE :]]
    slots = [*(count_buckets(x) + 1 for x in counts), *(x.indices.to_numpy() for x in encoded)]
    order = np.random.default_rng(0).permutation(len(labels))
    log = SimpleNamespace(
        vocabularies=[x.max() + 1 for x in slots],
        ids=np.stack(slots, axis=1, dtype=np.int32)[order],
        dense=np.empty((len(labels), 0), np.float32),
        labels=labels[order],
    )
    model = Peer(log, HIDDEN)
    loss = model.train_pass()
    weights = model.mlp.state_dict(), model.bags.split_embedding_weights()
    torch.save(weights, path.with_name("model.pt"))
    for slot, x in enumerate(encoded):
        with pa.ipc.new_file(
            path.with_name(f"{slot}.arrow"), pa.schema({"id": pa.string()})
        ) as file:
            file.write_table(pa.table({"id": x.dictionary}))
    return time.perf_counter() - start, loss
