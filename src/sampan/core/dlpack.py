"""DLPack through NumPy, which does not know bfloat16: that travels as uint16, relabelled."""

import ctypes
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray, as_dtype, bfloat16
from sampan.core.errors import DTypeError, caller_location

HOST = (1, 0)  # kDLCPU, device 0.
UNSIGNED, BFLOAT = 1, 4
# Where each kind of capsule has the byte of its type code.
TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


class _Offer:
    """A capsule, as the object that NumPy asks for one."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST


def export(values: HostArray, **options: Any) -> Any:
    if any(stride < 0 for stride in values.strides):  # PyTorch aborts on these.
        values = values.copy()
    if as_dtype(values.dtype) is not bfloat16:
        return values.__dlpack__(**options)
    capsule = values.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = BFLOAT
    return capsule


def adopt(source: Any) -> HostArray:
    capsule = source
    if hasattr(source, "__dlpack__"):
        try:
            capsule = source.__dlpack__(max_version=(1, 0))
        except TypeError:  # The protocol's way to meet a producer from before versions.
            capsule = source.__dlpack__()
    code = _type_code(capsule)
    if code.value != BFLOAT:
        return np.from_dlpack(_Offer(capsule))
    code.value = UNSIGNED
    return np.from_dlpack(_Offer(capsule)).view(bfloat16.host)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    for name, offset in TYPE_CODE_OFFSETS.items():
        if _is_valid(("PyCapsule_IsValid", ctypes.pythonapi))(capsule, name):
            start = _pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
            return ctypes.c_uint8.from_address(start + offset)
    raise DTypeError(
        f"{caller_location()}: {capsule!r} is neither an array nor an unused DLPack capsule. "
        "A capsule can be read only once."
    )
