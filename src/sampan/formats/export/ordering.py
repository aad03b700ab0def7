"""Rules for sorting and searching."""

import numpy as np

from sampan.core.dtype import int64
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Full
from sampan.ops.indexing import GroupOrder
from sampan.ops.ordering import Leading, Order, Search
from sampan.ops.slicing import Concat, Slice
from sampan.ops.views import Reshape


def _argsort(x: Tensor, descending: bool) -> Tensor:
    results = {"Indices": Spec(x.spec.shape, int64), "Out": x.spec}
    return call("argsort", results, X=x, axis=-1, descending=descending, stable=True)


@rule(Order)
def order(op: Order, result: Spec, x: Tensor) -> Tensor:
    positions = _argsort(x, op.descending).unsqueeze(0)
    return Concat(0)(positions, Full(positions.spec.shape, int64, 0)())


@rule(GroupOrder)
def group_order(op: GroupOrder, result: Spec, rows: Tensor) -> Tensor:
    return Order(descending=False)(rows.astype(int64) % 2**32)


@rule(Leading)
def leading(op: Leading, result: Spec, x: Tensor) -> Tensor:
    """Not `top_k_v2`, which leaves ties in any order."""
    return Slice((0,) * x.ndim, (1,) * x.ndim, result.shape)(_argsort(x, op.descending))


@rule(Search)
def search(op: Search, result: Spec, rows: Tensor, values: Tensor) -> Tensor:
    if rows.dtype.is_float:
        rows, values = _finite(rows), _finite(values)
    sought = values.flatten() if rows.ndim == 1 else values
    slots = {"SortedSequence": rows, "Values": sought}
    found = call(
        "searchsorted", Spec(sought.spec.shape, int64), **slots, out_int32=False, right=op.right
    )
    return Reshape(result.shape)(found)


def _finite(x: Tensor) -> Tensor:
    """Finite numbers in x's order, with NaN last. Paddle does not look for any others."""
    largest = np.finfo(x.dtype.host).max
    bound = float(np.nextafter(largest, 0 * largest))
    return x.clip(-bound, bound).masked_fill(x != x, float(largest))
