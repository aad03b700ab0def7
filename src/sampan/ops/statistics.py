"""Statistics composed from reductions."""

__all__: list[str] = []
