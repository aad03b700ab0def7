"""Reverse-mode differentiation. Gradients are written in ops, so they can be captured too."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan.core.device import Array
from sampan.core.errors import GradientError, ShapeError, caller_location
from sampan.core.mode import CannotCapture, mode, no_grad
from sampan.core.size import identical, same_shape
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor

if TYPE_CHECKING:
    from sampan.core.op import Op

_serials = itertools.count()


class _Dropped(NamedTuple):
    """Stands in for values that the gradient does not read, so that their memory is freed."""

    spec: Spec


class _Saved:
    """A tensor as it was when an op used it."""

    __slots__ = ("source", "stop_gradient", "version")

    def __init__(self, tensor: Tensor, retained: bool) -> None:
        source: Any = tensor.source
        if not retained:
            source = _Dropped(tensor.spec)
        elif mode.capture:
            source = mode.capture.node_of(tensor)
        self.source = source
        self.stop_gradient = tensor.stop_gradient
        self.version = source.storage.version if type(source) is Array else None

    def restore(self, op: Op) -> Tensor:
        if self.version is not None and self.version != self.source.storage.version:
            raise GradientError(
                f"{caller_location()}: an input of {op.name} was edited in place after it was "
                "used, so its gradient is lost. Call backward() before the edit."
            )
        return Tensor(self.source, self.stop_gradient)


class Origin:
    """The op call that made a tensor, and where its inputs' gradients go."""

    __slots__ = ("capture", "op", "saved", "serial", "targets")

    def __init__(self, op: Op, inputs: Sequence[Tensor], result: Tensor) -> None:
        self.op = op
        self.serial = next(_serials)
        self.capture = mode.capture
        self.targets = [None if x.stop_gradient else x.origin or x for x in inputs]
        self.saved: list[_Saved] | None = [
            _Saved(result, op.retains_result),
            *(_Saved(x, op.retains_inputs) for x in inputs),
        ]

    def propagate(self, grad: Tensor) -> Iterator[tuple[Origin | Tensor, Tensor]]:
        if mode.capture and self.capture is not mode.capture:
            raise CannotCapture(
                f"{caller_location()} differentiates work done outside the function"
            )
        if self.saved is None:
            raise GradientError(
                f"{caller_location()}: the values that {self.op.name} kept were freed by an "
                "earlier backward(). Pass it retain_graph=True."
            )
        result, *inputs = (saved.restore(self.op) for saved in self.saved)
        grads = self.op.gradient(grad, result, *inputs)
        for target, x, part in zip(self.targets, inputs, grads, strict=True):
            if target is not None and part is not None:
                yield target, _unbroadcast(part, x)


def backward(tensor: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of `tensor` (of its sum, with no `grad_tensor`) to leaves' `grad`."""
    if tensor.stop_gradient:
        raise GradientError(
            f"{caller_location()}: this tensor depends on nothing that takes a gradient. "
            "Set stop_gradient=False on an input, and compute it outside no_grad()."
        )
    if grad_tensor is None:
        grad_tensor = tensor.new_full(tensor.shape, 1)
    elif grad_tensor.spec != tensor.spec:
        raise ShapeError(
            f"{caller_location()}: grad_tensor is {grad_tensor.spec}, but must be {tensor.spec}."
        )
    if mode.capture:
        mode.capture.took_gradients = True
    with no_grad():
        for leaf, grad in leaf_gradients(tensor, grad_tensor, retain_graph).items():
            # Two leaves may be handed the same tensor, and each must own its gradient.
            leaf.grad = grad.clone() if leaf.grad is None else leaf.grad + grad


def leaf_gradients(tensor: Tensor, grad: Tensor, retain_graph: bool) -> dict[Tensor, Tensor]:
    start = tensor.origin or tensor
    pending: dict[Any, Tensor] = {start: grad}
    for origin in _latest_first(start):
        if origin in pending:
            for target, part in origin.propagate(pending.pop(origin)):
                pending[target] = pending[target] + part if target in pending else part
        if not retain_graph:
            origin.saved = None
    return pending


def _latest_first(start: Origin | Tensor) -> list[Origin]:
    seen: set[Origin] = set()
    stack: list[Origin | Tensor | None] = [start]
    while stack:
        if isinstance(origin := stack.pop(), Origin) and origin not in seen:
            seen.add(origin)
            stack += origin.targets
    return sorted(seen, key=lambda origin: -origin.serial)


def _unbroadcast(grad: Tensor, like: Tensor) -> Tensor:
    if same_shape(grad.shape, like.shape):
        return grad
    padded = [1] * (grad.ndim - like.ndim) + like.shape
    axes = [axis for axis, dim in enumerate(grad.shape) if not identical(dim, padded[axis])]
    return (grad.sum(axes) if axes else grad).reshape(like.shape)
