"""Rounding, signs and remainders."""

__all__: list[str] = []
