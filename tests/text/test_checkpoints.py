import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from sampan.core.errors import ModelError
from sampan.text import Encoder
from tests.text.checkpoints import (
    TEXTS,
    VOCABULARY,
    edit_json,
    edit_weights,
    relative_error,
    save_model,
    token_ids,
    torch_hidden_states,
    torch_model,
)

IDS, MASK = np.arange(12).reshape(2, 6), np.ones((2, 6), int)


def hidden_states(folder):
    return Encoder.from_pretrained(folder).hidden_states(IDS, MASK)


def test_prefixed_gamma_and_beta_names_load(tiny, folder):
    def old_name(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    edit_weights(folder, lambda weights: {old_name(name): w for name, w in weights.items()})
    np.testing.assert_array_equal(hidden_states(folder), hidden_states(tiny))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_weights_are_widened(folder, dtype):
    edit_weights(folder, lambda weights: {name: w.to(dtype) for name, w in weights.items()})
    want = torch_hidden_states(torch_model(folder), IDS, MASK)
    assert relative_error(hidden_states(folder), want) < 1e-5


def test_only_pooling_by_the_pooler_needs_one(tiny, folder):
    edit_weights(folder, lambda weights: {n: w for n, w in weights.items() if "pooler" not in n})
    np.testing.assert_array_equal(hidden_states(folder), hidden_states(tiny))
    with pytest.raises(ModelError, match="without its pooler"):
        Encoder.from_pretrained(folder, pooling="pooler")


def test_only_texts_need_a_tokeniser(tiny, folder):
    (folder / "tokenizer.json").unlink()
    np.testing.assert_array_equal(hidden_states(folder), hidden_states(tiny))
    with pytest.raises(ModelError, match=r"no tokenizer\.json or vocab\.txt"):
        Encoder.from_pretrained(folder).embed(["a"])


def test_layers_that_the_config_leaves_out_are_reported(folder, caplog):
    edit_json(folder / "config.json", num_hidden_layers=1)
    Encoder.from_pretrained(folder)
    assert "encoder.layer.1." in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'.*'bert', 'ernie'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type is 'relative_key'"),
        ({"is_decoder": True}, "is_decoder is True"),
        ({"hidden_act": "silu"}, "hidden_act is 'silu'"),
        ({"num_attention_heads": 4}, "39 outputs.*4 heads"),
        ({"num_hidden_layers": 3}, "no tensor 'encoder.layer.2.attention.self.query.weight'"),
        ({"intermediate_size": 54}, r"has shape \[53, 39\].*\[54, 39\]"),
    ],
)
def test_a_config_that_cannot_be_run_is_refused_by_name(folder, changes, message):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        Encoder.from_pretrained(folder)


def test_quantised_weights_are_refused(folder):
    edit_weights(folder, lambda weights: {name: w.to(torch.int8) for name, w in weights.items()})
    with pytest.raises(ModelError, match="is int8"):
        Encoder.from_pretrained(folder)


