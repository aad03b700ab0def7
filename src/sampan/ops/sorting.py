"""Ordering elements."""

__all__: list[str] = []
