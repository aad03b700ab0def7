"""Latency from token ids to hidden states, against the fastest of four other engines."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks import MINILM, THREADS
from benchmarks.batches import mixed_lengths, padded_batch
from benchmarks.paired import print_table, speedup, take_turns, versions
from benchmarks.peers import PEERS, Engine
from sampan.text import Encoder

TOLERANCE = 1e-4
WORKLOADS = {
    "1x16": [16],
    "1x128": [128],
    "8x128": [128] * 8,
    "32 mixed": mixed_lengths(32),
}


def main(model: str = MINILM) -> None:
    print(f"\n## Hidden states of {model}, float32, median ms a call")
    print(versions("sampan", "onnxruntime", "openvino", "ctranslate2", "torch", "transformers"))
    peers = {name: load(model) for name, load in PEERS.items()}
    started = time.perf_counter()
    encoder = Encoder.from_pretrained(model, threads=THREADS)
    encoder.hidden_states(*padded_batch([16]))
    print(
        f"sampan's load and first call, compiling included: {time.perf_counter() - started:.1f} s"
    )
    engines = {"sampan": encoder.hidden_states, **peers}
    print_table(["Batch x length", *engines, "Speed over the fastest peer"], rows(engines))


def rows(engines: dict[str, Engine]) -> Iterator[list[str]]:
    for title, lengths in WORKLOADS.items():
        ids, mask = padded_batch(lengths)
        check_answers(engines, ids, mask)
        seconds = take_turns({name: partial(run, ids, mask) for name, run in engines.items()})
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        fastest = min(PEERS, key=medians.__getitem__)
        ratio = speedup(seconds["sampan"], seconds[fastest])
        yield [title, *(f"{1000 * median:.2f}" for median in medians.values()), ratio]


def check_answers(
    engines: dict[str, Engine], ids: NDArray[np.int64], mask: NDArray[np.int64]
) -> None:
    real = mask == 1
    want = engines["PyTorch"](ids, mask)[real]
    for name, run in engines.items():
        error = np.linalg.norm(run(ids, mask)[real] - want) / np.linalg.norm(want)
        if not error < TOLERANCE:
            raise RuntimeError(f"{name} differs from PyTorch by {error:.1e} (relative L2)")
