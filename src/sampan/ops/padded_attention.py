"""Attention over padded batches."""

__all__: list[str] = []
