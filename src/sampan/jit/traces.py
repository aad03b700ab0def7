"""The traces of one function, and which of them serves a call."""

import threading
import warnings
from collections.abc import Callable, Hashable, Sequence

from sampan.core.device import current_device
from sampan.core.mode import mode
from sampan.core.spec import Spec
from sampan.core.system import hold_across_fork
from sampan.core.tensor import Tensor, arrays_of
from sampan.jit.trace import Trace
from sampan.jit.trees import Tree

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
        self._by_call: dict[Hashable, tuple[Trace, ...]] = {}
        self._eager: set[Hashable] = set()

    def find(
        self,
        structure: Hashable,
        tensors: Sequence[Tensor],
        function: Callable[[Sequence[Tensor]], Tree],
        varying: Callable[[], Sequence[Sequence[bool]]],
    ) -> Trace | None:
        """A trace for these arguments, or None if they run eagerly. Raises `CannotCapture`."""
        specs = [x.spec for x in arrays_of(tensors)]
        stops = tuple([x._stop_gradient for x in tensors])
        settings = mode.records_gradients, mode.casts, mode.precision
        call = (structure, stops, settings, current_device())
        if trace := self._serving(call, specs):
            return trace
        with _capturing:
            if _kind(structure, tensors) in self._eager:
                return None
            if trace := self._serving(call, specs):  # Another thread has just captured it.
                return trace
            # Obsolete ones would keep old weights alive.
            kept = tuple(x for x in self._by_call.get(call, ()) if not x.is_obsolete())
            self._by_call[call] = kept
            if len(kept) >= MOST_TRACES:
                message = f"a function was captured for {MOST_TRACES} sizes; others run eagerly."
                warnings.warn(message, stacklevel=4)
                return None
            self._by_call[call] = (*kept, trace := Trace(function, tensors, varying()))
        return trace

    def _serving(self, call: Hashable, specs: list[Spec]) -> Trace | None:
        for trace in self._by_call.get(call, ()):
            if trace.fits(specs) and trace.is_current():
                return trace
        return None

    def give_up(self, structure: Hashable, tensors: Sequence[Tensor]) -> None:
        """Try no more to capture calls like this one."""
        self._eager.add(_kind(structure, tensors))


def _kind(structure: Hashable, tensors: Sequence[Tensor]) -> Hashable:
    kinds = tuple(
        [(len(x.source.spec.shape), x.source.spec.dtype, x._stop_gradient) for x in tensors]
    )
    return structure, kinds, mode.records_gradients, mode.casts
