"""The records of `.pdiparams`: tensors one after another, with no names, count or trailer."""

import math
import struct
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sampan.core.dtype import DType, HostArray, as_dtype, boolean
from sampan.core.errors import ModelError
from sampan.formats.limits import MAX_ELEMENTS, MAX_RANK
from sampan.formats.messages import DTYPE_NUMBERS, DTYPES, new_message, parse_message
from sampan.formats.program import Variable

_MAX_DESCRIPTION_BYTES = 1024
_MAX_LOD_LEVELS = 8
_PIECE_BYTES = 1 << 22  # A file in an archive is read through a copy, which this keeps small.
_DAMAGED = "The file is cut short, damaged or another model's; export or download it again."


def read_tensors(
    stream: BufferedIOBase, size: int, path: Path, variables: Sequence[Variable]
) -> dict[str, HostArray]:
    """The `size` bytes of `stream` must be one record for each variable, as it is declared."""
    records = _Records(stream, size, path)
    tensors = {variable.name: records.read(variable) for variable in variables}
    if extra := size - records.offset:
        last = f", after its last tensor, {variables[-1].name}" if variables else ""
        raise ModelError(
            f"{path}: {extra:,} extra bytes at byte {records.offset:,}{last}. The file is damaged "
            "or another model's; give the weights that were exported with the program."
        )
    return tensors


def write_tensor(stream: BinaryIO, array: HostArray) -> None:
    description = new_message("TensorDesc")
    description.data_type = DTYPE_NUMBERS[as_dtype(array.dtype)]
    description.dims.extend(array.shape)
    stream.write(struct.pack("<IQIi", 0, 0, 0, description.ByteSize()))
    stream.write(description.SerializeToString())
    stream.write(_bytes_of(np.ascontiguousarray(array)))


def _bytes_of(array: HostArray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class _Records:
    def __init__(self, stream: BufferedIOBase, size: int, path: Path) -> None:
        self._stream, self._size, self._path = stream, size, path
        self._name = ""
        self._start = self.offset = 0

    def read(self, variable: Variable) -> HostArray:
        self._name, self._start = variable.name, self.offset
        dtype, shape = self._header()
        if variable.dtype not in (None, dtype) or not _fits(shape, variable.shape):
            raise self._error(
                f"is {dtype} {list(shape)}, but the program declares {variable.dtype} "
                f"{list(variable.shape or ())}",
                "These are another model's weights; give those exported with the program.",
            )
        self._require(math.prod(shape) * dtype.bytes, f"{dtype} {list(shape)}")
        array = np.empty(shape, dtype.host)
        self._fill(_bytes_of(array))
        return array.view(np.uint8).astype(bool) if dtype is boolean else array

    def _header(self) -> tuple[DType, tuple[int, ...]]:
        version, levels = struct.unpack("<IQ", self._take(12))
        if version or levels > _MAX_LOD_LEVELS:
            raise self._error("does not start as a tensor does")
        for _ in range(levels):
            self._take(*struct.unpack("<Q", self._take(8)))
        version, length = struct.unpack("<II", self._take(8))
        is_sound = not version and length <= _MAX_DESCRIPTION_BYTES
        if not is_sound or (described := parse_message("TensorDesc", self._take(length))) is None:
            raise self._error("has no readable dtype and shape")
        if described.data_type not in DTYPES:
            raise self._error(
                f"has element type {described.data_type}",
                "Only real numbers of 16 bits or more, integers and bool can be read.",
            )
        shape = tuple(described.dims)
        is_huge = len(shape) > MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS
        if is_huge or min(shape, default=0) < 0:
            raise self._error(f"claims the impossible shape {list(shape)}")
        return DTYPES[described.data_type], shape

    def _take(self, count: int) -> bytes:
        self._require(count, "its header")
        content = bytearray(count)
        self._fill(memoryview(content))
        return bytes(content)

    def _require(self, count: int, purpose: str) -> None:
        if count > (left := self._size - self.offset):
            raise self._error(f"needs {count:,} bytes for {purpose}, but only {left:,} are left")

    def _fill(self, target: memoryview) -> None:
        for start in range(0, len(target), _PIECE_BYTES):
            piece = target[start : start + _PIECE_BYTES]
            if self._stream.readinto(piece) < len(piece):
                raise self._error("ends before the file's size says")
        self.offset += len(target)

    def _error(self, cause: str, remedy: str = _DAMAGED) -> ModelError:
        return ModelError(
            f"{self._path}: the tensor {self._name}, at byte {self._start:,}, {cause}. {remedy}"
        )


def _fits(shape: tuple[int, ...], declared: tuple[int, ...] | None) -> bool:
    if declared is None or {shape, declared} == {(), (1,)}:  # Paddle once had no 0-d tensors.
        return True
    return len(shape) == len(declared) and all(
        wanted in (size, -1) for size, wanted in zip(shape, declared, strict=True)
    )
