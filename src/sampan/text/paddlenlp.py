"""PaddleNLP's configuration files, in the words of `EncoderConfig`."""

import re
from typing import Any

from pydantic import RootModel

from sampan.core.errors import ModelError
from sampan.text.config import EncoderConfig
from sampan.text.files import ModelFiles, checked

CONFIG_NAMES = ("config.json", "model_config.json")

# Before 2.5, a file held the arguments that the model was made with, some of them by position.
_POSITIONAL = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "max_position_embeddings",
    "type_vocab_size",
    "initializer_range",
    "pad_token_id",
)
_LATER = {
    "ErnieModel": ("task_type_vocab_size", "task_id", "use_task_id"),
    "BertModel": ("pool_act",),
}


class _Fields(RootModel[dict[str, Any]]):
    pass


def read_config(files: ModelFiles) -> EncoderConfig:
    """config.json from either library, or PaddleNLP's older model_config.json."""
    name = next(filter(files.find, CONFIG_NAMES), CONFIG_NAMES[0])
    fields = files.read(name, _Fields).root
    if "init_class" in fields or "paddlenlp_version" in fields:
        fields = _translated(fields)
        _require_read(fields.get("model_type"), files)
    return checked(files.folder / name, EncoderConfig, fields)


def as_paddlenlp_runs_it(config: EncoderConfig, files: ModelFiles) -> EncoderConfig:
    """For weights with Paddle's names. Its ERNIE reads neither of these keys."""
    if config.model_type == "ernie":
        return config.model_copy(update={"layer_norm_eps": 1e-12, "pool_act": "tanh"})
    _require_read(config.model_type, files)
    return config


def _require_read(kind: object, files: ModelFiles) -> None:
    if kind not in ("ernie", "bert", None):
        raise ModelError(
            f"{files.folder}: this is PaddleNLP's {kind}, but of its checkpoints only ERNIE and "
            "BERT are read. Export it with jit.save, and give that with --tokenizer."
        )


def _translated(fields: dict[str, Any]) -> dict[str, Any]:
    flat = _flattened(fields)
    kind = str(flat.pop("init_class", ""))
    if kind and not flat.get("architectures"):
        flat["architectures"] = [fields["init_class"]]
    if kind and not flat.get("model_type"):
        flat["model_type"] = re.sub(r"(?<=.)(?=[A-Z])", "_", kind.removesuffix("Model")).lower()
    if flat.get("model_type") == "bert":
        flat.setdefault("type_vocab_size", 16)
    # It writes these settings even when they are off.
    quantisation = flat.get("quantization_config")
    if isinstance(quantisation, dict) and not any(
        quantisation.get(key) for key in ("quant_type", "weight_quantize_algo")
    ):
        del flat["quantization_config"]
    return flat


def _flattened(fields: dict[str, Any]) -> dict[str, Any]:
    """A task's model has the encoder among its arguments. `init_class` becomes the encoder's."""
    own = dict(fields)
    arguments = own.pop("init_args", None)
    arguments = arguments if isinstance(arguments, list) else []
    for inner in (*arguments, *own.values()):
        if isinstance(inner, dict) and "init_class" in inner:
            encoder = _flattened(inner)
            outer = {key: x for key, x in own.items() if x is not inner and key != "init_class"}
            return encoder | outer
    kind = str(own.get("init_class", ""))
    if re.search(r"For[A-Z]", kind):  # A flat file, with the task's class alone.
        return own | {"init_class": re.sub(r"For[A-Z].*", "Model", kind)}
    return dict(zip((*_POSITIONAL, *_LATER.get(kind, ())), arguments, strict=False)) | own
