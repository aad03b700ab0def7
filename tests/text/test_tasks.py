"""Each head's results, against transformers' pipelines or its logits."""

import gzip
import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, pipeline

from benchmarks import TASK_MODELS
from sampan.core.errors import DataError, ModelError, NonFiniteError
from sampan.text import Encoder, decoding
from tests.text.checkpoints import (
    POSITIONS,
    TEXTS,
    edit_json,
    edit_weights,
    require_download,
    save_model,
    torch_task_model,
)
from tests.text.test_pretrained import real_texts

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
LONG = "the quick brown fox, a card: 小船 query? " * 4


def close(value):
    return pytest.approx(float(value), abs=1e-4)


def assert_classifies_like_the_pipeline(model, texts, pairs=None, **options):
    got = Encoder.from_pretrained(model, **options).predict(texts, pairs)
    if pairs:
        texts = [{"text": x, "text_pair": y} for x, y in zip(texts, pairs, strict=True)]
    classify = pipeline("text-classification", str(model), top_k=None, truncation=True)
    classify.tokenizer.model_max_length = classify.model.config.max_position_embeddings
    for result, ranked in zip(got, classify(texts), strict=True):
        assert result.pop("scores") == {x["label"]: close(x["score"]) for x in ranked}
        best = {"label": ranked[0]["label"], "score": close(ranked[0]["score"])}
        assert result in (best, {"labels": [x["label"] for x in ranked if x["score"] > 0.5]})
    return got


@pytest.mark.parametrize("family", ["Bert", "DistilBert"])
def test_classes_of_texts_and_of_pairs(tmp_path, family):
    save_model(tmp_path, f"{family}ForSequenceClassification", id2label=dict(enumerate("abc")))
    assert "label" in assert_classifies_like_the_pipeline(tmp_path, TEXTS)[0]
    assert_classifies_like_the_pipeline(tmp_path, TEXTS[2:] * 2, [TEXTS[2]] * 5 + TEXTS[2:])


def test_several_labels_at_once(tmp_path):
    problem = "multi_label_classification"
    save_model(tmp_path, "ErnieForSequenceClassification", num_labels=12, problem_type=problem)
    assert len(assert_classifies_like_the_pipeline(tmp_path, TEXTS)[0]["labels"]) > 1


def assert_reranks_by_the_logit(model, queries, passages, longest):
    oracle, tokenizer = torch_task_model(model), AutoTokenizer.from_pretrained(model)
    got = Encoder.from_pretrained(model).predict(queries, passages)
    for result, *pair in zip(got, queries, passages, strict=True):
        inputs = tokenizer([pair], truncation=True, max_length=longest, return_tensors="pt")
        with torch.inference_mode():
            assert result == {"score": close(oracle(**inputs).logits)}


def test_a_pair_gets_its_logit(tmp_path):
    save_model(tmp_path, "BertForSequenceClassification", num_labels=1)
    assert_reranks_by_the_logit(tmp_path, TEXTS, TEXTS[::-1], POSITIONS)


def test_a_regression_gives_its_outputs_as_they_are(tmp_path):
    save_model(tmp_path, "BertForSequenceClassification", num_labels=3, problem_type="regression")
    inputs = AutoTokenizer.from_pretrained(tmp_path)("the card", return_tensors="pt")
    [want] = torch_task_model(tmp_path)(**inputs).logits.tolist()
    got = Encoder.from_pretrained(tmp_path).predict(["the card"])
    assert got == [{"scores": list(map(close, want))}]


def test_labels_follow_their_numbers_or_are_reported(tmp_path, caplog):
    save_model(tmp_path, "BertForSequenceClassification", num_labels=3)
    numbers = {"z": 2, "x": 0, "y": 1}
    for labels in (numbers, {number: label for label, number in numbers.items()}):
        assert Encoder.from_pretrained(tmp_path, labels=labels).labels == ["x", "y", "z"]
    edit_json(tmp_path / "config.json", id2label=None, label2id=numbers)
    assert Encoder.from_pretrained(tmp_path).labels == ["x", "y", "z"]
    edit_json(tmp_path / "config.json", id2label=dict(enumerate("xxy")))
    assert Encoder.from_pretrained(tmp_path).labels == ["LABEL_0", "LABEL_1", "LABEL_2"]
    assert "Give --labels" in caplog.text


