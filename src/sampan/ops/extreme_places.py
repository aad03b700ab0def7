"""Where the greatest or the least element lies."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import (
    NUMBERS,
    DTypeName,
    HostArray,
    as_dtype,
    boolean,
    int32,
    int64,
    uint8,
)
from sampan.core.errors import DTypeError, caller_location
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike
from sampan.ops.elementwise import cast
from sampan.ops.reductions import require_elements
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import axis_of, moveaxis

__all__ = ["argmax", "argmin"]


@op
class Argmax(Op):
    """Where along the last axis the largest, or smallest, element first is. NaN is passed over."""

    largest: bool = True
    form = Form.PROLOGUE
    dtypes = NUMBERS

    def infer(self, x: Spec) -> Spec:
        require_elements(x, (-1,))
        return Spec((*x.shape[:-1], 1), int64)

    def reference(self, x: HostArray) -> HostArray:
        best = (np.fmax if self.largest else np.fmin).reduce(x, -1, keepdims=True)
        return (x == best).argmax(-1, keepdims=True)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(2, 3, 67)
        yield cls(largest=False), draw(3, 17)
        yield cls(), draw(2, 1)


def _place(op: Argmax, x: Tensor, axis: DimLike | None, keepdim: bool, dtype: DTypeName) -> Tensor:
    if as_dtype(dtype) not in (int32, int64):
        raise DTypeError(f"{caller_location()}: an index is int32 or int64, not {dtype}.")
    x = cast(x, uint8) if x.dtype is boolean else x
    if axis is None or not x.ndim:
        return cast(op(x.flatten()), dtype).reshape([1] * x.ndim if keepdim else [])
    axis = axis_of(axis, x.ndim)
    places = cast(op(moveaxis(x, axis, -1)), dtype).squeeze(-1)
    return places.unsqueeze(axis) if keepdim else places


def argmax(
    x: Tensor,
    axis: DimLike | None = None,
    keepdim: bool = False,
    dtype: DTypeName = "int64",
    name: Name = None,
) -> Tensor:
    return _place(Argmax(), x, axis, keepdim, dtype)


def argmin(
    x: Tensor,
    axis: DimLike | None = None,
    keepdim: bool = False,
    dtype: DTypeName = "int64",
    name: Name = None,
) -> Tensor:
    return _place(Argmax(largest=False), x, axis, keepdim, dtype)
