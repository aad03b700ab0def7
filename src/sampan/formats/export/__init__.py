"""Captured graphs as programs of Paddle's standard operators."""

from sampan.formats.export import (  # noqa: F401
    elementwise,
    images,
    indexing,
    movement,
    ordering,
    recurrent,
    reductions,
    sequences,
    sources,
)
from sampan.formats.export.assembly import export

__all__ = ["export"]
