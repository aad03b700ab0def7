"""Element types, and the rule that promotes two of them."""

import importlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sampan.core.errors import DTypeError

HostArray = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    bytes: int

    @cached_property
    def host(self) -> np.dtype[Any]:
        if self is bfloat16:
            # It teaches NumPy the name. It takes longer to import than all the rest, so it waits.
            importlib.import_module("ml_dtypes")
        return np.dtype(self.name)

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def wide(self) -> "DType":
        """The type that arithmetic is done in: 16-bit floats are for storage only."""
        return float32 if self is bfloat16 or self is float16 else self

    def __repr__(self) -> str:
        return self.name

    def __format__(self, form: str) -> str:
        return format(self.name, form)

    def __str__(self) -> str:
        return f"paddle.{self.name}"  # Programs test for this spelling.

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)  # Dtypes are compared by identity, so copies are not made.


boolean = DType("bool", "bool", 1)
int8 = DType("int8", "signed", 1)
int16 = DType("int16", "signed", 2)
int32 = DType("int32", "signed", 4)
int64 = DType("int64", "signed", 8)
uint8 = DType("uint8", "unsigned", 1)
uint16 = DType("uint16", "unsigned", 2)
uint32 = DType("uint32", "unsigned", 4)
uint64 = DType("uint64", "unsigned", 8)
bfloat16 = DType("bfloat16", "float", 2)
float16 = DType("float16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)

FLOATS = (float32, float64, bfloat16, float16)
INTEGERS = (int32, int64, int8, int16, uint8, uint16, uint32, uint64)
NUMBERS = FLOATS + INTEGERS
EVERY = (*NUMBERS, boolean)
INDICES = (int32, int64)

_BY_HOST = {dtype.host: dtype for dtype in EVERY if dtype is not bfloat16}
DTypeName = DType | DTypeLike


def as_dtype(name: DTypeName) -> DType:
    if isinstance(name, DType):
        return name
    try:
        return _BY_HOST[np.dtype(name)]
    except (KeyError, TypeError):
        if getattr(name, "__name__", str(name)) == "bfloat16":
            return bfloat16
        raise DTypeError(f"{name} is not a tensor dtype. Use one of {EVERY}.") from None


_default = float32


def default_dtype() -> DType:
    return _default


def get_default_dtype() -> str:
    return _default.name


def set_default_dtype(d: DTypeName) -> None:
    """Choose the dtype of Python's floats, and of tensors and parameters made without one."""
    global _default
    if not (dtype := as_dtype(d)).is_float:
        raise DTypeError(f"the default dtype cannot be {dtype}. Use one of {FLOATS}.")
    _default = dtype


def promote(first: DType, second: DType) -> DType:
    """The type that holds both: any float beats any integer, and two 16-bit floats give float32."""
    if first is second:
        return first
    if first.is_float != second.is_float:
        return first if first.is_float else second
    if first.is_float:
        return float64 if float64 in (first, second) else float32
    return as_dtype(np.promote_types(first.host, second.host))
