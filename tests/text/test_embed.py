import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoTokenizer

from sampan.core.errors import DataError, ModelError
from sampan.text import Encoder
from sampan.text.batches import PADDED_PER_REAL_TOKEN
from tests.text.checkpoints import POSITIONS, TEXTS, edit_json, relative_error, torch_model


def save_pipeline(tiny, folder, *steps, **options):
    SentenceTransformer(modules=[modules.Transformer(str(tiny)), *steps], **options).save(
        str(folder), create_model_card=False
    )
    return folder


def assert_matches(folder, options=None, **their_options):
    got = Encoder.from_pretrained(folder, **options or {}).embed(TEXTS)
    want = SentenceTransformer(str(folder)).encode(TEXTS, **their_options)
    assert relative_error(got, want) < 1e-5


@pytest.fixture
def pipeline(tiny, tmp_path):
    torch.manual_seed(0)
    steps = modules.Pooling(39), modules.Dense(39, 11), modules.Normalize()
    return save_pipeline(tiny, tmp_path, *steps)


@pytest.fixture(scope="module")
def encoder(tiny):
    return Encoder.from_pretrained(tiny, threads=1)


def test_a_plain_checkpoint_is_mean_pooled(tiny):
    assert_matches(tiny)


@pytest.mark.parametrize("mode", ["cls", "max", ("mean_sqrt_len_tokens", "cls", "mean")], ids=str)
def test_pooling_follows_the_files(tiny, tmp_path, mode):
    assert_matches(save_pipeline(tiny, tmp_path, modules.Pooling(39, mode)))


def test_modules_apply_in_order(tiny, tmp_path):
    torch.manual_seed(0)
    steps = [
        modules.Pooling(39),
        modules.Normalize(),
        modules.Dense(39, 21),
        modules.Dropout(),
        modules.Dense(21, 11, bias=False, activation_function=None),
        modules.Normalize(),
    ]
    folder = save_pipeline(tiny, tmp_path, *steps, truncate_dim=7)
    assert_matches(folder)
    assert_matches(folder, {"normalize": True}, normalize_embeddings=True)


def test_files_in_the_old_spelling(pipeline):
    listed = json.loads((pipeline / "modules.json").read_text())
    for module in listed:
        module["type"] = "sentence_transformers.models." + module["type"].rpartition(".")[2]
    (pipeline / "modules.json").write_text(json.dumps(listed))
    (pipeline / "3_Normalize/config.json").unlink()
    flags = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (pipeline / "1_Pooling/config.json").write_text(
        json.dumps({"word_embedding_dimension": 39, **flags})
    )
    edit_json(pipeline / "tokenizer_config.json", do_lower_case=False)
    (pipeline / "sentence_bert_config.json").write_text(
        json.dumps({"max_seq_length": 9, "do_lower_case": True})
    )
    assert_matches(pipeline)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_the_default_prompt_is_the_prefix(tiny, tmp_path, include_prompt):
    pooling = modules.Pooling(39, include_prompt=include_prompt)
    folder = save_pipeline(
        tiny, tmp_path, pooling, prompts={"q": "query: "}, default_prompt_name="q"
    )
    assert_matches(folder)
    assert_matches(folder, {"prefix": "the card: "}, prompt="the card: ")
    assert_matches(folder, {"prefix": ""}, prompt="")


def test_normalisation_can_be_switched_off(pipeline):
    theirs = SentenceTransformer(str(pipeline))
    del theirs[3]
    got = Encoder.from_pretrained(pipeline, normalize=False).embed(TEXTS)
    assert relative_error(got, theirs.encode(TEXTS)) < 1e-5


def test_the_pooler_and_a_chosen_length(tiny):
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=5, return_tensors="pt")
    want = torch_model(tiny)(**batch).pooler_output.detach().numpy()
    (got,) = Encoder.from_pretrained(tiny, pooling="pooler", max_length=5).stream(TEXTS)
    assert relative_error(got.vectors, want) < 1e-5
    assert got.truncated == sum(len(ids) > 5 for ids in tokenizer(TEXTS).input_ids) == 3


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "lasttoken"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "takes 39 values.*given 78"),
        ("2_Dense/config.json", {"activation_function": "os.system"}, "os.system"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("3_Normalize/config.json", {"module_input_name": "token_embeddings"}, "token_embeddings"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config_sentence_transformers.json", {"default_prompt_name": "lost"}, "lost"),
    ],
)
def test_a_setting_that_is_not_applied_is_refused_by_name(pipeline, file, changes, message):
    edit_json(pipeline / file, **changes)
    with pytest.raises(ModelError, match=message):
        Encoder.from_pretrained(pipeline)


def test_a_module_that_is_not_applied_is_refused_by_name(tiny, tmp_path):
    save_pipeline(tiny, tmp_path, modules.Pooling(39), modules.LayerNorm(39))
    with pytest.raises(ModelError, match=r"modules\.json: module 2 is LayerNorm"):
        Encoder.from_pretrained(tmp_path)


def test_a_module_outside_the_folder_is_refused(pipeline):
    listing = pipeline / "modules.json"
    listing.write_text(listing.read_text().replace("2_Dense", "../2_Dense"))
    with pytest.raises(ModelError, match="leads out of the model's folder"):
        Encoder.from_pretrained(pipeline)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": POSITIONS + 1}, "only 40 positions"),
        ({"max_length": 2}, "alone take 2"),
        ({"max_length": 4, "prefix": "query: "}, "alone take 4"),
    ],
)
def test_a_length_that_cannot_work_is_refused(tiny, options, message):
    with pytest.raises(DataError, match=message):
        Encoder.from_pretrained(tiny, **options)


@pytest.mark.parametrize(
    ("texts", "message"),
    [("one text", "one str"), (["a", None], "text 2 is None"), (["\ud800"], "text 1 is not valid")],
    ids=["str", "None", "surrogate"],
)
def test_what_is_not_a_list_of_texts_is_refused(encoder, texts, message):
    with pytest.raises(DataError, match=message):
        encoder.embed(texts)


def test_no_texts_give_no_vectors(encoder):
    assert encoder.embed([]).shape == (0, 39)


@given(st.lists(st.text("abc 船?", max_size=60), min_size=1, max_size=8))
def test_a_vector_is_the_same_alone_and_in_any_batch(encoder, texts):
    alone = np.concatenate([encoder.embed([text]) for text in texts])
    np.testing.assert_array_equal(encoder.embed(texts * 20), np.tile(alone, (20, 1)))


@given(st.lists(st.integers(0, 38), max_size=60), st.integers(1, 100))
def test_batches_keep_order_and_budget(encoder, words, budget):
    rows = (encoder._batcher.row(1, "a " * count) for count in words)
    batches = list(encoder._batcher.batches(rows, budget))
    assert [length - 2 for batch in batches for length in batch.mask.sum(axis=1)] == words
    for batch in batches:
        fits = batch.mask.sum() <= budget and batch.mask.size <= PADDED_PER_REAL_TOKEN * budget
        assert fits or len(batch.mask) == 1
