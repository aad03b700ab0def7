"""Reading each row's score for its label."""

from sampan.core.dtype import int64
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import Position, require
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, select
from sampan.ops.labels import PickLabel


@kernel(PickLabel)
def pick_label(op: PickLabel, position: Position, scores: Buffer, labels: Buffer) -> Value:
    label, classes = labels[position].to(int64), scores.shape[-1]
    inside = (label >= 0) & (label < classes)
    if op.ignored is None:
        require(inside, label, classes)
    else:
        require(inside | (label == op.ignored), label, classes)
        inside = inside & (label != op.ignored)
    return select(inside, scores.get((*position, label), inside), 0)
