"""Irregular host loops, compiled by Numba and kept in its disk cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from sampan.core.system import moved_cache
from sampan.ranking.pages import slices
from sampan.runtime import threads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SHORTEST_SHARE = 1 << 17  # Items that take much longer than starting a thread.


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile on first use. The loop releases the GIL, so that a pass can load during training."""
    native: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal native
        if native is None:
            numba.config.CACHE_DIR = numba.config.CACHE_DIR or str(moved_cache("numba") or "")
            try:
                cached = numba.njit(function, nogil=True, cache=True)
                cached.compile(tuple(map(numba.typeof, arguments)))
                native = cached
            except Exception:  # No folder is writable, or the cache is damaged: it only costs time.
                native = numba.njit(function, nogil=True)
        return native(*arguments)

    return cast(Callable[Arguments, Result], call)


def in_threads(count: int, work: Callable[[slice], object]) -> None:
    """`work` for parts of `range(count)`. One core moves rows slower than a GPU trains them."""
    if (sharers := min(threads.count(), count // SHORTEST_SHARE)) < 2:
        work(slice(count))
        return
    with ThreadPoolExecutor(sharers) as pool:
        list(pool.map(work, slices(count, -(-count // sharers))))


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper of compiled loops. Keep it in their file: Numba's cache watches no other."""
    return cast(Callable[Arguments, Result], numba.njit(inline="always")(function))


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the cache. An index out of bounds is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fields = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(fields.strides, 0))
        address = cgutils.pointer_add(builder, fields.data, offset, cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # To read, every level, data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return numba.void(array, numba.intp), emit


prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
