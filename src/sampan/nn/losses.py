"""Losses as layers."""

__all__: list[str] = []
