"""Safetensors checkpoints with PyTorch's names and layouts, read one tensor at a time."""

import logging
import re

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from sampan import nn
from sampan.core.dtype import bfloat16, float16, float32, float64
from sampan.core.errors import ModelError
from sampan.core.size import Dim
from sampan.text.files import ModelFiles, damaged
from sampan.text.network import Bert

_FLOATS = {"F32": float32, "F16": float16, "BF16": bfloat16, "F64": float64}
_log = logging.getLogger(__name__)


class Weights:
    """One weights file. Names lose the prefix that a task's head gives them, and old spellings."""

    def __init__(self, files: ModelFiles) -> None:
        self.path = files.require(
            "model.safetensors",
            "Weights are read from one safetensors file, not from shards, pytorch_model.bin or "
            "ONNX. Save the model again with a current transformers or sentence-transformers.",
        )
        try:
            with safe_open(self.path, "numpy") as file:
                self.unread = {_current_name(name): name for name in file.keys()}  # noqa: SIM118 - Not a dict.
        except SafetensorError as error:
            raise damaged(self.path, error) from None

    def fill(self, layer: nn.Linear | nn.LayerNorm | nn.Embedding, *sources: str) -> None:
        """Set a layer's parameters. Several sources are joined along the layer's outputs."""
        for kind, parameter in layer.named_parameters():
            # PyTorch keeps a Linear's weight as [out, in].
            flipped = isinstance(layer, nn.Linear)
            rows, *rest = reversed(parameter.shape) if flipped else parameter.shape
            shape = [rows // len(sources), *rest]
            parts = [self._read(f"{source}.{kind}", shape) for source in sources]
            value = np.concatenate(parts) if len(parts) > 1 else parts[0]
            parameter.set_value(value.T if flipped else value)

    def _read(self, name: str, shape: list[Dim]) -> NDArray[np.float32]:
        if name not in self.unread:
            raise ModelError(
                f"{self.path}: there is no tensor {name!r}, which config.json calls for. "
                "Check that the two files come from the same model."
            )
        stored = self.unread.pop(name)
        # Pages of a mapped file count as resident until it is closed, so open it for each tensor.
        with safe_open(self.path, "numpy") as file:
            header = file.get_slice(stored)
            if header.get_dtype() not in _FLOATS:
                raise ModelError(
                    f"{self.path}: {stored!r} is {header.get_dtype()}, but weights must be one of "
                    f"{', '.join(_FLOATS)}. Use a model that is not quantised."
                )
            if header.get_shape() != shape:
                raise ModelError(
                    f"{self.path}: {stored!r} has shape {header.get_shape()}, but config.json "
                    f"calls for {shape}. Check that the two files come from the same model."
                )
            # Asking for `host` first teaches NumPy the bfloat16 that safetensors wants from it.
            dtype = _FLOATS[header.get_dtype()].host
            return np.asarray(file.get_tensor(stored), dtype).astype(np.float32, copy=False)


def fill_bert(network: Bert, weights: Weights) -> None:
    embeddings = network.embeddings
    # The largest tensor goes first, so that its passing copies do not add to the peak.
    weights.fill(embeddings.word, "embeddings.word_embeddings")
    weights.fill(embeddings.segment, "embeddings.token_type_embeddings")
    weights.fill(embeddings.position, "embeddings.position_embeddings")
    if embeddings.task is not None:
        weights.fill(embeddings.task, "embeddings.task_type_embeddings")
    weights.fill(embeddings.norm, "embeddings.LayerNorm")
    for index in range(len(network.blocks)):
        block, layer = network.blocks[index], f"encoder.layer.{index}"
        projections = (f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
        weights.fill(block.attention.qkv, *projections)
        weights.fill(block.attention.output, f"{layer}.attention.output.dense")
        weights.fill(block.attention_norm, f"{layer}.attention.output.LayerNorm")
        weights.fill(block.widen, f"{layer}.intermediate.dense")
        weights.fill(block.narrow, f"{layer}.output.dense")
        weights.fill(block.output_norm, f"{layer}.output.LayerNorm")

    # A task's head is expected to go unused. A part of the encoder itself is worth a word.
    spare = [name for name in weights.unread if re.match(r"(embeddings|encoder)\..*weight$", name)]
    if spare:
        _log.warning(
            "%s: config.json has no use for %d of the encoder's weights, such as %r.",
            weights.path,
            len(spare),
            spare[0],
        )


def _current_name(name: str) -> str:
    name = name.removeprefix("bert.").removeprefix("ernie.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
