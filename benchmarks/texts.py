"""The whole job, from real texts to vectors, against peers whose batches are sorted by length."""

import csv
import gzip
import json
import statistics
import timeit
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from benchmarks import MINILM, THREADS, real_data
from benchmarks.paired import against_fastest, print_table, speedup
from benchmarks.peers import PEERS, Engine, load_peers
from sampan.text import Encoder
from sampan.text.files import locate

BATCH_SIZES = (1, 8, 32, 128)
MOST_TOKENS = 256  # MiniLM's own limit.


def main() -> None:
    print(f"\n## From texts to vectors with {MINILM}, float32, median texts a second")
    encoder, peers = Encoder.from_pretrained(MINILM, threads=THREADS), load_peers(MINILM, "float32")
    rows = (row(title, texts, encoder, peers) for title, texts in corpora().items())
    print_table(["Texts", "sampan", *(f"{x} (batch)" for x in PEERS), "Over the fastest"], rows)


def corpora() -> dict[str, list[str]]:
    folder = real_data("text")
    with (folder / "banking77_test.csv").open(encoding="utf-8", newline="") as file:
        questions = [line["text"] for line in csv.DictReader(file)]
    articles = json.loads(gzip.decompress((folder / "xquad.en.json.gz").read_bytes()))["data"]
    passages = [passage["context"] for article in articles for passage in article["paragraphs"]]
    return {"BANKING77": questions, "XQuAD's passages": passages}


def row(title: str, texts: list[str], encoder: Encoder, peers: dict[str, Engine]) -> list[str]:
    tokenizer = Tokenizer.from_file(str(locate(MINILM).require("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    # A stretch of middling lengths is batched as tightly as the whole is.
    middle = sorted(texts, key=len)[len(texts) // 2 :][: max(len(texts) // 24, 32)]
    want, sizes = encoder.embed(texts[::30]), {}
    for name, engine in peers.items():
        np.testing.assert_allclose(embed(engine, tokenizer, texts[::30], 8), want, atol=1e-4)
        trials = {size: partial(embed, engine, tokenizer, middle, size) for size in BATCH_SIZES}
        sizes[name] = min(
            trials, key=lambda x, own=trials: min(timeit.repeat(own[x], number=1, repeat=2))
        )
    runs = {name: partial(embed, peers[name], tokenizer, texts, sizes[name]) for name in peers}
    seconds, fastest = against_fastest({"sampan": partial(encoder.embed, texts)}, runs, trials=1)
    rates = {name: f"{len(texts) / statistics.median(x):.1f}" for name, x in seconds.items()}
    theirs = (f"{rates[name]} ({sizes[name]})" for name in PEERS)
    ratio = speedup(seconds["sampan"], seconds[fastest])
    return [f"{len(texts):,} of {title}", rates["sampan"], *theirs, ratio]


def embed(
    engine: Engine, tokenizer: Tokenizer, texts: Sequence[str], size: int
) -> NDArray[np.float32]:
    """Tokenise all at once, sort by tokens, take each batch's mean, and restore the order."""
    rows = [x.ids for x in tokenizer.encode_batch_fast(texts)]
    lengths, sums = np.array(list(map(len, rows))), []
    order = lengths.argsort()
    for chosen in np.split(order, range(size, len(order), size)):
        mask = np.arange(lengths[chosen[-1]]) < lengths[chosen, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([rows[i] for i in chosen])
        hidden = engine(ids, mask.astype(np.int64))
        sums.append(np.einsum("bl,blh->bh", mask.astype(np.float32), hidden))
    vectors = np.concatenate(sums)[order.argsort()]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