def assert_tags_like_the_pipeline(model, texts):
    tag = pipeline("token-classification", str(model), aggregation_strategy="first")
    got = Encoder.from_pretrained(model).predict(texts)
    for text, result in zip(texts, got, strict=True):
        assert result["spans"] == [
            {"label": x["entity_group"], "start": x["start"], "end": x["end"]}
            | {"text": text[x["start"] : x["end"]], "score": close(x["score"])}
            for x in tag(text)
        ]
    assert sum(len(x["spans"]) for x in got) > len(texts) // 4


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    labels = dict(enumerate(TAGS))
    return save_model(tmp_path_factory.mktemp("t"), "BertForTokenClassification", id2label=labels)


def test_spans_have_their_characters(tagger):
    texts = ["The card?", "", " Where  is it,\tthen", "小船 café 😀 ok", "e\u0301te\u0301 a:b"]
    assert_tags_like_the_pipeline(tagger, texts)


def test_a_long_text_is_tagged_to_its_end(tmp_path):
    """With no layers' output and no positions, a token's label is the same in any window."""
    save_model(tmp_path, "BertForTokenClassification", id2label=dict(enumerate(TAGS)))
    ignored = ("position_embeddings", "output.dense")
    edit_weights(
        tmp_path,
        lambda state: {n: x * all(part not in n for part in ignored) for n, x in state.items()},
    )
    whole, windowed = (Encoder.from_pretrained(tmp_path, max_length=x) for x in (None, 9))
    [want], [(got, truncated)] = whole.predict([LONG[:44]]), windowed.predictions([LONG[:44]])
    assert got == want and len(got["spans"]) > 3 and not truncated


SCHEMES = {
    "BIO": ("B-{}", "B-{}", "I-{}", "I-{}"),
    "BIOES": ("S-{}", "B-{}", "I-{}", "E-{}"),
    "BMES": ("S_{}", "B_{}", "M_{}", "E_{}"),
    "BILOU": ("U-{}", "B-{}", "I-{}", "L-{}"),
    "small": ("b-{}", "b-{}", "i-{}", "i-{}"),
    "mark last, joined": ("{}_S", "{}_B", "{}_I", "{}_E"),
    "mark last": ("{}-B", "{}-B", "{}-I", "{}-I"),
}


@given(
    st.sampled_from(sorted(SCHEMES)),
    st.lists(st.tuples(st.sampled_from(["O", "PER", "WORK-OF-ART"]), st.integers(1, 4))),
)
def test_entities_come_back_from_any_tagging_scheme(scheme, entities):
    alone, begins, inside, ends = SCHEMES[scheme]
    tags, want = [], []
    for label, words in entities:
        marks = [alone] if words == 1 else [begins, *[inside] * (words - 2), ends]
        want += [(label, len(tags), len(tags) + words - 1)] * (label != "O")
        tags += [label if label == "O" else mark.format(label) for mark in marks]
    assert list(decoding._runs(tags)) == want


def best_answer(oracle, tokenizer, question, passage, window, overlap, longest=15):
    """By trying every span in each of the tokeniser's own windows."""
    cuts = {"max_length": window, "stride": overlap, "return_overflowing_tokens": True}
    inputs = tokenizer(question, passage, truncation="only_second", **cuts)
    whole, candidates = tokenizer(passage, add_special_tokens=False), []
    for row in inputs.encodings:
        given = {"input_ids": row.ids, "token_type_ids": row.type_ids}
        with torch.inference_mode():
            output = oracle(**{x: torch.tensor([given[x]]) for x in given if x in inputs})
        places = [place for place, text in enumerate(row.sequence_ids) if text == 1]
        starts, ends = (x[0, [0, *places]].softmax(0)[1:].tolist() for x in output.values())
        for first, extent in itertools.product(range(len(places)), range(longest)):
            if (last := first + extent) < len(places):
                words = row.word_ids[places[first]], row.word_ids[places[last]]
                candidates.append((starts[first] * ends[last], *words))
    score, first, last = max(candidates)
    start, end = whole.word_to_chars(first).start, whole.word_to_chars(last).end
    return {"answer": passage[start:end], "start": start, "end": end, "score": close(score)}


