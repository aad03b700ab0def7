"""The time that each step takes, for whoever sets `mode.timings`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter

from sampan.core.mode import changed, mode

_UNTIMED = nullcontext()


def timed(name: str) -> AbstractContextManager[None]:
    return _UNTIMED if mode.timings is None else _timed(name, mode.timings)


@contextmanager
def _timed(name: str, timings: list[tuple[str, float]]) -> Iterator[None]:
    with changed("timings", None):  # What runs within a step is part of it.
        start = perf_counter()
        yield
        timings.append((name, perf_counter() - start))
