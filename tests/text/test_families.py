"""Each family and size of encoder against transformers."""

import sys

import numpy as np
import pytest
from transformers import AutoTokenizer

import sampan
from benchmarks.memory import ernie_large
from sampan.text import Encoder
from tests.text.checkpoints import (
    TEXTS,
    edit_json,
    padded_inputs,
    relative_error,
    require_download,
    save_model,
    token_ids,
    torch_hidden_states,
    torch_model,
)
from tests.text.ernies import SIZES, save_ernie
from tests.text.plans import assert_fused, is_packed
from tests.text.test_pretrained import real_texts

CHINESE = "google-bert/bert-base-chinese"
PRETRAINED = [
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-mpnet-base-v2",
    CHINESE,
]


@pytest.mark.parametrize("family", ["Roberta", "DistilBert", "MPNet"])
def test_a_family_matches_pytorch_in_fused_kernels(tmp_path, family):
    folder = save_model(tmp_path, f"{family}Model", max_position_embeddings=200)
    encoder, oracle = Encoder.from_pretrained(folder), torch_model(folder)
    ids, mask, segments = padded_inputs((150, 4, 33), padding=1)
    for arrays in (ids, mask, segments), (ids[:, ::-1].copy(), mask[:, ::-1].copy(), segments):
        want = torch_hidden_states(oracle, *arrays)
        assert relative_error(encoder.hidden_states(*arrays), want) < 1e-5
    with sampan.no_grad():
        plan = encoder._hidden_states.plan(*map(sampan.to_tensor, (ids, mask == 1, segments)))
    assert is_packed(plan) and plan.op_names().count("attention") == 2


@pytest.mark.parametrize(
    "size", [x if x == "nano" else pytest.param(x, marks=pytest.mark.slow) for x in SIZES]
)
def test_ernie_at_full_size_matches_pytorch_at_one_thread_and_at_two(tmp_path, size):
    inputs = padded_inputs((128, 17, 60))
    want = torch_hidden_states(save_ernie(tmp_path, size), *inputs)
    one, two = (Encoder.from_pretrained(tmp_path, threads=x).hidden_states(*inputs) for x in (1, 2))
    assert relative_error(one, want) < 1e-4
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    "changes",
    [{}, {"pruned_heads": None}, {"pruned_heads": None, "num_attention_heads": 3}],
    ids=["listed", "unsaid", "counted"],
)
def test_pruned_heads_are_read_however_the_configuration_gives_them(tmp_path, changes):
    oracle = save_ernie(
        tmp_path, "pruned", hidden_size=40, num_attention_heads=4, num_hidden_layers=2
    )
    edit_json(tmp_path / "config.json", **changes)
    encoder, inputs = Encoder.from_pretrained(tmp_path), padded_inputs()
    assert (
        relative_error(encoder.hidden_states(*inputs), torch_hidden_states(oracle, *inputs)) < 1e-5
    )
    with sampan.no_grad():
        ids, mask, segments = map(sampan.to_tensor, inputs)
        assert_fused(encoder._hidden_states.plan(ids, mask.astype("bool"), segments), layers=2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ernie_large_loads_without_a_second_copy_of_its_weights():
    for name, (weights, _, peak, _) in ernie_large().items():
        assert weights < peak <= 1.3 * weights + 250e6, name


@pytest.mark.slow
@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_models_match_pytorch_on_real_texts(real_data, name):
    encoder = Encoder.from_pretrained(require_download(name), max_length=512)
    tokenizer, oracle = AutoTokenizer.from_pretrained(name), torch_model(name)
    file = "xquad.zh.json.gz" if name == CHINESE or "xlm" in name else "xquad.en.json.gz"
    texts = [*real_texts(real_data / "text" / file), *TEXTS]
    for columns in ([texts], [texts[:300], texts[299::-1]]):
        want = tokenizer(*columns, truncation=True, max_length=512).input_ids
        assert token_ids(encoder, *columns) == want
    errors = []
    for sample in (texts[:240:40], texts[240::25]):
        arrays = [x.numpy() for x in encoder.tokenize(sample).values()]
        want = torch_hidden_states(oracle, *arrays)
        errors.append(relative_error(encoder.hidden_states(*arrays), want))
    print(f"{name}: worst relative L2 error is {max(errors):.1e}")
    assert max(errors) < 1e-4
