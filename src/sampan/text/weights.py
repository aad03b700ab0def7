"""A checkpoint's tensors, from whichever files its folder has, read one at a time."""

import re
from pathlib import Path, PurePath

import numpy as np
from pydantic import BaseModel

from sampan import nn
from sampan.core.dtype import HostArray, bfloat16
from sampan.core.errors import ModelError
from sampan.formats.pickles import Unread
from sampan.formats.weight_files import open_weights
from sampan.text.files import ModelFiles, onnx_refusal

WEIGHT_NAMES = tuple(
    name + ending
    for name in ("model.safetensors", "model_state.pdparams", "pytorch_model.bin")
    for ending in ("", ".index.json")
)
_PREFIXES = re.compile(r"((bert|ernie|roberta|distilbert|mpnet|module|_orig_mod)\.)*")
_BUFFERS = ("embeddings.position_ids", "embeddings.token_type_ids")  # Counted, not learnt.


class _Index(BaseModel):
    weight_map: dict[str, str]


class Weights:
    """Names lose the prefix that a task's head gives them, and old spellings."""

    def __init__(self, files: ModelFiles) -> None:
        name = next(filter(files.find, WEIGHT_NAMES), None)
        if name is None and (onnx := files.ending_in(".onnx")):
            raise onnx_refusal(files.folder / onnx)
        self.path = files.require(
            name or WEIGHT_NAMES[0],
            "It has no model_state.pdparams or pytorch_model.bin either. Copy or download the "
            "model again.",
        )
        shards = _shards(files, self.path) if self.path.suffix == ".json" else [self.path]
        self.unread: dict[str, Unread] = {
            current: tensor
            for path in shards
            for stored, tensor in open_weights(path).items()
            if (current := _current_name(stored)) not in _BUFFERS
        }

    def outputs(self, source: str, is_flipped: bool) -> int:
        """How many a stored Linear has."""
        shape = self._find(f"{source}.weight").shape
        return shape[0 if is_flipped else -1] if shape else 0

    def fill(self, layer: nn.Layer, *sources: str, is_flipped: bool = True) -> None:
        """Set a layer's parameters. Several sources are joined along the layer's outputs."""
        for kind, parameter in layer.named_parameters():
            flips = is_flipped and isinstance(layer, nn.Linear)
            *others, outputs = map(int, parameter.shape)
            shape = (*others, outputs // len(sources))[:: -1 if flips else 1]
            parts = [self._read(f"{source}.{kind}", shape) for source in sources]
            parts = [part.T for part in parts] if flips else parts
            parameter.set_value(np.concatenate(parts, -1) if len(parts) > 1 else parts[0])

    def _find(self, name: str) -> Unread:
        if name not in self.unread:
            raise ModelError(
                f"{self.path}: there is no tensor {name!r}, which the configuration calls for. "
                "Check that the two files come from the same model."
            )
        return self.unread[name]

    def _read(self, name: str, shape: tuple[int, ...]) -> HostArray:
        tensor = self._find(name)
        # Paddle saves bfloat16 as its bits.
        dtype = bfloat16.host if tensor.dtype == np.uint16 else tensor.dtype
        if dtype.kind != "f" and dtype != bfloat16.host:
            raise ModelError(
                f"{self.path}: {name!r} is {dtype}, but weights must be floating-point. "
                "Use the model from before it was quantised."
            )
        if tensor.shape != shape:
            raise ModelError(
                f"{self.path}: {name!r} has shape {list(tensor.shape)}, but the configuration "
                f"calls for {list(shape)}. Check that the two files come from the same model."
            )
        values = self.unread.pop(name).read()
        values = values.view(dtype) if values.dtype == np.uint16 else values
        return values.astype(np.float32, copy=False)


def _shards(files: ModelFiles, index: Path) -> list[Path]:
    names = sorted(set(files.read(index.name, _Index).weight_map.values()))
    for name in names:
        if PurePath(name).name != name:
            raise ModelError(f"{index}: the shard {name!r} is not beside it. Move it there.")
    return list(map(files.require, names))


def _current_name(name: str) -> str:
    name = _PREFIXES.sub("", name, count=1)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
