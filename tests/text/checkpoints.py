"""Tiny seeded checkpoints, saved by transformers, and PyTorch's answers for them."""

import json
import string

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from benchmarks.paddle_bert import paddle_state

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE = "google-bert/bert-base-uncased"

VOCABULARY = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
    *("the", "card", "query", "The", "é", ":", "?", "\u2028", "船", "小"),
]
POSITIONS = 40
TEXTS = [
    "The card?",
    "",
    "where is the CARD " * 9,
    "小船 café [SEP] 7",
    "  ",
    "a",
    "query: the\tcard\nis here",
]


def save_model(folder, architecture="BertModel", spread=0.2, **changes):
    """No width is a multiple of a vector's, and no parameter keeps a 0 or 1 that hides a slip."""
    model_class = getattr(transformers, architecture)
    sizes = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": 39,
        "num_attention_heads": 3,
        "intermediate_size": 53,
        "num_hidden_layers": 2,
        "max_position_embeddings": POSITIONS,
    }
    if architecture.startswith("DistilBert"):
        sizes["hidden_dim"] = sizes.pop("intermediate_size")
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**sizes | changes))
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("norm.weight" in name.lower()), std=spread)
    model.save_pretrained(folder)
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    transformers.BertTokenizer(vocab=ids).save_pretrained(folder)
    return folder


def torch_model(name_or_folder):
    return transformers.AutoModel.from_pretrained(name_or_folder, dtype=torch.float32).eval()


def torch_task_model(name_or_folder):
    [name] = transformers.AutoConfig.from_pretrained(name_or_folder).architectures
    return getattr(transformers, name).from_pretrained(name_or_folder, dtype=torch.float32).eval()


def read_model(folder):
    """The configuration, and the weights under PaddleNLP's names."""
    weights = {name: x.numpy() for name, x in load_file(folder / "model.safetensors").items()}
    return json.loads((folder / "config.json").read_text()), paddle_state(weights)


def torch_hidden_states(model, ids, mask, segments=None):
    segments = np.zeros_like(ids) if segments is None else segments
    with torch.inference_mode():
        arrays = [torch.as_tensor(array).long() for array in (ids, mask, segments)]
        output = model(*arrays[: 2 + hasattr(model.embeddings, "token_type_embeddings")])
    return output.last_hidden_state.numpy() * np.asarray(mask)[:, :, None]


def padded_inputs(lengths=(9, 4, 1, 6), padding=0):
    """Ids, mask and segments."""
    generator = np.random.default_rng(0)
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.where(mask, generator.integers(2, len(VOCABULARY), mask.shape), padding)
    return ids, mask, generator.integers(2, size=mask.shape) * mask


def relative_error(got, want):
    """The worst row's relative L2 error, so that one wrong text cannot hide among many."""
    assert (got.shape, got.dtype) == (want.shape, np.float32)
    got, want = got.reshape(len(got), -1), want.reshape(len(want), -1)
    errors = np.linalg.norm(got - want, axis=1) / np.maximum(np.linalg.norm(want, axis=1), 1e-30)
    return errors.max()


def token_ids(encoder, *texts):
    ids, mask, _ = (x.numpy() for x in encoder.tokenize(*texts).values())
    return [row[real == 1].tolist() for row, real in zip(ids, mask, strict=True)]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, edit):
    path = folder / "model.safetensors"
    save_file(edit({name: value.clone() for name, value in load_file(path).items()}), path)


def require_download(name):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        try_to_load_from_cache(name, "model.safetensors") or hf_hub_download(name, "config.json")
    except Exception as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    return name
