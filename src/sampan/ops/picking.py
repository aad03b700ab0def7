"""Reading and writing at coordinates that are data: the two ops behind all indexing by tensors."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from sampan.core.dtype import INDICES, HostArray, float32, float64, int64
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Shape, product
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Tensor
from sampan.ops.creation import Arange, full, scalar
from sampan.ops.elementwise import cast, require_same_dtype, where
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, expand, expanded

Combine = Literal["assign", "add", "multiply", "minimum", "maximum"]

ACCUMULATORS = (float32, float64, *INDICES)  # Totals live in the result, so callers widen others.


class Addressed(Op):
    """An op with an index for each of a table's first axes. Negative ones count from the end."""

    retains_inputs = True

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(
            f"got index {value} for an axis of {limit}. Indices must lie in [{-limit}, {limit})."
        )

    def addressed_shape(self, table: Spec, indices: Sequence[Spec]) -> Shape:
        if not 0 < len(indices) <= len(table.shape):
            raise ShapeError(f"cannot index {list(table.shape)} along {len(indices)} axes.")
        for index in indices:
            if index.dtype not in INDICES:
                raise DTypeError(f"needs int32 or int64 indices, not {index.dtype}. Cast them.")
            if index.shape != indices[0].shape:
                raise ShapeError(f"needs indices of one shape, not {list(indices)}.")
        return indices[0].shape + table.shape[len(indices) :]

    def require_inside(self, table: HostArray, indices: Sequence[HostArray]) -> None:
        for index, limit in zip(indices, table.shape, strict=False):
            if index.size and not -limit <= index.min() <= index.max() < limit:
                raise self.fault(index[(index < -limit) | (index >= limit)][0], limit)


@op
class Pick(Addressed):
    """result[i..., j...] = table[indices[0][i...], indices[1][i...], ..., j...]"""

    form = Form.INDEXED

    def infer(self, table: Spec, *indices: Spec) -> Spec:
        return Spec(self.addressed_shape(table, indices), table.dtype)

    def reference(self, table: HostArray, *indices: HostArray) -> HostArray:
        self.require_inside(table, indices)
        return table[indices]

    def gradient(self, grad: Tensor, result: Tensor, table: Tensor, *indices: Tensor) -> Gradients:
        zeros = expand(scalar(0, grad.dtype.wide), table.shape)
        return [cast(put(zeros, grad, indices, "add"), grad.dtype), *[None] * len(indices)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(5, 17), draw.indices(10, 3, 4) - 5
        yield cls(), draw(5, 4), draw.indices(5, 19).astype(np.int32), draw.indices(8, 19) - 4


@op
class Put(Addressed):
    """The table, with each value combined into the element that `Pick` would read it from.

    Values are taken in order, so of several assigned to one element the last stays.
    """

    combine: Combine
    updates = 0
    retains_result = True

    def infer(self, table: Spec, values: Spec, *indices: Spec) -> Spec:
        require_same_dtype(table, values)
        if self.combine != "assign" and table.dtype not in ACCUMULATORS:
            raise DTypeError(f"accumulates in {ACCUMULATORS}, not {table.dtype}. Cast the inputs.")
        if values.shape != (shape := self.addressed_shape(table, indices)):
            raise ShapeError(f"needs values of shape {list(shape)}, not {list(values.shape)}.")
        return table

    def reference(self, table: HostArray, values: HostArray, *indices: HostArray) -> HostArray:
        self.edit(result := table.copy(), values, *indices)
        return result

    def edit(self, table: HostArray, values: HostArray, *indices: HostArray) -> None:
        self.require_inside(table, indices)
        # Flat, dense indices leave NumPy no choice of order.
        key = tuple(np.ascontiguousarray(index).reshape(-1) for index in indices)
        rows = np.ascontiguousarray(values).reshape(len(key[0]), *table.shape[len(key) :])
        if self.combine == "assign":
            table[key] = rows
        else:
            getattr(np, self.combine).at(table, key, rows)

    def gradient(
        self, grad: Tensor, result: Tensor, table: Tensor, values: Tensor, *indices: Tensor
    ) -> Gradients:
        def picked(x: Tensor) -> Tensor:
            return Pick()(x, *indices)

        def tally(in_table: Tensor, in_values: Tensor) -> Tensor:
            return Put("add")(cast(in_table, grad.dtype), cast(in_values, grad.dtype), *indices)

        if self.combine == "add":
            grads = grad, picked(grad)
        elif self.combine == "assign":
            erased = put(grad, scalar(0, grad.dtype), indices)
            grads = erased, where(_is_last(table.spec.shape, indices), picked(grad), 0)
        elif self.combine == "multiply":
            # Each factor's gradient is the product of the others, which a zero must not spoil.
            zeros = tally(table == 0, values == 0)
            table_ones, value_ones = where(table == 0, 1, table), where(values == 0, 1, values)
            whole = grad * self(table_ones, value_ones, *indices)
            grads = (
                where(zeros == cast(table == 0, grad.dtype), whole / table_ones, 0),
                where(
                    picked(zeros) == cast(values == 0, grad.dtype), picked(whole) / value_ones, 0
                ),
            )
        else:  # Tied extremes share the gradient.
            table_wins, value_wins = table == result, values == picked(result)
            share = grad / tally(table_wins, value_wins)
            grads = where(table_wins, share, 0), where(value_wins, picked(share), 0)
        return [*grads, *[None] * len(indices)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls("assign"), draw(5, 17), draw(3, 4, 17), draw.indices(10, 3, 4) - 5
        if draw.dtype in ACCUMULATORS:
            indices = draw.indices(3, 9).astype(np.int32), draw.indices(4, 9) - 2
            for combine in ("add", "multiply", "minimum", "maximum"):
                yield cls(combine), draw(3, 2), draw(9), *indices


def _is_last(shape: Shape, indices: Sequence[Tensor]) -> Tensor:
    """Whether no later value goes to the same place in a table of `shape`."""
    spread = indices[0].spec.shape
    turns = Reshape(spread)(Arange(product(spread))())
    last = Put("assign")(full(shape[: len(indices)], 0, int64), turns, *indices)
    return Reshape((*spread, *[1] * (len(shape) - len(indices))))(Pick()(last, *indices) == turns)


def together(indices: Sequence[Tensor]) -> list[Tensor]:
    """The indices, broadcast to one shape."""
    try:
        shape = broadcast(*[index.spec.shape for index in indices])
    except ShapeError as error:
        raise ShapeError(f"{caller_location()}: indexing {error}") from None
    return [expanded(index, shape) for index in indices]


def pick(table: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """`Pick`, with indices that broadcast."""
    return Pick()(table, *together(indices))


def put(
    table: Tensor, values: Tensor, indices: Sequence[Tensor], combine: Combine = "assign"
) -> Tensor:
    """`Put`, with indices and values that broadcast, in any dtype."""
    indices = together(indices)
    wide = table.dtype
    if combine != "assign" and wide not in ACCUMULATORS:
        wide = float32 if wide.is_float else int64
    values = expanded(cast(values, wide), indices[0].spec.shape + table.spec.shape[len(indices) :])
    return cast(Put(combine)(cast(table, wide), values, *indices), table.dtype)
