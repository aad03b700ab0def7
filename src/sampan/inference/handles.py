"""A predictor's inputs and outputs."""

import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache, partial

import numpy as np

from sampan.core import tensor
from sampan.core.device import Array, Device, Storage
from sampan.core.dtype import HostArray, as_dtype, bfloat16, float32
from sampan.core.errors import DataError, DTypeError
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Variable
from sampan.jit.feeds import offsets_tensor

# A ranking model has dozens of inputs. In a small request, making their tensors would take several
# times as long as running the model, so they are kept.
SMALL_BYTES = 1024
FEW_OFFSETS = 4
REUSED_OFFSETS = 2048
REUSED_SHAPES = 8  # Of each input.


@lru_cache(REUSED_OFFSETS)
def _few_offsets(name: str, device: Device, *offsets: int) -> tensor.Tensor:
    return offsets_tensor(name, [offsets], device)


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
    # Small inputs' tensors and their memory, by name, shape and dtype, to be filled again.
    reused: dict[Hashable, tuple[tensor.Tensor, HostArray]] = field(default_factory=dict)
    storages: set[Storage] = field(default_factory=set)  # Of those.
    shapes: Counter[str] = field(default_factory=Counter)  # How many of them each input has.

    def lasting(self, output: tensor.Tensor) -> tensor.Tensor:
        """An output that is an input, or a view of one, must outlast the next feed."""
        return output.clone() if output.array.storage in self.storages else output


class _Thread(threading.local):
    request: Request | None = None  # Until it feeds.


class Requests:
    """A thread that feeds has a request of its own. One that never has serves the latest."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._threads = _Thread()
        self._latest = Request()

    def own(self) -> Request:
        if (request := self._threads.request) is None:
            request = self._threads.request = Request()
        self._latest = request
        return request

    def current(self) -> Request:
        return self._threads.request or self._latest


def _refuse_output(name: str) -> Request:
    raise DataError(f"{name} is an output. Feed those of get_input_handle.")


class Tensor:
    """A handle on one input or output. It stays good from run to run."""

    def __init__(self, name: str, variable: Variable, requests: Requests, is_input: bool) -> None:
        self._name, self._variable, self._requests = name, variable, requests
        self._device = requests.device
        self._offsets, self._is_input = offsets_key(name), is_input
        self._own_request = requests.own if is_input else partial(_refuse_output, name)

    def _held(self, key: str) -> tensor.Tensor | None:
        request = self._requests.current()
        return (request.inputs if self._is_input else request.outputs).get(key)

    def reshape(self, shape: Sequence[int]) -> None:
        """As in Paddle, the data that is copied in brings its own shape."""

    def copy_from_cpu(self, data: HostArray) -> None:
        request = self._own_request()
        if not isinstance(data, np.ndarray):
            request.inputs.pop(self._name, None)  # A refused value leaves no older one.
            raise DTypeError(
                f"the input {self._name} takes a NumPy array, not a {type(data).__name__}. "
                "Convert it with numpy.array."
            )
        if self._variable.dtype is bfloat16 and data.dtype == np.uint16:
            data = data.view(bfloat16.host)
        if reused := request.reused.get(key := (self._name, data.shape, data.dtype)):
            request.inputs[self._name], memory = reused
            memory[...] = data
            return
        request.inputs.pop(self._name, None)
        try:
            array = Array.adopt(np.array(data, order="C"), self._device)
            x = request.inputs[self._name] = tensor.Tensor(array)
        except DTypeError as error:
            raise DTypeError(f"the input {self._name}: {error}") from None
        is_kept = data.nbytes <= SMALL_BYTES and request.shapes[self._name] < REUSED_SHAPES
        if is_kept and self._device.is_host:
            request.reused[key] = x, x.array.read()
            request.shapes[self._name] += 1
            request.storages.add(x.array.storage)

    def share_external_data(self, data: tensor.Tensor) -> None:
        request = self._own_request()
        request.inputs.pop(self._name, None)
        if not isinstance(data, tensor.Tensor):
            raise DTypeError(
                f"the input {self._name} shares a Tensor's memory, not a {type(data).__name__}'s. "
                "Call copy_from_cpu with an array."
            )
        request.inputs[self._name] = data

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        request = self._own_request()
        if len(lod) == 1 and type(level := lod[0]) is list and len(level) <= FEW_OFFSETS:
            try:
                request.inputs[self._offsets] = _few_offsets(self._name, self._device, *level)
                return
            except TypeError:
                pass  # They are not numbers, as the error below will say.
        request.inputs.pop(self._offsets, None)
        if len(lod):
            request.inputs[self._offsets] = offsets_tensor(self._name, lod, self._device)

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
