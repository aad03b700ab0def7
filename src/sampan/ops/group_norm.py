"""Normalising channels in groups, per instance or per batch."""

__all__: list[str] = []
