"""Plans and their runner. Nothing here names a device."""

from collections.abc import Sequence

from sampan.core.device import Array
from sampan.core.op import Op
from sampan.core.spec import Spec


def _run_compiled(op: Op, inputs: Sequence[Array], spec: Spec) -> Array:
    from sampan.runtime.eager import run_compiled  # A script of small tensors never needs it.

    Op.run_compiled = staticmethod(run_compiled)
    return run_compiled(op, inputs, spec)


Op.run_compiled = staticmethod(_run_compiled)
