"""What a lowering of the kernel language provides. Handles are its own, and opaque to kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from sampan.core.dtype import DType

Handle = Any
Accessors = tuple[Callable[[], Handle], Callable[[Handle], None]]  # A getter and a setter.

PACK_BYTES = 16  # The most that a GPU's thread loads at once.


class Emitter(ABC):
    """Emits code as a kernel's Python runs. 16-bit floats reach it as uint16."""

    converts_float16 = False  # If set, float16 is reinterpreted, and converted to or from float32.
    cache_bytes = 32 << 20  # As much of the last level as a kernel can count on.
    # If set, lanes may branch apart; and a kernel that has none gives each task to one thread.
    lanes_are_threads = False
    has_packs = False  # Whether it has `pack`.
    functions: frozenset[str] = frozenset()  # Of float32, that it does quicker than we would.

    @abstractmethod
    def constant(self, number: float, dtype: DType) -> Handle: ...

    @abstractmethod
    def apply(self, name: str, dtype: DType, *operands: Handle) -> Handle:
        """One operation on operands of `dtype`.

        add, subtract, multiply, divide (toward zero for integers), and, or, xor, shift_left,
        shift_right, less, less_equal, equal, select, fma, sqrt, abs, floor, ceil, trunc,
        roundeven; or a C library function.
        """

    @abstractmethod
    def convert(self, value: Handle, source: DType, target: DType) -> Handle:
        """Floats saturate into integers. Nothing is converted to bool."""

    @abstractmethod
    def reinterpret(self, value: Handle, target: DType) -> Handle: ...

    @abstractmethod
    def word(self, index: int) -> Handle:
        """One of the int64 numbers that the kernel is launched with."""

    @abstractmethod
    def memory(self, array: Handle, byte_offset: Handle) -> Handle: ...

    def beyond(self, memory: Handle, byte_offset: Handle) -> Handle:
        """Memory that starts further on. Only the CPU's tuned kernels ask for it."""
        raise NotImplementedError

    @abstractmethod
    def unchanging(self, memory: Handle) -> None:
        """A promise that nothing is loaded from here after it is overwritten."""

    @abstractmethod
    def local(self, dtype: DType, count: int) -> Handle:
        """Memory private to one iteration of the parallel loop."""

    @abstractmethod
    def load(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle | None) -> Handle:
        """The element at `offset`; or, where `valid` is false, zero, without touching memory."""

    @abstractmethod
    def store(
        self, memory: Handle, dtype: DType, offset: Handle, value: Handle, streams: Handle | None
    ) -> None:
        """Where `streams` is true, the value may go past the caches. That is only a hint."""

    @abstractmethod
    def increment(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle) -> None:
        """Where `valid` is true, add 1 to an int32 that other tasks may be adding to."""

    @abstractmethod
    def reading_ahead(self) -> AbstractContextManager[None]:
        """A hint that loads in this block walk through memory that is not in cache."""

    @abstractmethod
    def prefetch(self, memory: Handle, byte_offset: Handle) -> None:
        """A hint, which a lowering may ignore. It is no read, so it may point anywhere."""

    @abstractmethod
    def variable(self, dtype: DType, uniform: bool = False) -> Accessors:
        """One made inside `lanes` has a value for each lane, unless it is `uniform`."""

    @abstractmethod
    def workers(self) -> Handle:
        """How many iterations of the parallel loop may run at once. No result may depend on it."""

    @abstractmethod
    def parallel(self, count: Handle, cost: Handle) -> Iterator[Handle]:
        """The kernel's one outer loop. An iteration is about `cost` elements of work."""

    @abstractmethod
    def lanes(self, count: Handle) -> Iterator[Handle]: ...

    def pack(self, first: Handle, stop: Handle, width: int) -> Iterator[Handle]:
        """Up to `width` lanes from `first`, which one thread loads and stores in one piece."""
        raise NotImplementedError

    @abstractmethod
    def reduce(
        self,
        count: Handle,
        dtype: DType,
        initial: Handle,
        combine: Callable[[Handle, Handle], Handle],
        terms: Callable[[Handle], list[Handle]],
        results: int,
    ) -> list[Handle]:
        """Combine each of `results` terms over the lanes, in an order that `count` alone sets."""

    @abstractmethod
    def repeat_while(self, condition: Callable[[], Handle]) -> AbstractContextManager[None]: ...

    @abstractmethod
    def when(self, condition: Handle) -> AbstractContextManager[None]: ...

    @abstractmethod
    def fault_unless(self, holds: Handle, member: int, value: Handle, limit: Handle) -> None:
        """Fill the error word, if it is empty. The kernel runs on to its end."""


current: ContextVar[Emitter] = ContextVar("emitter")
