"""Ops on rows that come in sequences of varying length.

Sequence i is the rows from `offsets[i]` up to `offsets[i + 1]`.
"""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, float64, int64
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim, is_negative
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.creation import Full, arange, full
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather, ScatterAdd
from sampan.ops.samples import Draw, Sample
from sampan.ops.scans import RunningSum
from sampan.ops.slicing import Slice, concat

POOL_TYPES = ("sum", "average", "sqrt", "max", "first", "last")
_POWERS = {"average": 1, "sqrt": 0.5}  # Of the length, by which the sum is divided.


@op
class SequenceReduce(Op):
    """The "sum", "average", "sqrt" or "max" of each sequence's rows, or if it has none `empty`."""

    kind: str = "sum"
    empty: float = 0
    form = Form.EPILOGUE
    dtypes = FLOATS
    retains_inputs = retains_result = True

    def infer(self, x: Spec, offsets: Spec) -> Spec:
        if offsets.dtype is not int64:
            raise DTypeError(f"needs int64 offsets, not {offsets.dtype}. Cast them.")
        if not x.shape or len(offsets.shape) != 1 or is_negative(offsets.shape[0] - 1):
            raise ShapeError(
                f"takes rows and a flat list of offsets that starts with 0, not {x} and {offsets}."
            )
        return Spec((offsets.shape[0] - 1, *x.shape[1:]), x.dtype)

    def fault(self, value: int, limit: int) -> DataError:
        return DataError(
            f"got the offset {value}, but offsets must rise from 0 to the number of rows, {limit}."
        )

    def reference(self, x: HostArray, offsets: HostArray) -> HostArray:
        lengths = np.diff(offsets)
        wrong = [*offsets[:1][offsets[:1] != 0], *offsets[1:][lengths < 0]]
        if wrong or offsets[-1] != len(x):
            raise self.fault([*wrong, offsets[-1]][0], len(x))
        result = np.full((len(lengths), *x.shape[1:]), self.empty, x.dtype)
        combine = np.maximum if self.kind == "max" else np.add
        totals = combine.reduceat(x, offsets[:-1][lengths > 0])
        divisors = lengths[lengths > 0].astype(x.dtype) ** _POWERS.get(self.kind, 0)
        result[lengths > 0] = (totals.T / divisors).T
        return result

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, offsets: Tensor) -> Gradients:
        owner = owners(offsets, x.shape[0])
        if self.kind in _POWERS:
            lengths = cast((offsets[1:] - offsets[:-1]).clip(min=1), grad.dtype.wide)
            grad = cast(widen(grad) / _along_rows(lengths ** _POWERS[self.kind], x), grad.dtype)
        spread = Gather()(grad, owner)
        if self.kind != "max":
            return spread, None
        # Of equal rows the first takes all. It is the largest, too, by minus its number.
        number = _along_rows(-arange(x.shape[0], dtype=float64), x)
        rank = where(x == Gather()(result, owner), number, -np.inf)
        return where(number == Gather()(self(rank, offsets), owner), spread, 0), None

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(7, 17), np.array([0, 2, 2, 7])
        yield cls("max", 0.5), draw(5, 2, 3), np.array([0, 0, 1, 5, 5])
        yield cls("average", -1), draw(4, 1), np.array([0, 3, 4, 4])
        yield cls("sqrt"), draw(3), np.array([0, 3])


def owners(offsets: Tensor, rows: Dim) -> Tensor:
    """The sequence that each row is in: how many have ended before it."""
    _, ends = bounds(offsets)
    endings = ScatterAdd(rows + 1)(Full(ends.spec.shape, float64, 1)(), ends)
    return cast(RunningSum()(Slice((0,), (1,), (rows,))(endings)), int64)


def bounds(offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Each sequence's start and end. A subscript would ask about sizes, which export cannot."""
    starts, ends = (Slice((first,), (1,), (offsets.shape[0] - 1,))(offsets) for first in (0, 1))
    return starts, ends


def _along_rows(column: Tensor, x: Tensor) -> Tensor:
    return column.reshape([column.shape[0], *[1] * (x.ndim - 1)])


def sequence_pool(x: Tensor, offsets: Tensor, pool_type: str, pad_value: float = 0.0) -> Tensor:
    """A row for each sequence, `pad_value` for an empty one. "sqrt" is the sum / sqrt(length)."""
    kind = pool_type.lower()
    if kind not in POOL_TYPES:
        raise DataError(f"{caller_location()}: {pool_type!r} is no pool_type. Use {POOL_TYPES}.")
    if kind not in ("first", "last"):
        return SequenceReduce(kind, pad_value)(x, offsets)
    starts, ends = bounds(offsets)
    padded = concat([x, full([1, *x.shape[1:]], pad_value, x.dtype)])
    return Gather()(
        padded, where(ends > starts, starts if kind == "first" else ends - 1, x.shape[0])
    )
