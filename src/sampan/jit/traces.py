"""The traces of one function, and which of them serves a call."""

import threading
import warnings
from collections.abc import Callable, Hashable, Sequence

from sampan.core.mode import mode
from sampan.core.system import hold_across_fork
from sampan.core.tensor import Tensor
from sampan.jit.trace import Trace
from sampan.jit.trees import Tree

REMEMBERED_SHAPES = 1024
# A function that fixes its sizes is captured for each. Compiled code is never freed, so after this
# many the rest run eagerly, on kernels that serve every size.
MOST_TRACES = 32

_capturing = threading.RLock()
hold_across_fork(_capturing)


def guess_varying(x: Tensor) -> list[bool]:
    """An inner axis of 1 is nearly always there to broadcast."""
    return [not axis or dim != 1 for axis, dim in enumerate(x.shape)]


class Traces:
    def __init__(self) -> None:
        self._by_kind: dict[Hashable, list[Trace]] = {}
        self._recent: dict[Hashable, Trace] = {}
        self._eager: set[Hashable] = set()

    def find(
        self,
        structure: Hashable,
        tensors: Sequence[Tensor],
        function: Callable[[Sequence[Tensor]], Tree],
        varying: Callable[[], Sequence[Sequence[bool]]],
    ) -> Trace | None:
        """A trace for these arguments, or None if they run eagerly. Raises `CannotCapture`."""
        arguments = tuple([(x.array.spec, x._stop_gradient) for x in tensors])
        call = (structure, arguments, mode.records_gradients, mode.casts)
        if (trace := self._recent.get(call)) is not None and trace.is_current():
            return trace
        with _capturing:
            if (kind := _kind(structure, tensors)) in self._eager:
                return None
            shapes = [spec.shape for spec, _ in arguments]
            traces = self._by_kind.setdefault(kind, [])
            trace = next((t for t in traces if t.is_current() and t.fits(shapes)), None)
            if trace is None:
                if any(t.is_obsolete() for t in traces):  # They would keep old weights alive.
                    traces[:] = [t for t in traces if not t.is_obsolete()]
                    self._recent.clear()
                if len(traces) >= MOST_TRACES:
                    message = (
                        f"a function was captured for {MOST_TRACES} sizes; others run eagerly."
                    )
                    warnings.warn(message, stacklevel=4)
                    return None
                traces.append(trace := Trace(function, tensors, varying()))
            if len(self._recent) >= REMEMBERED_SHAPES:
                self._recent.clear()
            self._recent[call] = trace
        return trace

    def give_up(self, structure: Hashable, tensors: Sequence[Tensor]) -> None:
        """Try no more to capture calls like this one."""
        self._eager.add(_kind(structure, tensors))


def _kind(structure: Hashable, tensors: Sequence[Tensor]) -> Hashable:
    kinds = tuple(
        [(len(x.source.spec.shape), x.source.spec.dtype, x._stop_gradient) for x in tensors]
    )
    return structure, kinds, mode.records_gradients, mode.casts
