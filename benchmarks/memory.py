"""The resident memory of a process that has loaded an encoder and run it. Linux only."""

import math
import re
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors import safe_open

from benchmarks import BERT_BASE, MINILM, THREADS
from benchmarks.paddle_bert import paddle_state
from benchmarks.paired import print_table
from sampan import save
from sampan.text import Encoder
from sampan.text.files import locate


def main(model: str | None = None) -> None:
    print("\n## Resident memory after 8x128 hidden states and an embedding, MB")
    with _fresh_processes() as processes:
        rows = processes.map(measure, [model] if model else [MINILM, BERT_BASE])
        print_table(["Model", "Weights", "Resident", "Peak", "1.15x weights + 250"], rows)
    if not model:
        header = ["ERNIE-large from", "Weights", "Resident", "Peak", "1.3x weights + 250"]
        print_table(header, ([name, *_megabytes(sizes)] for name, sizes in ernie_large().items()))


def _fresh_processes() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)


def _megabytes(sizes: Iterable[float]) -> list[str]:
    return [f"{size / 1e6:.0f}" for size in sizes]


def ernie_large() -> dict[str, list[float]]:
    """For each kind of file: the bytes of random weights, those resident, their peak, its limit."""
    import torch
    import transformers
    from safetensors.torch import save_file

    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
    config = transformers.ErnieConfig(vocab_size=40000, intermediate_size=4096, **sizes)
    state = transformers.ErnieModel(config).state_dict()
    weights = sum(x.nbytes for x in state.values())
    writers = {
        "model.safetensors": partial(save_file, state),
        "model_state.pdparams": partial(
            save, paddle_state({n: x.numpy() for n, x in state.items()})
        ),
        "pytorch_model.bin": partial(torch.save, state),
    }
    found = {}
    for name, write in writers.items():
        with TemporaryDirectory() as folder, _fresh_processes() as processes:
            config.save_pretrained(folder)
            Path(folder, "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n")
            write(f"{folder}/{name}")
            held, peak = processes.submit(resident, folder).result()
        found[name] = [weights, held, peak, 1.3 * weights + 250e6]
    return found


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
    return [model, *_megabytes((weights, held, peak, 1.15 * weights + 250e6))]


def weight_bytes(model: str) -> int:
    """Of the embeddings and layers in float32. The file's unused heads earn no allowance."""
    with safe_open(locate(model).require("model.safetensors"), "numpy") as file:
        names = filter(re.compile(r"(\w+\.)?(embeddings|encoder)\.").match, file.keys())
        return 4 * sum(math.prod(file.get_slice(name).get_shape()) for name in names)
