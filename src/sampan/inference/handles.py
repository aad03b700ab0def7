"""A predictor's inputs and outputs."""

import threading
from collections.abc import Sequence
from enum import Enum

import numpy as np

from sampan.core import tensor
from sampan.core.dtype import HostArray, bfloat16, float32
from sampan.core.errors import DataError, DTypeError
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Variable
from sampan.jit.feeds import offsets_tensor


class DataType(Enum):
    FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = "float64", "float32", "float16", "bfloat16"
    INT64, INT32, INT8, UINT8, BOOL = "int64", "int32", "int8", "uint8", "bool"


class Slots(threading.local):
    """Each thread has tensors of its own. One that has set none sees those set last by any."""

    def __init__(self, latest: dict[str, tensor.Tensor]) -> None:
        self.own: dict[str, tensor.Tensor] = {}
        self.latest = latest

    def visible(self) -> dict[str, tensor.Tensor]:
        return self.own or self.latest

    def put(self, key: str, x: tensor.Tensor | None) -> None:
        for tensors in (self.own, self.latest):
            if x is None:
                tensors.pop(key, None)
            else:
                tensors[key] = x


class Tensor:
    """A handle on one input or output. It stays good from run to run."""

    def __init__(self, name: str, variable: Variable, slots: Slots) -> None:
        self._name, self._variable, self._slots = name, variable, slots
        self._offsets = offsets_key(name)

    def reshape(self, shape: Sequence[int]) -> None:
        """As in Paddle, the data that is copied in brings its own shape."""

    def copy_from_cpu(self, data: HostArray) -> None:
        if not isinstance(data, np.ndarray):
            raise DTypeError(
                f"the input {self._name} takes a NumPy array, not a {type(data).__name__}."
            )
        if data.dtype == np.uint16 and self._variable.dtype is bfloat16:
            data = data.view(bfloat16.host)
        try:
            self._slots.put(self._name, tensor.shared_tensor(data.copy()))
        except DTypeError as error:
            raise DTypeError(f"the input {self._name}: {error}") from None

    def share_external_data(self, data: tensor.Tensor) -> None:
        self._slots.put(self._name, data)

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._slots.put(self._offsets, offsets_tensor(self._name, lod) if len(lod) else None)

    def lod(self) -> list[list[int]]:
        offsets = self._slots.visible().get(self._offsets)
        return [] if offsets is None else [offsets.tolist()]

    def copy_to_cpu(self) -> HostArray:
        if (x := self._slots.visible().get(self._name)) is None:
            raise DataError(f"{self._name} has no values yet. Feed the inputs and call run().")
        return x.numpy()

    def shape(self) -> list[int]:
        x = self._slots.visible().get(self._name)
        return list(self._variable.shape or ()) if x is None else [*map(int, x.shape)]

    def type(self) -> DataType:
        x = self._slots.visible().get(self._name)
        return DataType(((self._variable.dtype or float32) if x is None else x.dtype).name)
