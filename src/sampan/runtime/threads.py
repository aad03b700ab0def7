"""How many threads a plan uses."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from sampan.core.errors import DataError
from sampan.core.mode import changed, mode
from sampan.core.system import after_fork, usable_cpus

_default = cache(usable_cpus)
after_fork(_default.cache_clear)  # A child is often pinned to CPUs of its own.


def count() -> int:
    return mode.threads or _default()


def limit(threads: int | None) -> AbstractContextManager[None]:
    """Plans that this Python thread runs in the block use `threads`. None changes nothing."""
    if threads is None:
        return nullcontext()
    if threads < 1:
        raise DataError(
            f"threads is {threads}, but must be 1 or more. Leave it out to use all CPUs."
        )
    return changed("threads", int(threads))
