"""Each kind of checkpoint gives what its safetensors twin gives."""

import json
import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from safetensors.torch import load_file

from sampan.core.errors import ModelError
from sampan.formats.weight_files import open_weights
from sampan.text import Encoder
from tests.text.checkpoints import (
    TEXTS,
    VOCABULARY,
    edit_weights,
    padded_inputs,
    read_model,
    save_model,
    token_ids,
    torch_model,
)

INPUTS = padded_inputs()
SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
SIZES += ("intermediate_size", "hidden_act")


def hidden_states(folder):
    return Encoder.from_pretrained(folder).hidden_states(*INPUTS)


def save_torch(folder, is_zip=True, edit=dict):
    state = edit(load_file(folder / "model.safetensors"))
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    (folder / "model.safetensors").unlink()
    return folder / "pytorch_model.bin"


@pytest.mark.parametrize("is_zip", [True, False])
def test_pytorchs_files_load_with_views_and_parameters(tiny, folder, is_zip):
    def as_views(state):
        views = {
            name: torch.stack([x, x]).transpose(0, -1).contiguous() for name, x in state.items()
        }
        views = {name: x.transpose(0, -1)[1] for name, x in views.items()}
        return views | {"pooler.dense.bias": torch.nn.Parameter(state["pooler.dense.bias"])}

    save_torch(folder, is_zip, as_views)
    np.testing.assert_array_equal(hidden_states(folder), hidden_states(tiny))


def test_shards_load(tiny, folder):
    (folder / "model.safetensors").unlink()
    torch_model(tiny).save_pretrained(folder, max_shard_size="30KB")
    first, *others = sorted(folder.glob("model-*.safetensors"))
    assert others
    np.testing.assert_array_equal(hidden_states(folder), hidden_states(tiny))
    first.unlink()
    with pytest.raises(ModelError, match=f"{first.name}: the model needs this file"):
        Encoder.from_pretrained(folder)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("kind", ["zip", "stream", "paddle"])
def test_no_code_in_a_file_is_run(folder, kind):
    state = {"x": Runs(str(folder / "made"))}
    path = save_torch(folder, kind == "zip", lambda _: state)
    if kind == "paddle":
        (path := folder / "model_state.pdparams").write_bytes(pickle.dumps(state))
    with pytest.raises(ModelError, match=f"{path.name}: .*could run code"):
        Encoder.from_pretrained(folder)
    assert not (folder / "made").exists()


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("weights"), torch.arange(1200.0).reshape(40, 30)
    state = {"a": values.T[3:], "b": values[0].half()}
    for name, is_zip in (("zip", True), ("stream", False)):
        torch.save(state, folder / name, _use_new_zipfile_serialization=is_zip)
    for protocol in (2, 4):
        arrays = {name: x.numpy() for name, x in state.items()}
        (folder / f"paddle{protocol}").write_bytes(pickle.dumps(arrays, protocol))
    for path in folder.iterdir():
        for name, tensor in open_weights(path).items():
            np.testing.assert_array_equal(tensor.read(), state[name], strict=False)
    return sorted(folder.iterdir())


@given(st.integers(0, 3), st.integers(0, 700), st.integers(0, 255), st.booleans())
def test_a_damaged_file_is_read_or_named(small_files, kind, place, byte, cuts):
    content = bytearray(small_files[kind].read_bytes())
    content[place] = byte
    path = small_files[kind].with_name("damaged")
    path.write_bytes(content[: place * 6] if cuts else content)
    try:
        for tensor in open_weights(path).values():
            assert tensor.read().shape == tensor.shape
        assert not cuts
    except ModelError as error:
        assert str(error).startswith(str(path))


@pytest.fixture(scope="module")
def ernie(tmp_path_factory):
    settings = {"use_task_id": True, "hidden_act": "relu", "id2label": dict(enumerate("甲乙丙"))}
    return save_model(tmp_path_factory.mktemp("e"), "ErnieForSequenceClassification", **settings)


