"""Ops that read or write at positions which are themselves data."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, INDICES, HostArray, boolean, int32, int64
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, widen
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import axis_of, moveaxis

__all__ = ["gather"]


class Indexed(Op):
    """An op that takes row numbers, and refuses one outside its table."""

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(
            f"got index {value}, but the table has {limit} rows. Indices must lie in [0, {limit})."
        )

    def require_indices(self, indices: Spec) -> None:
        if indices.dtype not in INDICES:
            raise DTypeError(f"needs int32 or int64 indices, not {indices.dtype}. Cast them.")

    def require_inside(self, indices: HostArray, limit: int) -> None:
        if (outside := indices[(indices < 0) | (indices >= limit)]).size:
            raise self.fault(outside[0], limit)


@op
class Gather(Indexed):
    """result[i..., j...] = table[indices[i...], j...]"""

    form = Form.INDEXED
    retains_inputs = True

    def infer(self, table: Spec, indices: Spec) -> Spec:
        self.require_indices(indices)
        if not table.shape:
            raise ShapeError("needs a table with at least one axis.")
        return Spec(indices.shape + table.shape[1:], table.dtype)

    def reference(self, table: HostArray, indices: HostArray) -> HostArray:
        self.require_inside(indices, len(table))
        return np.take(table, indices, axis=0)

    def gradient(self, grad: Tensor, result: Tensor, table: Tensor, indices: Tensor) -> Gradients:
        return cast(ScatterAdd(table.shape[0])(widen(grad), indices), grad.dtype), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(5, 17), draw.indices(5, 3, 4)
        yield cls(), draw(5), draw.indices(5, 2, 19).astype(np.int32)
        yield cls(), draw(4, 2, 3), draw.indices(4, 0)


@op
class ScatterAdd(Indexed):
    """result[row] is the sum, in order, of the values whose index is `row`."""

    rows: Dim
    sizes = ("rows",)
    dtypes = FLOATS[:2]  # The sums live in the result, so callers widen 16-bit values.
    retains_inputs = True

    def infer(self, values: Spec, indices: Spec) -> Spec:
        self.require_indices(indices)
        if values.shape[: len(indices.shape)] != indices.shape:
            raise ShapeError(f"needs a row of {values} for each of {indices}.")
        return Spec((self.rows, *values.shape[len(indices.shape) :]), values.dtype)

    def reference(self, values: HostArray, indices: HostArray) -> HostArray:
        self.require_inside(indices, int(self.rows))
        result = np.zeros((self.rows, *values.shape[indices.ndim :]), values.dtype)
        np.add.at(result, indices, values)
        return result

    def gradient(self, grad: Tensor, result: Tensor, values: Tensor, indices: Tensor) -> Gradients:
        return Gather()(grad, indices), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(5), draw(3, 4, 17), draw.indices(5, 3, 4)
        yield cls(5), draw(19), draw.indices(5, 19)
        yield cls(2), draw(3, 2, 70), draw.indices(2, 3)
        yield cls(2), draw(0, 3), draw.indices(2, 0)


@op
class GroupOrder(Op):
    """Positions in the order of their row numbers, read as unsigned; equal ones keep theirs.

    That is the result's first row. The second, in which the sort works, is left as zeros.
    """

    dtypes = (int32,)

    def infer(self, rows: Spec) -> Spec:
        if len(rows.shape) != 1:
            raise ShapeError(f"takes one axis, not {list(rows.shape)}. Flatten the input.")
        return Spec((2, *rows.shape), int32)

    def reference(self, rows: HostArray) -> HostArray:
        return np.stack([np.argsort(rows.astype(np.uint32), kind="stable"), 0 * rows])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for limit, count in ((1, 0), (1, 5), (7, 100), (1 << 20, 5000), (1 << 31, 300)):
            yield cls(), draw.indices(limit, count).astype(np.int32)
        yield cls(), draw(50)


@op
class Nonzero(Op):
    """The flat positions of the true elements. `count` is a symbol that running this binds."""

    count: Dim
    form = Form.HOST
    sizes = ("count",)
    dtypes = (boolean,)

    def infer(self, mask: Spec) -> Spec:
        return Spec((self.count,), int64)

    def reference(self, mask: HostArray) -> HostArray:
        return np.flatnonzero(mask)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        mask = draw(3, 17)
        yield cls(int(mask.sum())), mask


def gather(x: Tensor, index: Tensor, axis: int | None = None) -> Tensor:
    """The entries of `x` at `index` along `axis`. The index has one axis, or none."""
    axis = axis_of(axis or 0, x.ndim)
    if index.ndim == 2 and index.shape[1] == 1:
        index = index.flatten()
    if index.ndim > 1:
        raise ShapeError(
            f"{caller_location()}: gather takes a flat index, not {index.shape}. "
            "Flatten it, or use nn.functional.embedding."
        )
    rows = Gather()(moveaxis(x, axis, 0), index)
    return moveaxis(rows, 0, axis) if index.ndim else rows
