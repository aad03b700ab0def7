"""What `torch.save` writes of a state dict: a zip archive or, before PyTorch 1.6, a stream.

Either holds a pickle whose tensors are views of storages, and each storage's bytes apart from it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sampan.core.dtype import HostArray, as_dtype
from sampan.formats.hollow_pickles import next_pickle
from sampan.formats.limits import MAX_PROGRAM_BYTES
from sampan.formats.pickles import Refused, Unread, read_pickle

_LEGACY_NUMBER = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_STORAGES = {
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Double": "float64",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "uint8",
}


def is_legacy(start: bytes) -> bool:
    return _LEGACY_NUMBER in start[:32]


def read_archive(archive: ZipFile) -> Any:
    index = next((x for x in archive.infolist() if x.filename.endswith("/data.pkl")), None)
    if index is None or index.file_size > MAX_PROGRAM_BYTES:
        raise Refused("is a zip archive that torch.save did not write")
    folder = index.filename.removesuffix("data.pkl")
    if f"{folder}byteorder" in archive.namelist() and archive.read(f"{folder}byteorder") == b"big":
        raise Refused("was written on a big-endian machine")

    def storage(key: str, dtype: np.dtype[Any], count: int) -> Callable[[], HostArray]:
        member = archive.getinfo(f"{folder}data/{key}")
        if member.file_size != count * dtype.itemsize:
            raise Refused(f"claims {count:,} values in {member.file_size:,} bytes")
        return lambda: np.frombuffer(archive.read(member), dtype)

    return _unpickled(archive.read(index), storage)


def read_legacy(path: Path) -> Any:
    sizes: dict[str, int] = {}
    starts: dict[str, int] = {}

    def storage(key: str, dtype: np.dtype[Any], count: int) -> Callable[[], HostArray]:
        size = sizes.setdefault(key, count * dtype.itemsize)
        return lambda: np.fromfile(path, np.uint8, size, offset=starts[key]).view(dtype)

    with path.open("rb") as file:
        # The number, a version and a description of the machine come first.
        *_, index, keys = (next_pickle(file, path) for _ in range(5))
        end = file.tell()
    stored = _unpickled(index, storage)
    for key in read_pickle(keys):
        starts[key] = end + 8  # After its count.
        end = starts[key] + sizes[key]
    if end != path.stat().st_size or min(sizes.values(), default=0) < 0:
        raise Refused(f"is cut short or damaged: it should have {end:,} bytes")
    return stored


def _unpickled(
    index: bytes, storage: Callable[[str, np.dtype[Any], int], Callable[[], HostArray]]
) -> Any:
    def outside(reference: tuple[Any, ...]) -> Unread:
        _, kind, key, _, count, *view = reference
        if any(view):
            raise Refused("holds a view of a storage, as PyTorch did before 0.4")
        return Unread((count,), dtype := kind().host, storage(key, dtype, count))

    names: dict[str, Callable[..., Any]] = {
        "torch._utils._rebuild_tensor": _view,
        "torch._utils._rebuild_tensor_v2": _view,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        **{f"torch.{kind}Storage": partial(as_dtype, name) for kind, name in _STORAGES.items()},
    }
    return read_pickle(index, names, outside)


def _view(
    storage: Unread, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> Unread:
    shape, strides = tuple(shape), tuple(strides)  # A list could be changed after the check.
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))

    def read() -> HostArray:
        values = storage.read().reshape(-1)
        if min(offset, *shape, *strides, 0) < 0 or (all(shape) and last >= len(values)):
            raise Refused(f"holds a tensor of {list(shape)} that lies outside its storage")
        return as_strided(values[offset:], shape, [x * values.itemsize for x in strides])

    return Unread(shape, storage.dtype, read)
