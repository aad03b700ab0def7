"""Picking elements by index or mask."""

__all__: list[str] = []
