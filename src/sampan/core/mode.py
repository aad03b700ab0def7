"""What the calling thread is doing: recording gradients or not, running ops or capturing them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sampan.graph.capture import Capture


class CannotCapture(Exception):
    """The function does something that a graph cannot hold, so it has to run eagerly."""


class Mode(threading.local):
    records_gradients = True
    capture: Capture | None = None
    threads: int | None = None


mode = Mode()


@contextmanager
def changed(setting: str, value: object) -> Iterator[None]:
    before = getattr(mode, setting)
    setattr(mode, setting, value)
    try:
        yield
    finally:
        setattr(mode, setting, before)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no gradients in this block. Also a decorator: `@no_grad()`."""
    with changed("records_gradients", False):
        yield
