"""Latency from token ids to hidden states, against the fastest of five other engines."""

import shutil
import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from transformers import BertConfig, BertModel

from benchmarks import BERT_BASE, BUILD, MINILM, THREADS, limits
from benchmarks.batches import mixed_lengths, padded_batch
from benchmarks.paired import against_fastest, print_table, speedup, versions
from benchmarks.peers import PEERS, Engine, Ids, load_peers, pytorch
from benchmarks.processes import afresh
from sampan.text import Encoder
from sampan.text.files import locate

# Relative L2 error against PyTorch in float32. Random ids make a harder case than any text.
TOLERANCE = {"float32": 1e-4, "bfloat16": 0.05, "int8": 0.25}
# The peers' int8 has one scale for a whole tensor. They stay in the race, and their error is shown.
PEER_TOLERANCE = {"float32": 1e-4, "bfloat16": 0.1, "int8": 0.9}
WORKLOADS = {"1x16": [16], "1x128": [128], "8x128": [128] * 8, "mixed": mixed_lengths(32)}
# Layers, width and heads, for shapes that get random weights.
SHAPES = {"ERNIE-large": (24, 1024, 16), "ERNIE 3.0 nano": (4, 312, 12)}
NAMED = {"MiniLM": MINILM, "BERT-base": BERT_BASE}


def main(model: str | None = None) -> None:
    cases = [(name, "float32") for name in ([model] if model else [*NAMED, *SHAPES])]
    for precision in ("bfloat16", "int8"):
        if limits.has_instruction(precision):
            cases += [(name, precision) for name in ([model] if model else NAMED)]
        else:
            print(f"\n{precision} is not measured: this CPU lacks its instruction.")
    print_cases("Hidden states", cases)


def print_cases(title: str, cases: Sequence[tuple[str, str]], without: str = "") -> None:
    print(f"\n## {title}, median ms a call")
    print(versions("sampan", "onnxruntime", "openvino", "ctranslate2", "torch", "paddlepaddle"))
    header = ["Model", "Precision", "Batch", "sampan", *PEERS, "Speed over the fastest"]
    found = (row for case in cases for row in afresh(measure, *case, without))
    print_table([*header, "Share of the peak", "Our error", "The fastest's"], found)


def measure(name: str, precision: str, without: str) -> list[list[str]]:
    return [[name, precision, *row] for row in rows(name, precision, without)]


def rows(name: str, precision: str, without: str) -> Iterator[list[str]]:
    model = random_model(name) if name in SHAPES else NAMED.get(name, name)
    encoder = Encoder.from_pretrained(model, precision, THREADS)
    peers, peak = load_peers(model, precision), limits.arithmetic(precision)
    peers.pop(without, None)
    exact = peers["PyTorch"] if precision == "float32" else pytorch(model, "float32")
    for title, lengths in WORKLOADS.items():
        if name == "ERNIE-large" and title == "8x128":
            continue
        ids, mask = padded_batch(lengths)
        errors = checked({"sampan": encoder.hidden_states, **peers}, exact, ids, mask, precision)
        ours = {"sampan": partial(encoder.hidden_states, ids, mask), "peak": peak.run}
        seconds, fastest = against_fastest(ours, {x: partial(peers[x], ids, mask) for x in peers})
        medians = {
            each: f"{1000 * statistics.median(times):.2f}" for each, times in seconds.items()
        }
        shares = peak.shares(seconds["peak"], operations(model, lengths), seconds["sampan"])
        yield [
            *(title, *(medians.get(each, "") for each in ("sampan", *PEERS))),
            *(speedup(seconds["sampan"], seconds[fastest]), f"{statistics.median(shares):.0%}"),
            *(f"{errors[each]:.1e}" for each in ("sampan", fastest)),
        ]


def checked(
    engines: dict[str, Engine], exact: Engine, ids: Ids, mask: Ids, precision: str
) -> dict[str, float]:
    real, errors = mask == 1, {}
    want = exact(ids, mask)[real]
    for name, run in engines.items():
        errors[name] = error = np.linalg.norm(run(ids, mask)[real] - want) / np.linalg.norm(want)
        if not error < (TOLERANCE if name == "sampan" else PEER_TOLERANCE)[precision]:
            raise RuntimeError(f"{name} differs from PyTorch by {error:.1e} (relative L2)")
    return errors


def operations(model: str, lengths: Sequence[int]) -> int:
    """Of the products, attention's among them, for real tokens only."""
    config = BertConfig.from_json_file(locate(model).require("config.json"))
    width, inner = config.hidden_size, config.intermediate_size
    terms = sum(n * width * (4 * width + 2 * inner + 2 * n) for n in map(int, lengths))
    return 2 * config.num_hidden_layers * terms


def random_model(name: str) -> str:
    """A folder with BERT-base's tokeniser. ERNIE's layers are BERT's, which every peer knows."""
    (layers, width, heads), folder = SHAPES[name], BUILD / name.replace(" ", "-")
    if not (folder / "vocab.txt").exists():
        torch.manual_seed(0)
        sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
        BertModel(BertConfig(num_attention_heads=heads, **sizes)).save_pretrained(folder)
        shutil.copyfile(locate(BERT_BASE).require("vocab.txt"), folder / "vocab.txt")
    return str(folder)
