"""The narrow interface between sampan and a device, and the memory that a device holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan.core.dtype import DType, DTypeName, HostArray, as_dtype
from sampan.core.size import Shape, example
from sampan.core.spec import Layout, Spec

if TYPE_CHECKING:
    from sampan.kernels.signature import Kernel
    from sampan.runtime.weights import PackedWeight

Buffer = Any  # A device's handle to its bytes. Nothing outside the device looks into one.
Table = Any  # Where some arrays start, as the device's programs want to be told.


class Fault(NamedTuple):
    """A kernel's check that failed: the step, the op within it, and the offending numbers."""

    step: int
    member: int
    value: int
    limit: int


# Runs linked kernels in order, and stops after the first with a fault. It takes tables that, end
# to end, hold the arrays which the kernels number; the int64 words; and a number of threads.
Program = Callable[[Sequence[Table], bytes, int], Fault | None]


class Device(ABC):
    name: str
    is_host = False  # Whether `read` and `upload` are free, so that NumPy may do small ops.

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """`size` bytes of any content, aligned for the widest load."""

    @abstractmethod
    def upload(self, values: HostArray) -> Buffer:
        """A buffer with these row-major values. The device may keep the array itself."""

    @abstractmethod
    def read(self, array: Array) -> HostArray:
        """The array's values on the host. They may share its memory."""

    @abstractmethod
    def write(self, array: Array, values: HostArray) -> None:
        """Overwrite the array's elements."""

    @abstractmethod
    def table(self, arrays: Sequence[Array]) -> Table:
        """It keeps the arrays' present buffers alive."""

    @abstractmethod
    def link(self, steps: Sequence[tuple[Kernel, int]]) -> Program:
        """Compile kernels, each with the position of its first word, into one program."""

    def panel_width(self, dtype: DType) -> int | None:
        """The width of the column panels in which matmul wants its right operand, if it does."""
        return None


DEVICES: dict[str, Device] = {}


def current_device() -> Device:
    return DEVICES["cpu"]


class Storage:
    """A buffer that views share, with a count of the edits made to it in place."""

    __slots__ = ("__weakref__", "device", "held", "packed", "size", "version")

    def __init__(self, device: Device, buffer: Buffer, size: int) -> None:
        self.device = device
        self.held: Buffer | None = buffer  # None while `packed` has the only copy.
        self.packed: PackedWeight | None = None
        self.size = size
        self.version = 0

    @property
    def buffer(self) -> Buffer:
        while (held := self.held) is None:
            assert self.packed is not None
            self.packed.unpack()
        return held


class Array:
    """Typed elements somewhere in a storage."""

    __slots__ = ("byte_offset", "is_upload", "layout", "spec", "storage")
    is_symbolic = False

    def __init__(self, storage: Storage, dtype: DType, layout: Layout) -> None:
        self.storage = storage
        self.layout = layout
        self.spec = Spec(layout.shape, dtype)
        self.byte_offset = int(layout.offset) * dtype.bytes
        self.is_upload = False  # Whether it is all of what its storage was made from, as it was.

    @classmethod
    def empty(cls, spec: Spec, device: Device) -> Array:
        size, layout = _room(spec)
        return cls(Storage(device, device.allocate(size), size), spec.dtype, layout)

    @classmethod
    def adopt(cls, values: HostArray, device: Device | None = None) -> Array:
        """An array of these values, which the caller gives up."""
        return cls.described(
            values, device or current_device(), *_description(values.shape, values.dtype)
        )

    @classmethod
    def described(cls, values: HostArray, device: Device, spec: Spec, layout: Layout) -> Array:
        """`adopt`, for a caller that has the spec and the dense layout: every small eager op."""
        array = cls.__new__(cls)
        array.storage = Storage(device, device.upload(values), values.nbytes)
        array.spec, array.layout, array.byte_offset, array.is_upload = spec, layout, 0, True
        return array

    def read(self) -> HostArray:
        return self.storage.device.read(self)

    def write(self, values: HostArray) -> None:
        self.storage.device.write(self, values)
        self.storage.version += 1


@lru_cache(maxsize=1024)
def _room(spec: Spec) -> tuple[int, Layout]:
    return example(spec.bytes), Layout.dense(spec.shape)


@lru_cache(maxsize=1024)
def _description(shape: Shape, dtype: DTypeName) -> tuple[Spec, Layout]:
    return Spec(shape, as_dtype(dtype)), Layout.dense(shape)
