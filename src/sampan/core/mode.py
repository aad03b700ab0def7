"""What the calling thread is doing: recording gradients or not, running ops or capturing them."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sampan.graph.capture import Capture


class CannotCapture(Exception):
    """The function does something that a graph cannot hold, so it has to run eagerly."""


class Mode(threading.local):
    records_gradients = True
    capture: Capture | None = None
    threads: int | None = None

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


def no_grad() -> changed:
    """Record no gradients in this block. Also a decorator: `@no_grad()`."""
    return changed("records_gradients", False)


class Edits:
    """Marks the latest edit, in any thread, of a kind that may outdate a captured graph.

    While the mark stands, a call need not look at each layer and weight that it depends on.
    """

    latest = object()

    @classmethod
    def note(cls) -> None:
        cls.latest = object()
