"""Running an eager step as a plan, once it has been repeated often enough to be worth compiling."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from sampan.core.mode import changed
from sampan.core.op import SMALL_ELEMENTS
from sampan.core.tensor import Tensor
from sampan.nn.clip import Pairs
from sampan.ops.row_gradient import RowGradient, has_rows
from sampan.runtime.threads import limit

if TYPE_CHECKING:
    from sampan.runtime.plan import Plan

EAGER_STEPS = 30  # A short script never waits for the compiler.
REMEMBERED = 64  # Settings that keep changing must not pile up.

Update = Callable[[Pairs], None]


class Plans:
    def __init__(self) -> None:
        self._runs: dict[Hashable, int] = {}
        self._compiled: dict[Hashable, Update] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Plans, ()  # A copied optimizer has tensors of its own.

    def run(self, update: Update, pairs: Pairs, settings: Hashable) -> None:
        """`update(pairs)`, where `settings` holds all that it reads but the values of tensors."""
        if (compiled := self._compiled.get(settings)) is None:
            if len(self._runs) >= REMEMBERED:
                self._runs.clear()
            runs = self._runs[settings] = self._runs.get(settings, 0) + 1
            # Ops on large tensors are compiled anyway, and each makes its own pass over memory.
            large = any(x.size > SMALL_ELEMENTS for x, _ in pairs)
            if runs <= (1 if large else EAGER_STEPS) or len(self._compiled) >= REMEMBERED:
                return update(pairs)
            compiled = self._compiled[settings] = _Compiled(update, [x for x, _ in pairs])
        compiled(pairs)


class _Compiled:
    def __init__(self, update: Update, parameters: list[Tensor]) -> None:
        from sampan.jit.function import to_static  # Which a short script need not import.

        def step(*grads: Tensor | tuple[Tensor, Tensor]) -> None:
            given = zip(parameters, grads, strict=True)
            update([(x, g if isinstance(g, Tensor) else RowGradient(x.spec, *g)) for x, g in given])

        self._step = to_static(step, full_graph=True)
        self._weights = {x.array.storage for x in parameters}
        self._dense: dict[Hashable, Plan] = {}
        # So small a model multiplies in NumPy's BLAS, whose threads a spinning worker would slow.
        self._threads = 1 if sum(x.size for x in parameters) <= SMALL_ELEMENTS else None

    def __call__(self, pairs: Pairs) -> None:
        # With plain gradients, all that a captured function checks on each call is known to hold.
        arrays = [grad.array for _, grad in pairs if type(grad) is Tensor]
        plain = [
            x.spec
            for x in arrays
            if (x.is_upload or x.layout.is_dense) and x.storage not in self._weights
        ]
        if plan := self._dense.get(specs := tuple(plain)):
            with limit(self._threads):
                plan(arrays)
            return
        grads = [(x.ids, x.values) if has_rows(x) else x for _, x in pairs]
        with changed("casts", None):
            self._step(*grads)
            if len(plain) == len(pairs):
                self._dense[specs] = self._step.plan(*grads)
