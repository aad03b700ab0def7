"""Each task, from real texts to results, against the transformers pipeline at its best."""

import csv
import gzip
import json
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from transformers import pipeline

from benchmarks import TASK_MODELS, THREADS, real_data
from benchmarks.paired import print_table, speedup, take_turns, versions
from sampan.text import Encoder

BATCH_SIZES = (1, 8, 32)

Item = tuple[str, ...]
Peer = Callable[[Sequence[Item], int], list[Any]]


def main(tasks: Sequence[str] = ("classify", "tag", "rerank")) -> None:
    torch.set_num_threads(THREADS)
    print("\n## Tasks, from texts to results, float32, median items a second")
    print(versions("sampan", "torch", "transformers"))
    header = ["Task", "Items", "sampan", "Pipeline", "Its batch", "Speed", "Over it, sorted"]
    print_table(header, map(row, tasks))


def items_for(task: str) -> list[Item]:
    folder = real_data("text")
    if task == "classify":
        with (folder / "banking77_test.csv").open(encoding="utf-8", newline="") as file:
            return [(line["text"],) for line in csv.DictReader(file)][::24]
    if task == "tag":
        lines = (folder / "stsb_open_test.tsv").read_text("utf-8").splitlines()
        return [(line.split("\t")[5],) for line in lines[:: len(lines) // 64]][:64]
    articles = json.loads(gzip.decompress((folder / "xquad.en.json.gz").read_bytes()))["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    pairs = [(passage["qas"][0]["question"], passage["context"]) for passage in passages]
    return pairs[:: 15 if task == "answer" else 7]


def peer_for(task: str) -> Peer:
    kind, options = {
        "classify": ("text-classification", {}),
        "rerank": ("text-classification", {"function_to_apply": "none", "truncation": True}),
        "tag": ("token-classification", {"aggregation_strategy": "first"}),
        "answer": ("question-answering", {}),
    }[task]
    run = pipeline(kind, TASK_MODELS[task], **options)
    keys = {"rerank": ("text", "text_pair"), "answer": ("question", "context")}.get(task)
    return lambda items, size: run(
        [dict(zip(keys, x, strict=True)) if keys else x[0] for x in items], batch_size=size
    )


def agrees(task: str, ours: dict[str, Any], theirs: Any) -> bool:
    if task == "tag":
        spans = [(x["entity_group"], x["start"], x["end"]) for x in theirs]
        return [(x["label"], x["start"], x["end"]) for x in ours["spans"]] == spans
    if task == "answer":  # The pipeline adds up the scores of spans that have the same text.
        return bool(ours["answer"] == theirs["answer"] and ours["score"] < theirs["score"] + 1e-3)
    return bool(abs(ours["score"] - theirs["score"]) < 1e-3)


def row(task: str) -> list[str]:
    encoder = Encoder.from_pretrained(TASK_MODELS[task], threads=THREADS)
    items, peer = items_for(task), peer_for(task)
    for item, *results in zip(items, encoder.predict(items), peer(items, 8), strict=True):
        assert agrees(task, *results), (item, results)

    def at_its_best(order: Sequence[Item]) -> partial[list[Any]]:
        runs = (partial(peer, order, size) for size in BATCH_SIZES)
        return min(runs, key=lambda run: timeit.timeit(run, number=1))

    # The pipeline pads but does not sort. A careful user can, if the input fits in memory.
    theirs = at_its_best(items)
    by_length = at_its_best(sorted(items, key=lambda item: sum(map(len, item))))
    runs = {"sampan": partial(encoder.predict, items), "theirs": theirs, "sorted": by_length}
    ours, *others = take_turns(runs, rounds=7).values()
    rates = (f"{len(items) / statistics.median(x):.1f}" for x in (ours, others[0]))
    return [task, str(len(items)), *rates, str(theirs.args[1]), *(speedup(ours, x) for x in others)]
