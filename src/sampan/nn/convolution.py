"""Convolutions as layers."""

__all__: list[str] = []
