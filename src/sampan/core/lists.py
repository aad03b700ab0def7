"""Arguments that may be one thing, several or none."""

from typing import Any


def as_list(value: Any) -> list[Any]:
    """A list's or a tuple's items, nothing for None, and anything else alone."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
