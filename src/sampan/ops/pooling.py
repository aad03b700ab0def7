"""Maxima and means over windows."""

__all__: list[str] = []
