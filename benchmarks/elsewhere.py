"""On other machines: held to AVX2, beside a busy process, idle, and with an empty cache."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks import MINILM, THREADS
from benchmarks.batches import padded_batch
from benchmarks.paired import against_fastest, print_table, speedup
from benchmarks.processes import afresh
from sampan.text import Encoder

# ONNX Runtime has no such switch, and keeps whatever the CPU has.
HELD_TO_AVX2 = {
    "SAMPAN_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    **dict.fromkeys(["ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA"], "AVX2"),
}
IDLE_SECONDS = 2


def main() -> None:
    from benchmarks.encoders import print_cases
    from benchmarks.peers import PEERS

    with patch.dict(os.environ, HELD_TO_AVX2):
        cases = [(name, "float32") for name in ("MiniLM", "BERT-base")]
        print_cases("Held to AVX2", cases, without="ONNX Runtime")
    print("\n## MiniLM beside one busy process, mean ms a call")
    print_table(["Batch", "sampan", *PEERS, "Speed over the fastest"], crowded())
    print(f"\nCPU time in {IDLE_SECONDS} idle seconds after a call: {afresh(idle) * 1e3:.1f} ms")
    print("\n## The first call in a new process, median seconds of three")
    header = ["Work", "Empty cache", "Full cache", "Extra"]
    print_table(header, map(compiling, ["float32", "bfloat16", "int8", "training"]))


def crowded() -> Iterator[list[str]]:
    """Means, since a median call is one that the neighbour did not interrupt."""
    from benchmarks.encoders import WORKLOADS
    from benchmarks.peers import PEERS, load_peers

    encoder, peers = Encoder.from_pretrained(MINILM, threads=THREADS), load_peers(MINILM, "float32")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            for title, lengths in WORKLOADS.items():
                batch = padded_batch(lengths)
                ours = {"sampan": partial(encoder.hidden_states, *batch)}
                runs = {name: partial(run, *batch) for name, run in peers.items()}
                seconds, fastest = against_fastest(ours, runs, 11, average=statistics.mean)
                times = (f"{statistics.median(seconds[x]) * 1e3:.2f}" for x in (*ours, *PEERS))
                yield [title, *times, speedup(seconds["sampan"], seconds[fastest])]
        finally:
            neighbour.kill()


def idle() -> float:
    Encoder.from_pretrained(MINILM, threads=THREADS).embed(["How do I locate my card?"])
    before = time.process_time()
    time.sleep(IDLE_SECONDS)
    return time.process_time() - before


def compiling(work: str) -> list[str]:
    pairs = []
    for _ in range(3):
        with TemporaryDirectory() as folder:
            caches = dict.fromkeys(["SAMPAN_CACHE_DIR", "NUMBA_CACHE_DIR"], folder)
            with patch.dict(os.environ, caches):
                pairs.append([afresh(first_call, work) for _ in range(2)])
    columns = *zip(*pairs, strict=True), [cold - warm for cold, warm in pairs]
    title = "A step of `dnn` 400,400,400" if work == "training" else f"MiniLM, {work}"
    return [title, *(f"{statistics.median(x):.1f}" for x in columns)]


def first_call(work: str) -> float:
    if work == "training":
        from benchmarks.click_log import Log, dnn_trainer

        start = time.perf_counter()
        dnn_trainer((400, 400, 400), 1024).train_pass(Log(1024).records)
    else:
        encoder, start = Encoder.from_pretrained(MINILM, work, THREADS), time.perf_counter()
        encoder.embed(["How do I locate my card?"])
    return time.perf_counter() - start
