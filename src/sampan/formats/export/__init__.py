"""Captured graphs as programs of Paddle's standard operators."""

from sampan.formats.export import elementwise, images, indexing, movement, reductions, sources  # noqa: F401
from sampan.formats.export.assembly import export

__all__ = ["export"]
