"""Ops that read or write at positions which are themselves data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.core.dtype import FLOATS, INDICES, HostArray, boolean, int32, int64
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim, example, product
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_int
from sampan.ops.elementwise import cast, where
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, axis_of

__all__ = ["gather"]

# From this width on, adding a row takes longer than sorting its index. Both ways add in one order.
SORTED_WIDTH = 32


class Indexed(Op):
    """An op that takes row numbers, and refuses one outside its table."""

    wraps = False  # Whether a negative number counts from the end.

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(
            f"got index {value}, but the table has {limit} rows. "
            f"Indices must lie in [{-limit * self.wraps}, {limit})."
        )

    def require_indices(self, indices: Spec) -> None:
        if indices.dtype not in INDICES:
            raise DTypeError(f"needs int32 or int64 indices, not {indices.dtype}. Cast them.")

    def require_inside(self, indices: HostArray, limit: int) -> None:
        if (outside := indices[(indices < -limit * self.wraps) | (indices >= limit)]).size:
            raise self.fault(outside[0], limit)


@op
class Gather(Indexed):
    """result[h..., i..., j...] = table[h..., indices[i...], j...], with `axis` axes in h."""

    axis: int = 0
    wraps: bool = False
    form = Form.INDEXED
    retains_inputs = True

    def infer(self, table: Spec, indices: Spec) -> Spec:
        self.require_indices(indices)
        if len(table.shape) <= self.axis:
            raise ShapeError(f"needs a table that has an axis {self.axis}, not {table}.")
        before, after = table.shape[: self.axis], table.shape[self.axis + 1 :]
        return Spec(before + indices.shape + after, table.dtype)

    def reference(self, table: HostArray, indices: HostArray) -> HostArray:
        self.require_inside(indices, table.shape[self.axis])
        return np.take(table, indices, self.axis)

    def gradient(self, grad: Tensor, result: Tensor, table: Tensor, indices: Tensor) -> Gradients:
        before, (rows, *after) = table.shape[: self.axis], table.shape[self.axis :]
        if example(product(after)) < SORTED_WIDTH:
            return cast(ScatterAdd(rows, self.axis, self.wraps)(grad, indices), grad.dtype), None
        flat = cast(indices.flatten(), int32)
        targets = where(flat < 0, flat + rows, flat) if self.wraps else flat
        values = Reshape((product(before), *flat.shape, product(after)))(grad)
        sums = SortedScatterAdd(rows)(values, targets, GroupOrder()(targets)[0])
        return Reshape(table.spec.shape)(sums), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(5, 17), draw.indices(5, 3, 4)
        yield cls(), draw(5), draw.indices(5, 2, 19).astype(np.int32)
        yield cls(), draw(4, 2, 3), draw.indices(4, 0)
        yield cls(1, wraps=True), draw(2, 5, 3, 23), draw.indices(10, 7) - 5
        yield cls(1, wraps=True), draw(3, 5), draw.indices(10, 19) - 5


@op
class ScatterAdd(Indexed):
    """result[h..., row] is the sum, in order, of the values[h..., i...] whose index is `row`.

    The sums live in the result, which is therefore float32 for 16-bit values.
    """

    rows: Dim
    axis: int = 0
    wraps: bool = False
    sizes = ("rows",)
    dtypes = FLOATS
    retains_inputs = True

    def infer(self, values: Spec, indices: Spec) -> Spec:
        self.require_indices(indices)
        start, stop = self.axis, self.axis + len(indices.shape)
        if values.shape[start:stop] != indices.shape:
            raise ShapeError(f"needs a row of {values} for each of {indices}.")
        return Spec((*values.shape[:start], self.rows, *values.shape[stop:]), values.dtype.wide)

    def reference(self, values: HostArray, indices: HostArray) -> HostArray:
        self.require_inside(indices, int(self.rows))
        before, after = values.shape[: self.axis], values.shape[self.axis + indices.ndim :]
        result = np.zeros((*before, self.rows, *after), values.dtype)
        picks: Any = (*[slice(None)] * self.axis, indices)
        np.add.at(result, picks, values)
        return result

    def gradient(self, grad: Tensor, result: Tensor, values: Tensor, indices: Tensor) -> Gradients:
        return cast(Gather(self.axis, self.wraps)(grad, indices), values.dtype), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(5), draw(3, 4, 17), draw.indices(5, 3, 4)
        yield cls(5), draw(19), draw.indices(5, 19)
        yield cls(2), draw(3, 2, 70), draw.indices(2, 3)
        yield cls(2), draw(0, 3), draw.indices(2, 0)
        yield cls(21, 1, wraps=True), draw(3, 19), draw.indices(42, 19) - 21


@op
class SortedScatterAdd(Op):
    """ScatterAdd along the middle of three axes, given the `order` that sorts the targets.

    Each row is then summed by one task and stored once. Targets outside the rows are left out.
    """

    rows: Dim
    sizes = ("rows",)
    dtypes = FLOATS
    retains_inputs = True

    def infer(self, values: Spec, targets: Spec, order: Spec) -> Spec:
        if len(values.shape) != 3 or not targets == order == Spec(values.shape[1:2], int32):
            raise ShapeError(f"cannot take {[values, targets, order]}.")
        return Spec((values.shape[0], self.rows, values.shape[2]), values.dtype)

    def reference(self, values: HostArray, targets: HostArray, order: HostArray) -> HostArray:
        return ScatterAdd(self.rows, 1).reference(values, targets)

    def gradient(self, grad: Tensor, result: Tensor, *inputs: Tensor) -> Gradients:
        return Gather(1)(grad, inputs[1]), None, None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for outer, rows, count, width in [(2, 5, 9, 17), (1, 70, 40, 2100), (1, 3, 0, 4)]:
            targets = draw.indices(rows, count).astype(np.int32)
            order = np.argsort(targets, kind="stable").astype(np.int32)
            yield cls(rows), draw(outer, count, width), targets, order


@op
class GroupOrder(Op):
    """Positions in the order of their row numbers, read as unsigned; equal ones keep theirs.

    That is the result's first row. The second, in which the sort works, is left as zeros.
    """

    dtypes = (int32,)
    effort = 8

    def infer(self, rows: Spec) -> Spec:
        if len(rows.shape) != 1:
            raise ShapeError(f"takes one axis, not {list(rows.shape)}. Flatten the input.")
        return Spec((2, *rows.shape), int32)

    def reference(self, rows: HostArray) -> HostArray:
        # Ten times quicker than a stable argsort, which NumPy does not vectorise.
        keys = rows.astype(np.uint64) << np.uint64(32) | np.arange(len(rows), dtype=np.uint64)
        return np.stack([np.sort(keys).astype(np.int32), 0 * rows])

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


def gather(x: Tensor, index: Tensor, axis: DimLike | None = None, name: Name = None) -> Tensor:
    """The entries of `x` at a flat `index` along `axis`. A negative index counts from the end."""
    if index.ndim == 2 and index.shape[1] == 1:
        index = index.flatten()
    if index.ndim > 1:
        raise ShapeError(
            f"{caller_location()}: gather takes a flat index, not {index.shape}. "
            "Flatten it, or use nn.functional.embedding."
        )
    return Gather(0 if axis is None else axis_of(as_int(axis), x.ndim), wraps=True)(x, index)
