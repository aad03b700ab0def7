"""A predictor's inputs and outputs."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from sampan.core import tensor
from sampan.core.dtype import HostArray, as_dtype, bfloat16, float32
from sampan.core.errors import DataError, DTypeError
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Variable
from sampan.jit.feeds import offsets_tensor


class DataType(Enum):
    FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = "float64", "float32", "float16", "bfloat16"
    INT64, INT32, INT8, UINT8, BOOL = "int64", "int32", "int8", "uint8", "bool"


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    return as_dtype(dtype.value).bytes


@dataclass
class Request:
    """What one thread has fed, and what the latest run on that gave."""

    inputs: dict[str, tensor.Tensor] = field(default_factory=dict)
    outputs: dict[str, tensor.Tensor] = field(default_factory=dict)


class Requests:
    """A thread that feeds has a request of its own. One that never has serves the latest."""

    def __init__(self) -> None:
        self._threads = threading.local()
        self._latest = Request()

    def own(self) -> Request:
        if not hasattr(self._threads, "request"):
            self._threads.request = Request()
        request: Request = self._threads.request
        self._latest = request
        return request

    def current(self) -> Request:
        return getattr(self._threads, "request", self._latest)


class Tensor:
    """A handle on one input or output. It stays good from run to run."""

    def __init__(self, name: str, variable: Variable, requests: Requests, is_input: bool) -> None:
        self._name, self._variable, self._requests = name, variable, requests
        self._offsets, self._is_input = offsets_key(name), is_input

    def _held(self, key: str) -> tensor.Tensor | None:
        request = self._requests.current()
        return (request.inputs if self._is_input else request.outputs).get(key)

    def _emptied(self, key: str) -> dict[str, tensor.Tensor]:
        """This thread's inputs less that one, so that a refused value leaves no older one."""
        if not self._is_input:
            raise DataError(f"{self._name} is an output. Feed those of get_input_handle.")
        inputs = self._requests.own().inputs
        inputs.pop(key, None)
        return inputs

    def reshape(self, shape: Sequence[int]) -> None:
        """As in Paddle, the data that is copied in brings its own shape."""

    def copy_from_cpu(self, data: HostArray) -> None:
        inputs = self._emptied(self._name)
        if not isinstance(data, np.ndarray):
            raise DTypeError(
                f"the input {self._name} takes a NumPy array, not a {type(data).__name__}. "
                "Convert it with numpy.array."
            )
        if data.dtype == np.uint16 and self._variable.dtype is bfloat16:
            data = data.view(bfloat16.host)
        try:
            inputs[self._name] = tensor.shared_tensor(np.array(data, order="C"))
        except DTypeError as error:
            raise DTypeError(f"the input {self._name}: {error}") from None

    def share_external_data(self, data: tensor.Tensor) -> None:
        inputs = self._emptied(self._name)
        if not isinstance(data, tensor.Tensor):
            raise DTypeError(
                f"the input {self._name} shares a Tensor's memory, not a {type(data).__name__}'s. "
                "Call copy_from_cpu with an array."
            )
        inputs[self._name] = data

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        inputs = self._emptied(self._offsets)
        if len(lod):
            inputs[self._offsets] = offsets_tensor(self._name, lod)

    def lod(self) -> list[list[int]]:
        offsets = self._held(self._offsets)
        return [] if offsets is None else [offsets.tolist()]

    def copy_to_cpu(self) -> HostArray:
        if (x := self._held(self._name)) is None:
            raise DataError(f"{self._name} has no values yet. Feed the inputs and call run().")
        return x.numpy()

    def shape(self) -> list[int]:
        x = self._held(self._name)
        return list(self._variable.shape or ()) if x is None else [*map(int, x.shape)]

    def type(self) -> DataType:
        x = self._held(self._name)
        return DataType(((self._variable.dtype or float32) if x is None else x.dtype).name)
