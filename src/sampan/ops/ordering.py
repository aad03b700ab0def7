"""The ops that compare elements along the last axis. NaN is the greatest, and -0 equals 0."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import HostArray, int64
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.size import example
from sampan.core.spec import Spec
from sampan.ops.elementwise import require_same_dtype
from sampan.ops.samples import Draw, Sample

MOST_LEADING = 64  # Each is inserted into a sorted list, which beyond this is slower than sorting.
# Comparing all pairs fills the lanes. Up to here it beats clearing and summing the radix counters.
SHORT_ROW = 64
MERGES = 6  # Levels of a merge sort. A longer row merges more runs at once.


def _argsort(x: HostArray, descending: bool) -> HostArray:
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def _awkward(draw: Draw, *shape: int) -> HostArray:
    """Values with ties, and with the extremes of their dtype."""
    values, dtype = draw(*shape), draw.dtype
    values[..., 1::3] = values[..., :1]
    if dtype.is_float:
        values[..., :6] = [np.nan, 0.0, -np.inf, -0.0, np.inf, -np.nan]
    elif dtype.kind != "bool":
        values[..., :2] = [np.iinfo(dtype.host).max, np.iinfo(dtype.host).min]
    return values


@op
class Order(Op):
    """Each row's positions in the order of its values. Equal ones keep theirs.

    That is `result[0]`. `result[1]`, in which the sort works, is left as zeros.
    """

    descending: bool

    def infer(self, x: Spec) -> Spec:
        if not x.shape or example(x.shape[-1]) >> 32:
            raise ShapeError(f"needs a last axis of under 2^32 elements, not {list(x.shape)}.")
        return Spec((2, *x.shape), int64)

    def reference(self, x: HostArray) -> HostArray:
        result = np.zeros((2, *x.shape), np.int64)
        result[0] = _argsort(x, self.descending)
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(False), _awkward(draw, 3, 17)
        yield cls(True), _awkward(draw, 2, 301)


@op
class Merge(Op):
    """One level of a merge sort: positions in `x` that are in order in runs, in longer runs."""

    descending: bool
    level: int
    is_final = True

    def infer(self, x: Spec, order: Spec) -> Spec:
        if not x.shape or order != Spec(x.shape, int64):
            raise ShapeError(f"takes rows and an int64 for each element, not {x} and {order}.")
        return order

    def reference(self, x: HostArray, order: HostArray) -> HostArray:
        length, result = x.shape[-1], np.empty_like(order)
        span = 1 << max(length - 1, 0).bit_length() * (self.level + 1) // MERGES
        for start in range(0, length, span):
            part = order[..., start : start + span]
            ranks = _argsort(np.take_along_axis(x, part, -1), self.descending)
            result[..., start : start + span] = np.take_along_axis(part, ranks, -1)
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for last, x in [
            (cls(False, 2), _awkward(draw, 2, 301)),
            (cls(True, 5), _awkward(draw, 70)),
        ]:
            order = np.indices(x.shape)[-1]
            for level in range(last.level):
                order = cls(last.descending, level).reference(x.astype(draw.dtype.wide.host), order)
            yield last, x, order


@op
class Leading(Op):
    """The first `count` positions of `Order`, in one pass. Rows must be at least that long."""

    descending: bool
    count: int
    sizes = ("count",)

    def infer(self, x: Spec) -> Spec:
        if not x.shape or not 0 < self.count <= MOST_LEADING:
            raise ShapeError(f"cannot take {self.count} of {x}. It takes 1 to {MOST_LEADING}.")
        return Spec((*x.shape[:-1], self.count), int64)

    def reference(self, x: HostArray) -> HostArray:
        return _argsort(x, self.descending)[..., : self.count]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(True, 5), _awkward(draw, 3, 301)
        yield cls(False, 17), _awkward(draw, 2, 17)


@op
class Search(Op):
    """For each value, how many elements of its sorted row are less; or if `right`, not greater."""

    right: bool
    form = Form.INDEXED

    def infer(self, rows: Spec, values: Spec) -> Spec:
        require_same_dtype(rows, values)
        if not rows.shape or (len(rows.shape) > 1 and rows.shape[:-1] != values.shape[:-1]):
            raise ShapeError(
                f"cannot look for {list(values.shape)} in {list(rows.shape)}. "
                "Give one sorted row, or one for each row of values."
            )
        return Spec(values.shape, int64)

    def reference(self, rows: HostArray, values: HostArray) -> HostArray:
        result = np.empty(values.shape, np.int64)
        for row in np.ndindex(rows.shape[:-1]):
            result[row] = np.searchsorted(rows[row], values[row], "right" if self.right else "left")
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        values = _awkward(draw, 2, 19)
        order = _argsort(values.astype(draw.dtype.wide.host), descending=False)
        rows = np.take_along_axis(values, order, 1)
        yield cls(False), rows, values
        yield cls(True), rows[0, :16], values
