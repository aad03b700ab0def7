"""Plans and their runner. Nothing here names a device."""

from collections.abc import Sequence

from sampan.core.autograd import Shortcut, Starts
from sampan.core.device import Array, Devices
from sampan.core.op import Op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor


def _run_compiled(op: Op, inputs: Sequence[Array], spec: Spec) -> Array:
    from sampan.runtime.eager import run_compiled  # A script of small tensors never needs it.

    Op.run_compiled = staticmethod(run_compiled)
    return run_compiled(op, inputs, spec)


def _copy(target: Array, source: Array) -> None:
    from sampan.runtime.eager import copy

    copy(target, source)


def _replay(starts: Starts, retain_graph: bool) -> dict[Tensor, Tensor] | None:
    from sampan.runtime.replay import replay

    Shortcut.replay = staticmethod(replay)
    return replay(starts, retain_graph)


Op.run_compiled = staticmethod(_run_compiled)
Devices.copy = staticmethod(_copy)
Shortcut.replay = staticmethod(_replay)
