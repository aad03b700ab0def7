"""Element types, and the rule that promotes two of them."""

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from sampan.core.errors import DTypeError

HostArray = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    host: np.dtype[Any]

    @property
    def bytes(self) -> int:
        return self.host.itemsize

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def wide(self) -> "DType":
        """The type that arithmetic is done in: 16-bit floats are for storage only."""
        return float32 if self is bfloat16 or self is float16 else self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)  # Dtypes are compared by identity, so copies are not made.


boolean = DType("bool", "bool", np.dtype(np.bool_))
int8 = DType("int8", "signed", np.dtype(np.int8))
int16 = DType("int16", "signed", np.dtype(np.int16))
int32 = DType("int32", "signed", np.dtype(np.int32))
int64 = DType("int64", "signed", np.dtype(np.int64))
uint8 = DType("uint8", "unsigned", np.dtype(np.uint8))
uint16 = DType("uint16", "unsigned", np.dtype(np.uint16))
uint32 = DType("uint32", "unsigned", np.dtype(np.uint32))
uint64 = DType("uint64", "unsigned", np.dtype(np.uint64))
bfloat16 = DType("bfloat16", "float", np.dtype(ml_dtypes.bfloat16))
float16 = DType("float16", "float", np.dtype(np.float16))
float32 = DType("float32", "float", np.dtype(np.float32))
float64 = DType("float64", "float", np.dtype(np.float64))

FLOATS = (float32, float64, bfloat16, float16)
INTEGERS = (int32, int64, int8, int16, uint8, uint16, uint32, uint64)
NUMBERS = FLOATS + INTEGERS
EVERY = (*NUMBERS, boolean)
INDICES = (int32, int64)

_BY_HOST = {dtype.host: dtype for dtype in EVERY}
DTypeName = DType | DTypeLike


def as_dtype(name: DTypeName) -> DType:
    if isinstance(name, DType):
        return name
    try:
        return _BY_HOST[np.dtype(name)]
    except (KeyError, TypeError):
        raise DTypeError(f"{name} is not a tensor dtype. Use one of {EVERY}.") from None


def promote(first: DType, second: DType) -> DType:
    """The type that holds both: any float beats any integer, and two 16-bit floats give float32."""
    if first is second:
        return first
    if first.is_float != second.is_float:
        return first if first.is_float else second
    if first.is_float:
        return float64 if float64 in (first, second) else float32
    return as_dtype(np.promote_types(first.host, second.host))