def test_an_answer_is_the_best_span_of_any_window(tmp_path):
    save_model(tmp_path, "BertForQuestionAnswering", spread=0.5)
    encoder = Encoder.from_pretrained(tmp_path)
    oracle = torch_task_model(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    passages = [LONG[start:] for start in range(0, len(LONG), 13)]
    for longest in (None, 2):
        got = encoder.predict(["the card?"] * len(passages), passages, answer_tokens=longest)
        sizes = POSITIONS, (POSITIONS - 6) // 2, longest or 15
        assert got == [best_answer(*oracle, "the card?", x, *sizes) for x in passages]
    assert max(x["start"] for x in got) > POSITIONS
    empty, (_, truncated) = encoder.predictions([("why?", " "), (LONG, "a")])
    assert empty == ({"answer": "", "start": 0, "end": 0, "score": 0.0}, False) and truncated


def test_results_come_before_the_input_ends(tagger):
    encoder = Encoder.from_pretrained(tagger)
    got = itertools.islice(encoder.predictions(itertools.cycle(TEXTS)), 20 * len(TEXTS))
    assert [x.result for x in got] == [encoder.predict([x])[0] for x in TEXTS] * 20


def test_what_does_not_suit_a_task_is_named(tagger, tiny, tmp_path):
    encoder = Encoder.from_pretrained(tagger)
    for arguments, options, message in (
        ((TEXTS, TEXTS), {}, "the task tag takes one str each"),
        (({"text": TEXTS},), {}, "texts is a mapping"),
        (("a text",), {}, "texts is one str"),
        ((TEXTS,), {"answer_tokens": 3}, "is for the task answer"),
        ((["a", None],), {}, "text 2 is None"),
    ):
        with pytest.raises(DataError, match=message):
            encoder.predict(*arguments, **options)
    with pytest.raises(ModelError, match="serves tag, not classify"):
        Encoder.from_pretrained(tagger, task="classify")
    with pytest.raises(ModelError, match="no head for a task"):
        Encoder.from_pretrained(tiny).predict(TEXTS)
    save_model(tmp_path, "BertForSequenceClassification", num_labels=1)
    with pytest.raises(DataError, match="text 2 has no partner"):
        Encoder.from_pretrained(tmp_path).predict(["a", "b"], ["c"])
    edit_weights(tmp_path, lambda state: state | {"classifier.bias": torch.tensor([np.nan])})
    with pytest.raises(NonFiniteError, match="near text 1 are NaN"):
        Encoder.from_pretrained(tmp_path).predict(["a"], ["c"])


def questions(real_data):
    content = gzip.decompress((real_data / "text/xquad.en.json.gz").read_bytes())
    passages = [x for article in json.loads(content)["data"] for x in article["paragraphs"]]
    passages.sort(key=lambda x: -len(x["context"]))
    return [(x["qas"][-1]["question"], x["context"]) for x in passages[:12] + passages[12::6]]


@pytest.mark.slow
def test_pretrained_sentiment(real_data):
    texts = real_texts(real_data / "text/banking77_test.csv")[::15]
    assert_classifies_like_the_pipeline(require_download(TASK_MODELS["classify"]), texts)


@pytest.mark.slow
def test_pretrained_names(real_data):
    texts = [text for pair in questions(real_data)[12:] for text in pair]
    assert_tags_like_the_pipeline(require_download(TASK_MODELS["tag"]), texts)


@pytest.mark.slow
def test_pretrained_answers(real_data):
    name, pairs = require_download(TASK_MODELS["answer"]), questions(real_data)
    oracle = torch_task_model(name), AutoTokenizer.from_pretrained(name)
    assert len(oracle[1](pairs[0][1]).input_ids) > 512
    want = [best_answer(*oracle, *pair, 384, 128) for pair in pairs]
    assert Encoder.from_pretrained(name).predict(pairs) == want


@pytest.mark.slow
def test_pretrained_reranker(real_data):
    queries, passages = zip(*questions(real_data), strict=True)
    name = require_download(TASK_MODELS["rerank"])
    assert_reranks_by_the_logit(name, queries * 2, passages + passages[::-1], 512)
