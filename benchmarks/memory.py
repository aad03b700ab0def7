"""The resident memory of a process that has loaded an encoder and run it. Linux only."""

import math
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from safetensors import safe_open

from benchmarks import BERT_BASE, MINILM, THREADS
from benchmarks.paired import print_table
from sampan.text import Encoder
from sampan.text.files import locate


def main(model: str | None = None) -> None:
    print("\n## Resident memory after 8x128 hidden states and an embedding, MB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_process:
        rows = fresh_process.map(measure, [model] if model else [MINILM, BERT_BASE])
        print_table(["Model", "Weights", "Resident", "Peak", "1.15x weights + 250"], rows)


def resident(model: str) -> list[int]:
    """This process's bytes once it has loaded and run the model, and their peak."""
    encoder = Encoder.from_pretrained(model, threads=THREADS)
    ids = np.random.default_rng(0).integers(1000, 10000, (8, 128))
    encoder.hidden_states(ids, np.ones_like(ids))
    encoder.embed(["How do I locate my card?"])
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return [int(status[key]) * 1024 for key in ("VmRSS", "VmHWM")]


def measure(model: str) -> list[str]:
    (held, peak), weights = resident(model), weight_bytes(model)
    return [model, *(f"{n / 1e6:.0f}" for n in (weights, held, peak, 1.15 * weights + 250e6))]


def weight_bytes(model: str) -> int:
    """Of the embeddings and layers in float32. The file's unused heads earn no allowance."""
    with safe_open(locate(model).require("model.safetensors"), "numpy") as file:
        names = filter(re.compile(r"(\w+\.)?(embeddings|encoder)\.").match, file.keys())
        return 4 * sum(math.prod(file.get_slice(name).get_shape()) for name in names)
