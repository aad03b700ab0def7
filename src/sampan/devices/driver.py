"""All that a new device has to supply. docs/contributing.md is the guide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan.core.dtype import DType, HostArray
from sampan.devices.c.dialect import Dialect

if TYPE_CHECKING:
    from sampan.core.op import Op
    from sampan.kernels.registry import KernelFunction

Buffer = Any  # The driver's handle to some bytes.
Compiled = Any  # Its handle to a kernel.


class Matrix(NamedTuple):
    """A row-major matrix in a buffer; or if `is_transposed`, a column-major one."""

    buffer: Buffer
    byte_offset: int
    is_transposed: bool
    leading: int  # Elements from one row to the next, or from one column.
    batch_stride: int  # Elements from one matrix to the next. It may be 0.


class Product(NamedTuple):
    """result = left @ right for each of `batches`. No size is 0, and the result is row-major."""

    dtype: DType
    batches: int
    rows: int
    depth: int
    columns: int
    left: Matrix
    right: Matrix
    result: Matrix


class Driver(ABC):
    """One device. Its calls take effect in order, and come from one thread at a time."""

    dialect: Dialect
    description: str
    total_bytes: int
    # The most threads in a group that shares memory and barriers: 1, or a power of two from 32.
    lanes = 1
    threads = 1  # How many keep the device busy.
    shared_bytes = 32 << 10
    tuned: Mapping[type[Op], KernelFunction] = MappingProxyType({})

    @classmethod
    @abstractmethod
    def count(cls) -> int:
        """How many such devices there are. With none, raise a `DeviceError` that says why."""

    @abstractmethod
    def __init__(self, index: int) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """At least one byte, aligned to 64. Raises `MemoryError` if there is no room."""

    @abstractmethod
    def free(self, buffer: Buffer) -> None:
        """No work that uses it is still running."""

    @abstractmethod
    def copy_in(self, buffer: Buffer, offset: int, data: HostArray) -> None:
        """`data` is contiguous bytes, which the caller may overwrite once this returns."""

    @abstractmethod
    def copy_out(self, buffer: Buffer, offset: int, data: HostArray) -> None:
        """Fill `data`, and return when that is done."""

    @abstractmethod
    def compile(self, source: str, names: Sequence[str]) -> Sequence[Compiled]:
        """Without contracting `a * b + c`, or assuming that numbers are finite."""

    @abstractmethod
    def launch(
        self, kernel: Compiled, groups: int, lanes: int, arguments: Sequence[Buffer | int]
    ) -> None:
        """The arguments are a buffer, two int32, and then any more buffers."""

    @abstractmethod
    def synchronize(self) -> None: ...

    def free_bytes(self) -> int | None:
        """What no process has taken, if the device can tell."""
        return None

    def address(self, buffer: Buffer) -> int:
        """Needed only if the dialect `takes_addresses`."""
        raise NotImplementedError

    def multiply(self, product: Product) -> None:
        """Optional: a library's matmul. It must sum 16-bit floats in float32, and be repeatable."""
        raise NotImplementedError

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Optional, if the dialect `takes_addresses`: a quicker way to repeat `work`.

        That only launches and multiplies. Recording it must not run it.
        """
        raise NotImplementedError
