"""Arguments that Paddle lets be numbers, lists of them, or tensors that hold them.

While a function is captured, such a tensor must follow from shapes and literals. What it holds is
then known, and stays symbolic.
"""

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import DTypeError, caller_location
from sampan.core.size import Dim, Size, settle
from sampan.core.tensor import Tensor

DimLike = Dim | Tensor
DimsLike = DimLike | Sequence[DimLike] | HostArray


def as_dim(size: DimLike) -> Dim:
    if type(size) is int:
        return size
    number = size.item() if isinstance(size, Tensor) else size
    try:
        return settle(number) if isinstance(number, Size) else operator.index(number)
    except TypeError:
        raise DTypeError(
            f"{caller_location()}: {number!r} is not a whole number. Convert it with int()."
        ) from None


def as_dims(sizes: DimsLike) -> tuple[Dim, ...]:
    """One size is taken as a list of one."""
    if isinstance(sizes, Tensor | np.ndarray):
        sizes = sizes.reshape([-1]).tolist()
    return tuple(map(as_dim, sizes)) if isinstance(sizes, Iterable) else (as_dim(sizes),)


def as_int(number: DimLike) -> int:
    """For what cannot vary between calls, such as an axis."""
    return operator.index(as_dim(number))


def as_ints(numbers: DimsLike) -> tuple[int, ...]:
    return tuple(map(operator.index, as_dims(numbers)))


def as_float(number: float | Size | Tensor) -> float:
    value = number.item() if isinstance(number, Tensor) else number
    return float(int(value) if isinstance(value, Size) else value)
