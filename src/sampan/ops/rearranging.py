"""Repeating, reversing, rolling and masking by position."""

__all__: list[str] = []
