"""What the calling thread is doing: recording gradients or not, running ops or capturing them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from sampan.core.precision import Precision

if TYPE_CHECKING:
    from sampan.core.device import Device
    from sampan.core.op import Op
    from sampan.core.tensor import Tensor
    from sampan.graph.capture import Capture


class CannotCapture(Exception):
    """The function does something that a graph cannot hold, so it has to run eagerly."""


class Timing(NamedTuple):
    name: str
    calls: int
    seconds: float


class Mode(threading.local):
    records_gradients = True
    capture: Capture | None = None
    threads: int | None = None
    device: Device | None = None  # Where new tensors go, if not to the process's default.
    # Mixed precision: gives an op's inputs in the dtypes that it is to run in. It must hash.
    casts: Callable[[Op, Sequence[Tensor]], Sequence[Tensor]] | None = None
    precision = Precision.FLOAT32  # Of the products in what is captured.
    timings: dict[Hashable, Timing] | None = None  # If set, each step of a plan adds to its own.

    def __init__(self) -> None:
        self.earlier: list[object] = []


mode = Mode()


class changed(ContextDecorator):
    """A setting of the mode, for a block or for each call of a function."""

    def __init__(self, setting: str, value: object) -> None:
        self.setting, self.value = setting, value

    def __enter__(self) -> None:
        mode.earlier.append(getattr(mode, self.setting))
        setattr(mode, self.setting, self.value)

    def __exit__(self, *_: object) -> None:
        setattr(mode, self.setting, mode.earlier.pop())


@overload
def no_grad() -> changed: ...
@overload
def no_grad(func: Callable[..., Any]) -> Callable[..., Any]: ...
def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """Record no gradients in this block. Also a decorator, with or without brackets."""
    block = changed("records_gradients", False)
    return block if func is None else block(func)


class plainly:
    """Whatever the caller is doing, run the block's ops at once, as typed, with no gradients."""

    def __enter__(self) -> None:
        self._earlier = mode.capture, mode.casts, mode.records_gradients
        mode.capture, mode.casts, mode.records_gradients = None, None, False

    def __exit__(self, *_: object) -> None:
        mode.capture, mode.casts, mode.records_gradients = self._earlier


def enable_grad() -> changed:
    return changed("records_gradients", True)


def is_grad_enabled() -> bool:
    return mode.records_gradients


class set_grad_enabled:
    """Takes effect at once. As a block, it restores the earlier setting at the end."""

    def __init__(self, mode: bool) -> None:
        self._earlier = is_grad_enabled()
        _record_gradients(bool(mode))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _record_gradients(self._earlier)


def _record_gradients(enabled: bool) -> None:
    mode.records_gradients = enabled


class Edits:
    """Marks the latest edit, in any thread, of a kind that may outdate a captured graph.

    While the mark stands, a call need not look at each layer and weight that it depends on.
    """

    latest = object()

    @classmethod
    def note(cls) -> None:
        cls.latest = object()