def paddlenlp_folder(ernie, folder, style="2.8", vocabulary=VOCABULARY):
    """The layouts of PaddleNLP 2.3 and 2.8. tests/interop has PaddleNLP itself write one."""
    config, state = read_model(ernie)
    state = {name if "classifier" in name else f"ernie.{name}": x for name, x in state.items()}
    keys = (*SIZES, "max_position_embeddings", "use_task_id")
    encoder = {key: config[key] for key in keys} | {"init_class": "ErnieModel"}
    head = {"num_classes": 3, "init_class": config["architectures"][0]}
    name, fields = "model_config.json", {"init_args": [encoder], **head}
    if style == "by position":
        encoder["init_args"] = [encoder.pop(key) for key in SIZES]
    elif style == "by name":
        fields = {"ernie": encoder, **head}
    elif style != "2.3":
        name, fields = "config.json", {key: config[key] for key in (*keys, "architectures")}
        fields |= {"model_type": "ernie", "paddlenlp_version": None, "layer_norm_eps": 0.5}
        fields |= {"id2label": config["id2label"], "quantization_config": {"quant_type": None}}
    (folder / name).write_text(json.dumps(fields))
    if style == "safetensors":
        save_file(state, folder / "model.safetensors", {"format": "np"})
    else:
        state["StructuredToParameterName@@"] = {name: name for name in state}
        (folder / "model_state.pdparams").write_bytes(
            pickle.dumps(state, 2 if style == "2.3" else 4)
        )
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", "utf-8")
    (folder / "tokenizer_config.json").write_text('{"init_class": "ErnieTokenizer"}')
    return folder


@pytest.mark.parametrize("style", ["2.8", "safetensors", "2.3", "by position", "by name"])
def test_paddlenlps_folders_load_whole(ernie, tmp_path, style):
    labels = None if style in ("2.8", "safetensors") else list("甲乙丙")
    encoder = Encoder.from_pretrained(paddlenlp_folder(ernie, tmp_path, style), labels=labels)
    assert encoder.predict(TEXTS) == Encoder.from_pretrained(ernie).predict(TEXTS)
    assert encoder.unused_weights == []


def test_paddlenlp_makes_a_word_of_each_symbol_and_saving_keeps_that(ernie, tmp_path):
    vocabulary = [*VOCABULARY[:-2], "°", "##°"]
    encoder = Encoder.from_pretrained(paddlenlp_folder(ernie, tmp_path, vocabulary=vocabulary))
    want = [list(map(vocabulary.index, ["[CLS]", "a", "°", "c", "[SEP]"]))]
    assert token_ids(encoder, ["a°C"]) == want
    encoder.save_pretrained(tmp_path / "saved")
    assert token_ids(Encoder.from_pretrained(tmp_path / "saved"), ["a°C"]) == want


@pytest.mark.parametrize("added", [6, 7], ids=["after the distinct lines", "after all lines"])
def test_a_repeated_line_and_added_tokens_shift_no_id(ernie, tmp_path, added):
    vocabulary = ["[PAD]", "[CLS]", "[SEP]", "$", "a", "$", "[UNK]"]
    paddlenlp_folder(ernie, tmp_path, vocabulary=vocabulary)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"舢板": added, "[Q]": added + 1}))
    (tmp_path / "special_tokens_map.json").write_text('{"additional_special_tokens": ["[Q]"]}')
    ids = token_ids(Encoder.from_pretrained(tmp_path), ["A$舢板[Q]小[UNK]"])
    assert ids == [[1, 4, 5, added, added + 1, 6, 6, 2]]


def test_a_sentencepiece_ernie_is_refused_by_name(ernie, tmp_path):
    paddlenlp_folder(ernie, tmp_path, "2.3")
    (tmp_path / "tokenizer_config.json").write_text('{"init_class": "ErnieTinyTokenizer"}')
    with pytest.raises(ModelError, match=r"SentencePiece tokeniser \(ErnieTinyTokenizer\)"):
        Encoder.from_pretrained(tmp_path)
    (tmp_path / "model_config.json").write_text('{"init_class": "ErnieMModel"}')
    with pytest.raises(ModelError, match=r"PaddleNLP's ernie_m.*Export it"):
        Encoder.from_pretrained(tmp_path)


@pytest.mark.parametrize("given", ["", "onnx/model.onnx"])
def test_onnx_is_refused_with_a_remedy(folder, given):
    (folder / "onnx").mkdir()
    (folder / "model.safetensors").rename(folder / "onnx/model.onnx")
    with pytest.raises(
        ModelError, match=r"model\.onnx: this is an ONNX model.*Give the checkpoint"
    ):
        Encoder.from_pretrained(folder / given)


def test_a_weight_that_is_not_used_is_reported_and_a_missing_one_is_an_error(tmp_path, caplog):
    save_model(tmp_path, "BertForMaskedLM")
    assert "cls.predictions.bias" in Encoder.from_pretrained(tmp_path).unused_weights
    assert "not used: cls.predictions.bias" in caplog.text
    save_model(tmp_path, "BertForSequenceClassification")
    edit_weights(tmp_path, lambda state: {n: x for n, x in state.items() if "classifier" not in n})
    with pytest.raises(ModelError, match=r"no tensor 'classifier\.weight'"):
        Encoder.from_pretrained(tmp_path)
