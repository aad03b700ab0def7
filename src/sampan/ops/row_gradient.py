"""Gradients that are mostly or wholly zero, and take memory for the zeros only if they are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

from sampan.core.autograd import Origin
from sampan.core.device import Array, Device
from sampan.core.dtype import DType, int64
from sampan.core.mode import changed, mode, no_grad
from sampan.core.op import Gradients
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import zeros
from sampan.ops.elementwise import cast, widen
from sampan.ops.indexing import Gather, ScatterAdd
from sampan.ops.slicing import concat


class Deferred(Tensor):
    """A tensor whose elements are computed when something first reads them."""

    __slots__ = ("_computed", "_held", "_home", "_spec")
    _held: Any
    _computed: Any

    def __init__(self, spec: Spec, device: Device) -> None:
        self._spec, self._home, self._computed = spec, device, None
        super().__init__(None)  # type: ignore[arg-type]

    def compute(self) -> Tensor:
        raise NotImplementedError

    @property
    def source(self) -> Any:
        if self._held is None:
            with changed("device", self._home):
                self._held = self._computed = self.compute().source
        return self._held

    @source.setter
    def source(self, source: Any) -> None:
        self._held = source

    @property
    def is_unedited(self) -> bool:
        """Whether `compute` still gives its elements."""
        held = self._held
        return held is self._computed and not (type(held) is Array and held.storage.version)

    @property
    def spec(self) -> Spec:
        return self._spec

    @property
    def _device(self) -> Device:
        return self._held.storage.device if type(self._held) is Array else self._home

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._spec.shape)


class ZeroGradient(Deferred):
    """What `clear_grad` leaves."""

    __slots__ = ()

    def compute(self) -> Tensor:
        return zeros(self.shape, self.dtype)

    @property
    def is_known_zero(self) -> bool:  # type: ignore[override]
        return self.is_unedited


class RowGradient(Deferred):
    """Row `ids[i]` of a table's gradient gets `values[i]`. Repeats add up; other rows are zero."""

    __slots__ = ("ids", "values")

    def __init__(self, spec: Spec, ids: Tensor, values: Tensor) -> None:
        super().__init__(spec, values._device)
        self.ids, self.values = ids, values

    def compute(self) -> Tensor:
        return cast(ScatterAdd(self.shape[0])(widen(self.values), self.ids), self.dtype)

    def merged(self) -> tuple[Tensor, Tensor]:
        """Sorted ids, and values with each row's total at its first id and zeros at its repeats.

        Keeping the repeats means that no size depends on data, so this can be captured.
        """
        ordered = self.ids.sort()
        firsts = ordered.searchsorted(self.ids)
        return ordered, ScatterAdd(ordered.shape[0])(widen(self.values), firsts)

    def rows(self) -> tuple[Tensor, Tensor]:
        """Ids, and the dense gradient's row for each."""
        ids, totals = self.merged()
        return ids, Gather()(totals, ids.searchsorted(ids))

    def clone(self, name: Name = None) -> Tensor:
        if not self.is_unedited:
            return super().clone()
        return RowGradient(self._spec, self.ids.clone(), self.values.clone())

    def __add__(self, other: Any) -> Tensor:  # type: ignore[override]
        if not (has_rows(self) and has_rows(other) and other.spec == self._spec):
            return super().__add__(other)
        ids, values = concat([self.ids, other.ids]), concat([self.values, other.values])
        return RowGradient(self._spec, ids, values)


def has_rows(grad: object) -> TypeGuard[RowGradient]:
    return type(grad) is RowGradient and grad.is_unedited


def entries(grad: Tensor) -> Tensor:
    """The gradient's elements, widened, less any number of its zeros."""
    return grad.merged()[1] if has_rows(grad) else widen(grad)


def map_entries(grad: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """The gradient after an elementwise function that keeps zeros, computed widened."""
    if not has_rows(grad):
        return cast(function(widen(grad)), grad.dtype)
    ids, totals = grad.merged()
    return RowGradient(grad.spec, ids, cast(function(totals), grad.dtype))


class _GatherRows(Gather):
    """Stands for a gather in the record of gradients."""

    def gradient(self, grad: Tensor, result: Tensor, table: Tensor, indices: Tensor) -> Gradients:
        if mode.records_gradients:  # A higher derivative goes through the dense form.
            return super().gradient(grad, result, table, indices)
        ids = cast(indices.flatten(), int64)
        return RowGradient(table.spec, ids, grad.reshape([*ids.shape, *table.shape[1:]])), None


def gather_rows(weight: Tensor, ids: Tensor) -> Tensor:
    """weight[ids], with a gradient that holds only the rows read."""
    with no_grad():
        rows = Gather()(weight, ids)
    if mode.records_gradients and not weight.stop_gradient:
        rows._made_by(Origin(_GatherRows(), (weight, ids), rows))
    return rows
