"""The time that each step takes, for whoever sets `mode.timings`."""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter

from sampan.core.mode import Timing, changed, mode

_UNTIMED = nullcontext()


def timed(step: Hashable, name: str) -> AbstractContextManager[None]:
    """`step` tells it from others of the same name."""
    return _UNTIMED if mode.timings is None else _timed(step, name, mode.timings)


@contextmanager
def _timed(step: Hashable, name: str, timings: dict[Hashable, Timing]) -> Iterator[None]:
    with changed("timings", None):  # What runs within a step is part of it.
        start = perf_counter()
        yield
        _, calls, seconds = timings.get(step, (name, 0, 0.0))
        timings[step] = Timing(name, calls + 1, seconds + perf_counter() - start)
