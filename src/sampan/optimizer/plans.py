"""Running an eager step as a plan, once it has been repeated often enough to be worth compiling."""

import math
from collections.abc import Callable, Hashable
from typing import Any

from sampan.core.mode import changed
from sampan.core.op import SMALL_ELEMENTS
from sampan.core.tensor import Tensor
from sampan.jit.function import to_static
from sampan.nn.clip import Pairs
from sampan.ops.row_gradient import RowGradient, has_rows

EAGER_STEPS = 30  # A short script never waits for the compiler.
REMEMBERED = 1024  # Settings that change with every step must not pile up.


class Plans:
    def __init__(self) -> None:
        self._runs: dict[Hashable, int] = {}
        self._compiled: dict[Hashable, Callable[..., None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Plans, ()  # A copied optimizer has tensors of its own.

    def run(self, update: Callable[[Pairs], None], pairs: Pairs, settings: Hashable) -> None:
        """`update(pairs)`, where `settings` holds all that it reads but the values of tensors."""
        if (plan := self._compiled.get(settings)) is None:
            if len(self._runs) >= REMEMBERED:
                self._runs.clear()
            runs = self._runs[settings] = self._runs.get(settings, 0) + 1
            # Ops on large tensors are compiled anyway, and each makes its own pass over memory.
            large = any(math.prod(map(int, x.shape)) > SMALL_ELEMENTS for x, _ in pairs)
            if runs <= (1 if large else EAGER_STEPS):
                return update(pairs)
            plan = self._compiled[settings] = _compiled(update, [x for x, _ in pairs])
        with changed("casts", None):
            plan(*[(x.ids, x.values) if has_rows(x) else x for _, x in pairs])


def _compiled(update: Callable[[Pairs], None], parameters: list[Tensor]) -> Any:
    @to_static
    def step(*grads: Tensor | tuple[Tensor, Tensor]) -> None:
        given = zip(parameters, grads, strict=True)
        update([(x, g if isinstance(g, Tensor) else RowGradient(x.spec, *g)) for x, g in given])

    return step
