"""Ragged feeds for `static.Executor`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.place import CPUPlace, CUDAPlace, Place, device_at
from sampan.core.public import publish

__all__ = ["CPUPlace", "CUDAPlace", "LoDTensor", "create_lod_tensor"]


class LoDTensor:
    """An array whose rows may form sequences. Each level of `lod` has their offsets."""

    def __init__(self, values: HostArray | None = None, lod: Sequence[Sequence[int]] = ()) -> None:
        self._values = np.empty(0, np.float32) if values is None else values
        self.set_lod(lod)

    def set(self, values: HostArray, place: Place) -> None:
        device_at(place)
        self._values = np.array(values)

    def lod(self) -> list[list[int]]:
        return self._lod

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._lod = [list(level) for level in lod]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [[end - start for start, end in pairwise(level)] for level in self._lod]

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        self.set_lod([[0, *accumulate(level)] for level in lengths])

    def shape(self) -> list[int]:
        return list(self._values.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self._values, dtype, copy=copy)


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Place
) -> LoDTensor:
    """From an array of rows, or from a list of sequences of numbers."""
    if isinstance(data, list):
        data = np.concatenate(data).reshape(-1, 1)
    tensor = LoDTensor()
    tensor.set(data, place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    if tensor.lod() and tensor.lod()[-1][-1:] != tensor.shape()[:1]:
        raise ShapeError(
            f"{caller_location()}: the lengths add up to {tensor.lod()[-1][-1]}, but the data is "
            f"{tensor.shape()}. They must add up to its number of rows."
        )
    return tensor


publish(
    globals(),
    dict.fromkeys(["ParamAttr", "get_flags", "in_dygraph_mode", "set_flags"], "sampan.framework")
    | dict.fromkeys(["is_compiled_with_cuda", "is_compiled_with_xpu"], "sampan.device")
    | {"Executor": "sampan.static", "unique_name": "sampan.utils.unique_name"},
)
