"""What the runtime asks of a device, which ones are open, and the memory that they hold."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from time import perf_counter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from sampan.core.dtype import DType, DTypeName, HostArray, as_dtype
from sampan.core.errors import DeviceError, UnsupportedError, caller_location
from sampan.core.mode import mode
from sampan.core.precision import Precision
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
    is_host = False  # Whether `read` and `upload` are free, so that NumPy may do small ops.
    has_groups = False  # Whether a kernel's lanes are threads, of which thousands run at once.
    has_library = False  # For matmul.
    multiplies_pairs = False  # Whether it has an instruction for bfloat16 dot products.
    pads_rows = False  # Whether rows that are a power of two apart crowd its caches.
    buckets_sizes = False  # Whether a program also wants its words with sizes rounded up.
    most_operands: int | None = None  # Of one kernel.

    def __init__(self, name: str) -> None:
        self.name = name
        self.seconds: dict[str, float] = defaultdict(float)  # These two are for its report.
        self.sizes: dict[str, int] = defaultdict(int)
        self.phase = 0  # That of the table, in the latest run through a dataset.

    @contextmanager
    def timer(self, part: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[part] += perf_counter() - start

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """`size` bytes of any content, aligned for the widest load."""

    def allocate_lasting(self, size: int) -> Buffer:
        """`allocate`, for memory that will be read through many times."""
        return self.allocate(size)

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

    def synchronize(self) -> None:  # noqa: B027 On the CPU, work is done when its call returns.
        """Wait for all that has been launched."""


ACCELERATORS: list[Device] = []  # Those that are open. With none, tensors cannot be mixed up.
_opening = threading.RLock()


class Devices:
    opened: ClassVar[dict[str, Device]] = {}
    default: ClassVar[Device | None] = None
    open: ClassVar[Callable[[str, int], Device]]  # Set by `sampan.devices`, as is the next.
    own_index: ClassVar[Callable[[str], int]]  # Which device of a kind is this worker's.
    # Overwrites an array with another on the same device. Set by the runtime.
    copy: ClassVar[Callable[[Array, Array], None]]


def device_named(name: str, asked_by: str = "") -> Device:
    """`cpu`; or a kind, with a colon and a number if it is not this worker's own of those."""
    if name in Devices.opened:
        return Devices.opened[name]
    kind, colon, number = name.strip().lower().partition(":")
    kind = "gpu" if kind == "cuda" else kind
    number = number if colon else "0" if kind == "cpu" else str(Devices.own_index(kind))
    try:
        if not number.isdecimal() or (kind == "cpu" and int(number)):
            raise DeviceError("write it as 'cpu', 'gpu' or 'gpu:1'.")
        with _opening:
            if (full := kind if kind == "cpu" else f"{kind}:{int(number)}") not in Devices.opened:
                ACCELERATORS.append(device := Devices.open(kind, int(number)))
                Devices.opened[full] = device
    except DeviceError as error:
        raise DeviceError(f"{asked_by or caller_location()}: no device {name!r}: {error}") from None
    return Devices.opened[full]


def current_device() -> Device:
    """Where new tensors go."""
    return mode.device or Devices.default or _first_default()


def _first_default() -> Device:
    Devices.default = device_named(os.environ.get("SAMPAN_DEVICE") or "cpu", "SAMPAN_DEVICE")
    return Devices.default


def require_on(device: Device, arrays: Iterable[Array]) -> None:
    for array in arrays:
        if (other := array.storage.device) is not device:
            raise DeviceError(
                f"got tensors on {device.name} and on {other.name}. Move them to one device with "
                "`to`, or call set_device before they are made."
            )


def require_precision(precision: Precision, device: Device) -> None:
    if precision is not Precision.FLOAT32 and not device.is_host:
        raise UnsupportedError(
            f"precision {precision.value!r} is for the CPU, not for {device.name}. Leave it out, "
            "or use the device 'cpu'."
        )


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
    def lasting(cls, spec: Spec, device: Device) -> Array:
        size, layout = _room(spec)
        return cls(Storage(device, device.allocate_lasting(size), size), spec.dtype, layout)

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

    def assign(self, source: Array) -> None:
        """Overwrite the elements with those of an array on any device."""
        device = self.storage.device
        if device.is_host or source.storage.device is not device:
            self.write(source.read())
        else:
            Devices.copy(self, source)

    def on(self, device: Device) -> Array:
        """Itself if it is there, and otherwise a copy."""
        return self if self.storage.device is device else Array.adopt(self.read().copy(), device)


@lru_cache(maxsize=1024)
def _room(spec: Spec) -> tuple[int, Layout]:
    return example(spec.bytes), Layout.dense(spec.shape)


@lru_cache(maxsize=1024)
def _description(shape: Shape, dtype: DTypeName) -> tuple[Spec, Layout]:
    return Spec(shape, as_dtype(dtype)), Layout.dense(shape)
