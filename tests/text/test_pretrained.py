"""Real models. Each test is skipped where its model cannot be downloaded."""

import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer

from sampan.text import Encoder
from tests.text.checkpoints import (
    BERT_BASE,
    MINILM,
    TEXTS,
    relative_error,
    require_download,
    torch_hidden_states,
    torch_model,
)

BOTH = [MINILM, pytest.param(BERT_BASE, marks=pytest.mark.slow)]


def worst_error(name, texts):
    """Texts may be pairs, which exercises segment ids."""
    encoder, oracle = Encoder.from_pretrained(require_download(name)), torch_model(name)
    tokenizer, errors = AutoTokenizer.from_pretrained(name), []
    for start in range(0, len(texts), 16):
        batch = tokenizer(
            texts[start : start + 16], padding=True, truncation=True, return_tensors="np"
        )
        arrays = batch.input_ids, batch.attention_mask, batch.token_type_ids
        errors.append(
            relative_error(encoder.hidden_states(*arrays), torch_hidden_states(oracle, *arrays))
        )
    print(f"{name}: worst relative L2 error of {len(texts)} texts is {max(errors):.1e}")
    return max(errors)


def real_texts(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8", newline="") as file:
            return [row["text"] for row in csv.DictReader(file)]
    if path.suffix == ".tsv":
        return [tuple(line.split("\t")[5:7]) for line in path.read_text("utf-8").splitlines()]
    articles = json.loads(gzip.decompress(path.read_bytes()))["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    questions = [entry["question"] for passage in passages for entry in passage["qas"]]
    return sorted((passage["context"] for passage in passages), key=len) + questions


@pytest.mark.parametrize("name", BOTH)
def test_hidden_states_match_pytorch(name):
    assert worst_error(name, TEXTS) < 1e-4


@pytest.mark.parametrize("name", BOTH)
def test_vectors_match_sentence_transformers(name):
    texts = [*TEXTS, "A text that is cut at the model's own limit. " * 60]
    got = Encoder.from_pretrained(require_download(name)).embed(texts)
    assert relative_error(got, SentenceTransformer(name).encode(texts, batch_size=1)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [MINILM, BERT_BASE])
@pytest.mark.parametrize(
    "file",
    [
        "banking77_test.csv",
        "stsb_open_dev.tsv",
        "stsb_open_test.tsv",
        "xquad.en.json.gz",
        "xquad.zh.json.gz",
    ],
)
def test_hidden_states_match_pytorch_on_real_texts(real_data, name, file):
    assert worst_error(name, real_texts(real_data / "text" / file)) < 1e-4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", BOTH)
def test_weights_are_held_once(name):
    code = f"from benchmarks.memory import measure; print(*measure({require_download(name)!r}))"
    root = Path(__file__).parents[2]
    line = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    weights, resident = map(int, line.split()[1:3])
    assert resident <= 1.15 * weights + 250
