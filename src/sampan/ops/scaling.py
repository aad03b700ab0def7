"""Affine maps and sums of lists."""

__all__: list[str] = []
