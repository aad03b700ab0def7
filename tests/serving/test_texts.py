"""An encoder's routes, through the real clients and against sentence-transformers and PyTorch."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import torch
from huggingface_hub import InferenceClient
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer, pipeline

from sampan.text import Encoder
from tests.serving.helpers import metric, ok, refused, serving
from tests.text.checkpoints import POSITIONS, TEXTS, edit_weights, save_model, torch_task_model
from tests.text.test_exports import export, without_padding_row

LONG = TEXTS[2]


@pytest.fixture(scope="module")
def oracle(tiny, tmp_path_factory):
    """With a folder that has a named prompt, and that normalises."""
    folder = tmp_path_factory.mktemp("sentences")
    SentenceTransformer(str(tiny), prompts={"query": "query: "}).save(str(folder))
    plain = SentenceTransformer(str(folder))
    last = {"path": "2_Normalize", "type": "sentence_transformers.models.Normalize"}
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*modules, last]))
    return folder, plain


@pytest.fixture(scope="module")
def server(oracle):
    with serving(oracle[0]) as running:
        yield running


def same(got, want):
    np.testing.assert_allclose(got, want, atol=2e-5)


@pytest.mark.parametrize("spelling", [{}, {"encoding_format": "float"}])
def test_openais_client_gets_the_models_vectors(server, oracle, spelling):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any")
    got = client.embeddings.create(input=TEXTS, model="text-embedding-3-small", **spelling)
    same([x.embedding for x in got.data], oracle[1].encode(TEXTS, normalize_embeddings=True))
    assert [x.index for x in got.data] == list(range(len(TEXTS)))
    rows = oracle[1].tokenizer(TEXTS, truncation=True, max_length=POSITIONS).input_ids
    assert (got.model, got.usage.total_tokens) == ("text-embedding-3-small", sum(map(len, rows)))

    [short] = client.embeddings.create(input="a card", model="m", dimensions=5, **spelling).data
    same(short.embedding, oracle[1].encode("a card", truncate_dim=5, normalize_embeddings=True))


@pytest.mark.parametrize("ids", [[5, 6], [[5, 6], [7]]])
def test_token_ids_are_refused_with_the_reason(server, ids):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any")
    with pytest.raises(openai.UnprocessableEntityError, match=r"another tokeniser.*LangChain") as e:
        client.embeddings.create(input=ids, model="m")
    assert e.value.type == "validation"


def test_embed_has_the_options_of_text_embeddings_inference(server, oracle):
    client, model = InferenceClient(f"{server.url}/embed", token="any"), oracle[1]
    same(client.feature_extraction("a card"), model.encode(["a card"], normalize_embeddings=True))
    got = client.feature_extraction("a card", normalize=False, prompt_name="query", truncate=False)
    same(got, model.encode(["a card"], prompt_name="query"))

    letters = [chr(ord("a") + x % 26) for x in range(60)]
    for side, kept in ("Left", letters[2 - POSITIONS :]), ("right", letters[: POSITIONS - 2]):
        body = {"inputs": " ".join(letters), "truncation_direction": side, "normalize": False}
        same(ok(server, "/embed", body), model.encode([" ".join(kept)]))


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/embed", {"inputs": ["a", LONG], "truncate": False}, "413 text 1 has more than"),
        ("/embed", {"inputs": []}, "422 inputs is [], but it must be a text, or a list"),
        ("/embed", {"inputs": ["a", None]}, "422 inputs is ['a', None]"),
        ("/embed", {"input": "a"}, "422 The route has no field 'input'. The nearest is 'inputs'"),
        ("/embed", {"inputs": "a", "prompt_name": "qery"}, "422 the model has no prompt 'qery'"),
        ("/embed", {"inputs": "a", "dimensions": 40}, "422 dimensions is 40, but a vector has 39"),
        ("/embed", b'{"inputs": "\\ud800"}', "422 The body is not JSON"),
        ("/embed", b"[]", "422 The body is JSON, but not an object"),
        ("/v1/embeddings", {}, "422 input is missing"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "hex"}, "422 encoding_format is"),
        ("/rerank", {"query": "a", "texts": ["b"]}, "424 This model is no reranker"),
        ("/predict", {"inputs": "a"}, "424 This model has no head"),
        ("/score", {"rows": []}, "404 Not Found"),
    ],
)
def test_what_is_wrong_is_named(server, path, body, message):
    assert refused(server, path, body).startswith(message)


def test_callers_share_batches_and_get_what_they_would_alone(server):
    bodies = [{"inputs": TEXTS[n % 7 :] * (1 + n % 40), "truncate": n % 5 != 0} for n in range(80)]
    alone = [server.ask("/embed", body) for body in bodies]
    assert {status for status, _ in alone} == {200, 413}
    before = metric(server, "sampan_batch_tokens_count")
    with ThreadPoolExecutor(16) as callers:
        assert list(callers.map(lambda body: server.ask("/embed", body), bodies)) == alone
    assert metric(server, "sampan_batch_tokens_count") > before
    assert metric(server, 'sampan_requests_total{route="/embed",status="413"}') >= 2


def test_predict_gives_the_pipelines_labels_in_order(tmp_path):
    save_model(tmp_path, "BertForSequenceClassification", id2label=dict(enumerate("abc")))
    classify = pipeline("text-classification", str(tmp_path), top_k=None)

    def ranked(item, **options):
        [labels] = classify([item], **options)
        return [x | {"score": pytest.approx(x["score"], abs=1e-4)} for x in labels]

    pair = {"text": "a card", "text_pair": "the query"}
    with serving(tmp_path) as server:
        assert ok(server, "/predict", {"inputs": "a card"}) == ranked("a card")
        assert ok(server, "/predict", {"inputs": [*pair.values()]}) == ranked(pair)
        batch = {"inputs": [["b"], [*pair.values()]], "raw_scores": True}
        raw = [ranked(x, function_to_apply="none") for x in ("b", pair)]
        assert ok(server, "/predict", batch) == raw
        assert "[[text], [text, text], ...]" in refused(server, "/predict", {"inputs": [*"abc"]})


def test_an_export_reranks_by_the_sigmoid_of_its_logit(tmp_path):
    folder = save_model(tmp_path / "checkpoint", "BertForSequenceClassification", num_labels=1)
    edit_weights(folder, without_padding_row)
    texts = [x for x in TEXTS if x.strip()]
    pairs = [["the card", text] for text in texts]
    options = {"truncation": True, "max_length": POSITIONS, "padding": True, "return_tensors": "pt"}
    with torch.inference_mode():
        logits = torch_task_model(folder)(**AutoTokenizer.from_pretrained(folder)(pairs, **options))
    logits = logits.logits[:, 0]
    order = logits.argsort(descending=True).tolist()
    with serving(export(folder, tmp_path / "m", "logits"), "--tokenizer", folder) as server:
        ranks = ok(server, "/rerank", {"query": "the card", "texts": texts, "return_text": True})
        raw = ok(server, "/rerank", {"query": "the card", "texts": texts, "raw_scores": True})
    assert [(x["index"], x["text"]) for x in ranks] == [(n, texts[n]) for n in order]
    same([x["score"] for x in ranks], logits.sigmoid()[order])
    assert raw == [{"index": n, "score": pytest.approx(logits[n].item(), abs=1e-4)} for n in order]


def test_an_answerer_gives_what_predict_does(tmp_path):
    save_model(tmp_path, "BertForQuestionAnswering")
    pairs = [["where?", LONG], ["the query", "a b c d"]]
    want = Encoder.from_pretrained(tmp_path, max_length=30).predict(pairs, answer_tokens=2)
    with serving(tmp_path, "--max-length", 30, "--answer-tokens", 2) as server:
        assert ok(server, "/predict", {"inputs": pairs}) == want
        assert "takes pairs of texts" in refused(server, "/predict", {"inputs": "a"})
        long = {"inputs": ["a", "b " * 100_000]}
        assert "413 The texts have 200,001 characters" in refused(server, "/predict", long)


def test_it_takes_embeds_options_and_has_compiled_when_it_is_ready(tiny, tmp_path, monkeypatch):
    options = {"pooling": "cls", "prefix": "the ", "max_length": 9, "normalize": False}
    want = Encoder.from_pretrained(tiny, "int8", **options).embed(TEXTS * 50)
    flags = [
        "--precision",
        "int8",
        "--pooling",
        "cls",
        "--max-length",
        "9",
        "--no-normalize",
        "--threads",
        "1",
    ]
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    with serving(tiny, *flags, "--prefix", "the ") as server:
        assert (compiled := set(tmp_path.rglob("*")))
        for count in (1, 2, 7, 350):
            got = ok(server, "/embed", {"inputs": (TEXTS * 50)[:count]})
            np.testing.assert_array_equal(np.float32(got), want[:count])
    assert set(tmp_path.rglob("*")) == compiled
