"""The bits of integers and Booleans."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import INTEGERS, HostArray, boolean
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import Binary, Operand, promoted, where
from sampan.ops.logic import logical_and, logical_not, logical_or, logical_xor
from sampan.ops.samples import Draw, Sample

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
]

_REFERENCES: dict[str, np.ufunc] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "left_shift": np.left_shift,
    "right_shift": np.right_shift,
}


@op
class Bitwise(Binary):
    """A shift by a negative count, or by the width or more, moves every bit out."""

    function: str
    dtypes = INTEGERS

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return _REFERENCES[self.function](x, y)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for function in _REFERENCES:
            yield cls(function), draw(3, 17), draw(17)


def bitwise_and(x: Operand, y: Operand, name: Name = None) -> Tensor:
    x, y = promoted(x, y)
    return logical_and(x, y) if x.dtype is boolean else Bitwise("and")(x, y)


def bitwise_or(x: Operand, y: Operand, name: Name = None) -> Tensor:
    x, y = promoted(x, y)
    return logical_or(x, y) if x.dtype is boolean else Bitwise("or")(x, y)


def bitwise_xor(x: Operand, y: Operand, name: Name = None) -> Tensor:
    x, y = promoted(x, y)
    return logical_xor(x, y) if x.dtype is boolean else Bitwise("xor")(x, y)


def bitwise_not(x: Tensor, name: Name = None) -> Tensor:
    return logical_not(x) if x.dtype is boolean else bitwise_xor(x, -1)


bitwise_invert = bitwise_not


def bitwise_left_shift(
    x: Operand, y: Operand, is_arithmetic: bool = True, name: Name = None
) -> Tensor:
    """Arithmetic and logical shifts to the left are the same."""
    return Bitwise("left_shift")(*promoted(x, y))


def bitwise_right_shift(
    x: Operand, y: Operand, is_arithmetic: bool = True, name: Name = None
) -> Tensor:
    """An arithmetic shift brings in copies of the sign bit, and a logical one zeros."""
    x, y = promoted(x, y)
    shifted = Bitwise("right_shift")(x, y)
    if is_arithmetic or x.dtype.kind != "signed":
        return shifted
    sign_copies = bitwise_left_shift(-1, 8 * x.dtype.bytes - y)
    return where((y >= 0) & (y < 8 * x.dtype.bytes), shifted & ~sign_copies, 0)
