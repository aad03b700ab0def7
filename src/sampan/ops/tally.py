"""Counting in place. Integers add up the same in any order, so all tasks may count at once."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import HostArray, int32, int64
from sampan.core.errors import ShapeError
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.ops.indexing import Indexed
from sampan.ops.samples import Draw, Sample


@op
class Tally(Indexed):
    """`counts`, with 1 added at each of `places`."""

    dtypes = (int32,)
    updates = 0
    is_final = True

    def infer(self, counts: Spec, places: Spec) -> Spec:
        if len(counts.shape) != 1 or len(places.shape) != 1 or places.dtype is not int64:
            raise ShapeError(f"takes flat counts and flat int64 places, not {counts}, {places}.")
        return counts

    def reference(self, counts: HostArray, places: HostArray) -> HostArray:
        self.require_inside(places, len(counts))
        return counts + np.bincount(places, minlength=len(counts))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from [(cls(), draw(7), draw.indices(7, 9000)), (cls(), draw(3), draw.indices(3, 0))]
