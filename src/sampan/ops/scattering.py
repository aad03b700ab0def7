"""Writing elements by index."""

__all__: list[str] = []
