"""Products spelt with index letters or axis lists."""

__all__: list[str] = []
