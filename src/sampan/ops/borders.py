"""Growing a tensor at its edges."""

__all__: list[str] = []
