"""Irregular host loops, compiled by Numba and kept in its disk cache."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import numba

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile on first use. The loop releases the GIL, so that a pass can load during training."""
    native: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal native
        if native is None:
            try:
                cached = numba.njit(function, nogil=True, cache=True)
                cached.compile(tuple(map(numba.typeof, arguments)))
                native = cached
            except Exception:  # No folder is writable, or the cache is damaged: it only costs time.
                native = numba.njit(function, nogil=True)
        return native(*arguments)

    return cast(Callable[Arguments, Result], call)


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper of compiled loops. Keep it in their file: Numba's cache watches no other."""
    return cast(Callable[Arguments, Result], numba.njit(inline="always")(function))
