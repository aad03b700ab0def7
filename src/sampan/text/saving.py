"""Writing a checkpoint as transformers does, with the tokeniser's files that it was loaded with."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sampan import nn
from sampan.core.dtype import HostArray
from sampan.core.errors import ModelError
from sampan.core.system import atomic_write
from sampan.text.checkpoint import Checkpoint
from sampan.text.naming import TRANSFORMERS
from sampan.text.tasks import CLASS_ENDINGS, PROBLEM_TYPES

# Left by another model, any of these would be read with this one.
_COMPANIONS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "modules.json",
)
_OUTDATED = {"dtype", "torch_dtype", "num_labels", "_num_labels", "num_classes", "label2id"}
_OUTDATED |= {"id2label", "problem_type", "paddlenlp_version", "transformers_version"}


def save_checkpoint(model: Checkpoint, folder: Path, companions: dict[str, bytes]) -> None:
    for name in _COMPANIONS:
        if name not in companions and (folder / name).exists():
            raise ModelError(
                f"{folder / name}: this is another model's, and would be read with this one. "
                "Save to a new folder."
            )
    contents = companions | {
        "model.safetensors": safetensors.numpy.save(_tensors(model), {"format": "pt"}),
        "config.json": json.dumps(_config(model), indent=2, ensure_ascii=False).encode(),
    }
    try:
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(folder / name) as file:
                file.write(content)
    except OSError as error:
        raise ModelError(f"{folder}: cannot be written: {error.strerror}.") from None


def _tensors(model: Checkpoint) -> dict[str, HostArray]:
    naming, tensors = TRANSFORMERS[model.config.model_type], {}
    for prefix, layers in (
        (naming.prefix if model.task else "", model.encoder_layers(naming)),
        ("", model.head_layers(naming)),
    ):
        for layer, names in layers:
            for kind, parameter in layer.named_parameters():
                parts = np.split(parameter.numpy(), len(names), axis=-1)
                for name, part in zip(names, parts, strict=True):
                    values = part.T if isinstance(layer, nn.Linear) else part
                    tensors[f"{prefix}{name}.{kind}"] = np.ascontiguousarray(values, np.float32)
    return tensors


def _config(model: Checkpoint) -> dict[str, Any]:
    fields = model.config.model_dump(exclude_unset=True, exclude=_OUTDATED)
    ending = CLASS_ENDINGS[model.task] if model.task else "Model"
    fields["architectures"] = [TRANSFORMERS[model.config.model_type].model + ending]
    if model.task:
        fields["id2label"] = dict(enumerate(model.labels))
        fields["label2id"] = {label: number for number, label in enumerate(model.labels)}
        fields["problem_type"] = PROBLEM_TYPES.get(model.task)
    return fields
