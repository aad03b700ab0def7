"""What a tensor is, as values."""

__all__: list[str] = []
