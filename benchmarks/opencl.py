"""Both jobs on the first OpenCL device, against our own CPU back end."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import MINILM, THREADS
from benchmarks.batches import mixed_lengths, padded_batch
from benchmarks.click_log import Log, dnn_trainer
from benchmarks.paired import Run, print_table, speedup, take_turns, versions
from sampan.core.place import device_at
from sampan.device import device_guard
from sampan.runtime import threads
from sampan.text import Encoder

DEVICES = ("opencl", "cpu")
RECORDS, BATCH = 1 << 16, 1024


def main() -> None:
    print(f"\n## OpenCL on {device_at('opencl').driver.description}, float32, median ms")
    print(versions("sampan", "pyopencl"))
    with threads.limit(THREADS):
        print_table(["Work", "OpenCL", "CPU", "Speed over the CPU"], rows())


def rows() -> Iterator[list[str]]:
    encoders = [Encoder.from_pretrained(MINILM, threads=THREADS, device=x) for x in DEVICES]
    for title, lengths in {"1x128": [128], "32 mixed": mixed_lengths(32)}.items():
        runs = [partial(encoder.hidden_states, *padded_batch(lengths)) for encoder in encoders]
        np.testing.assert_allclose(*(run() for run in runs), atol=1e-4)
        yield measure(f"MiniLM, {title}", runs)

    log, runs = Log(RECORDS), []
    for device in DEVICES:
        with device_guard(device):
            runs.append(partial(dnn_trainer((128, 64), BATCH).train_pass, log.records))
    np.testing.assert_allclose(*(run() for run in runs), atol=1e-3)
    yield measure(f"`dnn` 128,64, a pass of {RECORDS:,} rows", runs)


def measure(title: str, runs: list[Run]) -> list[str]:
    seconds = take_turns(dict(zip(DEVICES, runs, strict=True)), rounds=9).values()
    return [title, *(f"{1000 * statistics.median(x):.1f}" for x in seconds), speedup(*seconds)]
