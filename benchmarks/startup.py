"""From starting a process to one line's vector on disk, with every cache warm."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import MINILM, THREADS
from benchmarks.paired import print_table, speedup, take_turns, versions

PEER = """
import sys, numpy, sentence_transformers
model, source, out = sys.argv[1:]
encoder = sentence_transformers.SentenceTransformer(model, device="cpu")
numpy.save(out, encoder.encode(open(source).read().splitlines()))
"""


def main(model: str = MINILM) -> None:
    print(f"\n## Embedding one line with {model}, process start included, median seconds")
    print(versions("sampan", "sentence-transformers", "torch"))
    with tempfile.TemporaryDirectory() as folder:
        line, ours, theirs = (Path(folder, name) for name in ("line.txt", "a.npy", "b.npy"))
        line.write_text("How do I locate my card?\n")
        sampan = Path(sysconfig.get_path("scripts"), "sampan")
        commands = {
            "sampan": [sampan, "embed", model, line, "--out", ours, "--threads", str(THREADS)],
            "sentence-transformers": [sys.executable, "-c", PEER, model, line, theirs],
        }
        for command in commands.values():
            run(command, offline=False)  # Downloads the model and fills the caches.
        np.testing.assert_allclose(np.load(ours), np.load(theirs), atol=1e-4)
        runs = {name: partial(run, command, offline=True) for name, command in commands.items()}
        seconds = take_turns(runs, rounds=7)
    medians = [f"{statistics.median(times):.2f}" for times in seconds.values()]
    print_table([*seconds, "Speed"], [[*medians, speedup(*seconds.values())]])


def run(command: list[str | Path], *, offline: bool) -> None:
    environment = os.environ | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
