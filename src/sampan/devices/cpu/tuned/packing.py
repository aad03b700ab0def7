"""Packing a transposed matrix, as a layer's input gradient does in every step."""

from typing import Any

from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.kernels import halves
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import is_one, parallel, serial
from sampan.kernels.products import pack
from sampan.kernels.values import as_value, ceil_divide, least, select
from sampan.ops.panels import Pack, PackPairs

TERMS_IN_TASK = 256  # Each column's are a kilobyte in a row, and their panel stays in L2.


@tuned(PackPairs)
@tuned(Pack)
def tuned_pack(op: Pack | PackPairs, y: Any, result: Buffer) -> None:
    """Squares are transposed in registers, where the portable kernel would gather."""
    size = cpu_emitter().isa.lanes
    is_transposed = isinstance(y, Buffer) and is_one(y.strides[-2]) and not is_one(y.strides[-1])
    if not is_transposed or op.width % size:
        return pack(op, y, result)
    (*batches, panels, steps, _), (depth, columns) = result.shape, y.shape[-2:]
    emitter, terms = cpu_emitter(), 2 if isinstance(op, PackPairs) else 1
    outer = (*batches, panels, ceil_divide(depth, TERMS_IN_TASK))
    for *batch, panel, block in parallel(*outer, cost=least(depth, TERMS_IN_TASK) * op.width):
        start = block * TERMS_IN_TASK
        for j in serial(0, op.width, size):
            own = [panel * op.width + j + n for n in range(size)]
            for k in serial(start, least(start + TERMS_IN_TASK, depth), size):
                for x in own:  # Each column is a short stream, which the hardware would start late.
                    y.prefetch((*batch, k, x + size))
                with emitter.vector(size) as lane:
                    inside = (k + lane < depth) & (as_value(own[0]) < columns)
                    square = [y.get((*batch, k + lane, least(x, columns - 1)), inside) for x in own]
                    rows = [
                        select(own[0] + lane < columns, x, 0) for x in emitter.transposed(square)
                    ]
                    words = list(map(halves.paired, rows[::2], rows[1::2])) if terms > 1 else rows
                    # Backwards, so that what lies past the last step is overwritten by that.
                    for n, word in reversed(list(enumerate(words))):
                        result[(*batch, panel, least(k // terms + n, steps - 1), j + lane)] = word
