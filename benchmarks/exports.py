"""A BERT that Paddle exported, in our predictor, against Paddle Inference and our own encoder."""

import json
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import load_file

from benchmarks import MINILM, THREADS, paddle_bert
from benchmarks.batches import mixed_lengths, padded_batch
from benchmarks.models import PEERS, Engine, configure, engine
from benchmarks.paired import print_table, speedup, take_turns, versions
from sampan.text import Encoder
from sampan.text.files import locate

WORKLOADS = {"1x16": [16], "1x128": [128], "32 mixed": mixed_lengths(32)}


def main(model: str = MINILM) -> None:
    print(f"\n## {model}, exported by Paddle, from ids to hidden states, float32, median ms")
    print(versions("sampan", "paddlepaddle"))
    times = ["sampan", "Padding kept", *PEERS, "Built in"]
    ratios = ["Speed over the faster Paddle", "With padding kept", "Speed over the built-in"]
    with TemporaryDirectory() as folder:
        engines = exported(model, Path(folder))
    print_table(["Batch x length", *times, *ratios], rows(engines, model))


def exported(model: str, folder: Path) -> dict[str, Engine]:
    import paddle.inference

    import sampan.inference

    files = locate(model)
    settings = json.loads(files.require("config.json").read_text())
    state = paddle_bert.paddle_state(load_file(files.require("model.safetensors")))
    paddle_bert.export(paddle, paddle_bert.build(paddle, settings, state, ["hidden"]), folder / "m")
    configs = {x: configure(sampan.inference, folder, False) for x in ("sampan", "Padding kept")}
    configs["sampan"].enable_padding_removal()
    engines = {name: engine(sampan.inference, config) for name, config in configs.items()}
    for name, onednn in PEERS.items():
        engines[name] = engine(paddle.inference, configure(paddle.inference, folder, onednn))
    return engines


def rows(engines: dict[str, Engine], model: str) -> Iterator[list[str]]:
    encoder = Encoder.from_pretrained(model, threads=THREADS)
    for title, lengths in WORKLOADS.items():
        ids, mask = padded_batch(lengths)
        feed = {"input_ids": (ids, None), "token_type_ids": (np.zeros_like(ids), None)}
        runs = {name: partial(run, feed) for name, run in engines.items()}
        runs["Built in"] = partial(encoder.hidden_states, ids, mask)
        want = runs["Paddle"]()[mask == 1]
        for run in runs.values():
            np.testing.assert_allclose(run()[mask == 1], want, atol=1e-3)
        seconds = take_turns(runs, rounds=20)
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        faster = min(PEERS, key=medians.__getitem__)
        pairs = ("sampan", faster), ("Padding kept", faster), ("sampan", "Built in")
        ratios = (speedup(seconds[ours], seconds[theirs]) for ours, theirs in pairs)
        yield [title, *(f"{1000 * x:.2f}" for x in medians.values()), *ratios]