@pytest.mark.parametrize("kept", [0, 0.01, 0.99])
@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
)
def test_a_cut_file_is_named(folder, name, kept):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(ModelError, match=f"{name}: the file is cut short"):
        Encoder.from_pretrained(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(ModelError, match=f"{name}: the model needs this file"):
        Encoder.from_pretrained(folder)


@pytest.mark.parametrize("source", ["tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_lower_case": False},
        {"strip_accents": False, "tokenize_chinese_chars": False},
        {"truncation_side": "left"},
        {"added_tokens_decoder": {len(VOCABULARY): {"content": "where", "special": False}}},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_token_ids_match_transformers(tmp_path, source, settings):
    folder = save_model(tmp_path, vocab_size=len(VOCABULARY) + 1)
    if source == "vocab.txt":
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", "utf-8", newline="\r\n")
    edit_json(folder / "tokenizer_config.json", **settings)
    want = AutoTokenizer.from_pretrained(folder)(TEXTS, truncation=True, max_length=20).input_ids
    assert token_ids(Encoder.from_pretrained(folder, max_length=20), TEXTS) == want


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_long_text_is_read_only_in_part_and_gives_the_same_tokens(folder, side, monkeypatch):
    edit_json(folder / "tokenizer_config.json", truncation_side=side)
    words = ["the card", "query?", "[SEP]", "小船", " " * 50, "abc" * 40, "café", "x", "!!"]
    draw = np.random.default_rng(0)
    texts = ["".join(draw.choice(words, 2000) + draw.choice(["", " "], 2000)) for _ in range(30)]
    texts += ["!" * 10**5, "a" * 10**4 + " b", " " * 10**4 + "c" + " " * 10**4]
    want = AutoTokenizer.from_pretrained(folder)(texts, truncation=True, max_length=20).input_ids
    monkeypatch.setattr("sampan.text.tokenizer.LEAST_CHARACTERS", 1)
    encoder = Encoder.from_pretrained(folder, max_length=20)
    assert token_ids(encoder, texts) == want
    assert len(encoder._batcher.tokenizer.leading("!" * 10**5, 20).ids) < 1000


def test_a_tokeniser_from_a_larger_model_is_named(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["sampan"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(ModelError, match="text 2 the token id 67"):
        Encoder.from_pretrained(folder).embed(["a", "a sampan"])


class FakeHub:
    """Serves a folder as the repository `owner/model`, into a cache with the Hub's layout."""

    def __init__(self, folder, cache):
        self.folder, self.cache = folder, cache / "models--owner--model"
        self.requests, self.reachable = [], True

    def list_repo_files(self, name, revision):
        self._request("listing")
        return [path.name for path in self.folder.iterdir()]

    def hf_hub_download(self, name, file, revision, cache_dir=None):
        self._request(file)
        home = cache_dir / self.cache.name if cache_dir else self.cache
        commit = {"main": "abc", "v1": "old"}.get(revision, revision)
        for part in ("refs", f"snapshots/{commit}"):
            (home / part).mkdir(parents=True, exist_ok=True)
        if revision != commit:
            (home / "refs" / revision).write_text(commit)
        source = {"abc": self.folder, "old": self.folder / "old"}[commit]
        return shutil.copy(source / file, home / "snapshots" / commit)

    def _request(self, what):
        self.requests.append(what)
        if not self.reachable:
            raise ConnectionError("no route")


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    hub = FakeHub(folder, tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", hub.list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.hf_hub_download)
    return hub


def test_needed_files_are_downloaded_once(hub):
    (hub.folder / "pytorch_model.bin").touch()
    Encoder.from_pretrained("owner/model")
    needed = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    assert sorted(hub.requests) == sorted(["listing", *needed])
    hub.requests.clear()
    Encoder.from_pretrained("owner/model")
    assert hub.requests == []


@pytest.mark.parametrize("revision", ["v1", "old"])
def test_a_revision_is_pinned_and_then_needs_no_network(hub, revision):
    save_model(hub.folder / "old", hidden_size=12)
    assert Encoder.from_pretrained("owner/model").dimension == 39
    assert Encoder.from_pretrained("owner/model", revision=revision).dimension == 12
    hub.requests.clear()
    assert Encoder.from_pretrained("owner/model", revision=revision).dimension == 12
    assert Encoder.from_pretrained("owner/model").dimension == 39
    assert hub.requests == []


def test_a_revision_that_cannot_hold_is_refused(hub):
    with pytest.raises(ModelError, match=r"config\.json at v9 could not be downloaded"):
        Encoder.from_pretrained("owner/model", revision="v9")
    with pytest.raises(ModelError, match="Give a commit, tag or branch"):
        Encoder.from_pretrained("owner/model", revision="../main")
    with pytest.raises(ValueError, match="--revision is for a Hugging Face name"):
        Encoder.from_pretrained(hub.folder, revision="v1")


def test_downloads_go_to_our_cache_folder_but_the_shared_cache_is_still_read(hub, monkeypatch):
    save_model(hub.folder / "old", hidden_size=12)
    Encoder.from_pretrained("owner/model")
    for name in ("HF_HUB_CACHE", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_XET_CACHE", str(own := hub.cache.parent / "own"))
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(own))
    assert Encoder.from_pretrained("owner/model").model.path.is_relative_to(hub.cache)
    assert Encoder.from_pretrained("owner/model", revision="v1").model.path.is_relative_to(own)


def test_a_file_that_another_library_did_not_cache_is_not_taken_for_absent(hub):
    for path in hub.folder.iterdir():
        hub.hf_hub_download("owner/model", path.name, "main")
    (hub.folder / "modules.json").write_text(json.dumps([{"type": "custom.Module"}]))
    with pytest.raises(ModelError, match=r"custom\.Module"):
        Encoder.from_pretrained("owner/model")


def test_without_a_network_the_cache_serves_or_the_cause_is_given(hub, caplog):
    hub.reachable = False
    with pytest.raises(ModelError, match=r"owner/model: .*could not be downloaded.*no route"):
        Encoder.from_pretrained("owner/model")
    hub.reachable = True
    for path in hub.folder.iterdir():
        hub.hf_hub_download("owner/model", path.name, "main")
    hub.reachable = False
    assert Encoder.from_pretrained("owner/model").dimension == 39
    assert "modules.json is taken as absent" in caplog.text
