"""Rules for ops that read or write at positions which are data."""

from sampan.core.dtype import boolean, int64
from sampan.core.size import identical, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import along, call, copied
from sampan.formats.export.lowering import STORED, rule
from sampan.ops.creation import Full
from sampan.ops.indexing import Gather, Nonzero, ScatterAdd, SortedScatterAdd
from sampan.ops.labels import PickLabel
from sampan.ops.picking import Pick, Put
from sampan.ops.slicing import Concat
from sampan.ops.views import Reshape


@rule(Gather, dtypes=STORED)
def gather(op: Gather, result: Spec, table: Tensor, indices: Tensor) -> Tensor:
    if table.ndim == 2 and table.dtype.is_float and indices.ndim and not (op.axis or op.wraps):
        return call("lookup_table_v2", result, W=table, Ids=indices, padding_idx=-1)
    table, flat = table.astype(table.dtype.wide), indices.flatten()
    rows = Spec(along(table.shape, op.axis, flat.shape[0]), table.dtype)
    return Reshape(result.shape)(call("gather", rows, X=table, Index=flat, axis=op.axis))


@rule(ScatterAdd)
def scatter_add(op: ScatterAdd, result: Spec, values: Tensor, indices: Tensor) -> Tensor:
    if identical(count := product(indices.shape), 0):
        return Full(result.shape, result.dtype, 0)()
    updates = Reshape(along(result.shape, op.axis, count))(values).moveaxis(op.axis, 0)
    zeros = Full(along(updates.shape, 0, op.rows), result.dtype, 0)()
    index = Reshape((count, 1))(indices)
    sums = call("scatter_nd_add", zeros.spec, X=zeros, Index=index, Updates=updates)
    return sums.moveaxis(0, op.axis)


@rule(SortedScatterAdd)
def sorted_scatter_add(op: SortedScatterAdd, result: Spec, *inputs: Tensor) -> Tensor:
    values, targets, _ = inputs
    return ScatterAdd(op.rows, 1)(values, targets)


@rule(Pick)
def pick(op: Pick, result: Spec, table: Tensor, *indices: Tensor) -> Tensor:
    index = Concat(indices[0].ndim)(*(each.astype(int64).unsqueeze(-1) for each in indices))
    return call("gather_nd", result, X=table, Index=index)


@rule(PickLabel)
def pick_label(op: PickLabel, result: Spec, scores: Tensor, labels: Tensor) -> Tensor:
    if op.ignored is not None:
        ignored = labels == op.ignored
        return PickLabel()(scores, labels.masked_fill(ignored, 0)).masked_fill(ignored, 0)
    index = labels.unsqueeze(-1)
    picked = {"Result": Spec(index.spec.shape, result.dtype)}
    return call("take_along_axis", picked, Input=scores, Index=index, Axis=labels.ndim).squeeze(-1)


@rule(Put)
def put(op: Put, result: Spec, table: Tensor, values: Tensor, *indices: Tensor) -> Tensor:
    if identical(count := product(indices[0].shape), 0):
        return table
    rows = Full((), int64, 0)()
    for index, size in zip(indices, table.shape, strict=False):
        rows = rows * size + index.astype(int64) + (index < 0).astype(int64) * size
    width = product(table.shape[len(indices) :])
    flat = Reshape((product(table.shape[: len(indices)]), width))(table)
    rows, updates = Reshape((count, 1))(rows), Reshape((count, width))(values)
    if flat.source is updates.source:  # Paddle may edit the table in place.
        flat = copied(flat)
    if op.combine == "assign":
        ids = rows.flatten()
        flat = call("scatter", flat.spec, X=flat, Ids=ids, Updates=updates, overwrite=True)
    elif op.combine == "add":
        flat = call("scatter_nd_add", flat.spec, X=flat, Index=rows, Updates=updates)
    else:
        slots = {"Input": flat, "Index": rows.expand(updates.shape), "Value": updates}
        reduction = {"minimum": "amin", "maximum": "amax"}.get(op.combine, op.combine)
        settings = {"Axis": 0, "Reduce": reduction, "Include_self": True}
        flat = call("put_along_axis", {"Result": flat.spec}, **slots, **settings)
    return Reshape(result.shape)(flat)


@rule(Nonzero, dtypes=(boolean,))
def nonzero(op: Nonzero, result: Spec, mask: Tensor) -> Tensor:
    found = call("where_index", Spec((op.count, 1), int64), Condition=mask.flatten())
    return Reshape(result.shape)(found)
