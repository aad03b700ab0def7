"""Names that count up, such as `linear_0` and `linear_1`. Optimizers' files are keyed by them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sampan.core.public import publish

__all__ = ["generate", "guard", "switch"]


class UniqueNameGenerator:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self.counters[key])}"


_generator = UniqueNameGenerator()


def generate(key: str) -> str:
    return _generator(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Count with another generator, or from zero. Returns the one that was in use."""
    global _generator
    earlier, _generator = _generator, new_generator or UniqueNameGenerator()
    return earlier


@contextmanager
def guard(new_generator: UniqueNameGenerator | str | None = None) -> Iterator[None]:
    """Count from zero in this block. A string is put before each name."""
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    earlier = switch(new_generator)
    try:
        yield
    finally:
        switch(earlier)


publish(globals())
