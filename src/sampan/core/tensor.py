"""Tensor: an array or a captured value, with its place in the record of gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.core.device import DEVICES, Array, current_device
from sampan.core.dtype import DType, DTypeName, HostArray, as_dtype, float32, float64
from sampan.core.errors import DTypeError, ShapeError, UnsupportedError, caller_location
from sampan.core.methods import TensorMethods
from sampan.core.mode import CannotCapture, Edits, mode
from sampan.core.size import Dim
from sampan.core.spec import Spec

if TYPE_CHECKING:
    from sampan.core.autograd import Origin
    from sampan.graph.ir import Node

# Paddle's functions take a `name` for their result, which changes no value.
Name = str | None


class Tensor(TensorMethods):
    __slots__ = ("__weakref__", "_grad", "_stop_gradient", "origin", "source")
    __array_priority__ = 100  # So that `ndarray + tensor` is ours to compute.

    def __init__(self, source: Array | Node, stop_gradient: bool = True) -> None:
        self.source = source
        self._stop_gradient = stop_gradient
        self.origin: Origin | None = None
        self._grad: Tensor | None = None

    @property
    def spec(self) -> Spec:
        source = self.source
        return source.spec if type(source) is Array else source.spec.settled()

    @property
    def shape(self) -> list[Dim]:
        return list(self.spec.shape)

    @property
    def dtype(self) -> DType:
        return self.source.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.source.spec.shape)

    @property
    def stop_gradient(self) -> bool:
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._stop_gradient = stop
        Edits.note()

    def _made_by(self, origin: Origin) -> None:
        """Make this new tensor the result of a call that takes gradients."""
        self.origin, self._stop_gradient = origin, False

    @property
    def is_leaf(self) -> bool:
        return self.origin is None

    @property
    def array(self) -> Array:
        """The memory that holds the values, which a tensor being captured does not have yet."""
        capture = mode.capture
        if not isinstance(self.source, Array):
            if capture is None:
                raise UnsupportedError(
                    f"{caller_location()}: this tensor was left behind by a captured function and "
                    "has no values. Return it from that function instead of storing it."
                )
        elif capture is None:
            return self.source
        raise CannotCapture(f"{caller_location()} needs a tensor's value in Python")

    @property
    def grad(self) -> Tensor | None:
        if mode.capture and isinstance(self.source, Array):
            return mode.capture.gradient_of(self)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if mode.capture and isinstance(self.source, Array):
            mode.capture.gradients[self] = grad
        else:
            self._grad = grad

    def clear_grad(self) -> None:
        self.grad = None

    def detach(self) -> Tensor:
        """The same memory, cut off from the gradient."""
        return Tensor(self.source)

    def set_value(self, value: Tensor | HostArray) -> None:
        """Overwrite the elements in place with others of the same shape and dtype."""
        if not isinstance(value, Tensor):
            value = shared_tensor(np.asarray(value))
        if value.spec != self.spec:
            error = ShapeError if value.dtype is self.dtype else DTypeError
            raise error(
                f"{caller_location()}: a {self.spec} tensor cannot be set to {value.spec} values. "
                "Reshape or cast them first."
            )
        if mode.capture:
            mode.capture.assign(self, value)
        else:
            self.array.write(value.array.read())

    def numpy(self) -> HostArray:
        return self.array.read().copy()

    def item(self) -> Any:
        values = self.array.read()
        if values.size != 1:
            raise ShapeError(
                f"{caller_location()}: a {self.spec} tensor is not one number. "
                "Reduce or index it first."
            )
        return values.item()

    def tolist(self) -> Any:
        return self.array.read().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a tensor is always copied to NumPy. Leave `copy` out.")
        return np.array(self.array.read(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return type(self)(Array.adopt(self.numpy(), self.array.storage.device), self.stop_gradient)

    def __repr__(self) -> str:
        values = self.source.read() if isinstance(self.source, Array) else "being captured"
        return f"Tensor({self.spec}, stop_gradient={self.stop_gradient},\n{values})"


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates."""

    __slots__ = ()

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable


def shared_tensor(values: HostArray) -> Tensor:
    """A tensor that on the CPU may be `values` itself, for inputs that are not worth a copy."""
    return Tensor(Array.adopt(values))


def to_tensor(
    data: Any, dtype: DTypeName | None = None, place: str | None = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of `data`. Python floats become float32, and arrays keep their dtype."""
    if place is not None and place not in DEVICES:
        raise UnsupportedError(f"there is no device {place!r}. Use one of {list(DEVICES)}.")
    if isinstance(data, Tensor):
        copy = data.detach().astype(dtype or data.dtype).clone()
        copy.stop_gradient = stop_gradient
        return copy
    values = np.array(data, None if dtype is None else as_dtype(dtype).host, order="C")
    if dtype is None and values.dtype == float64.host and not hasattr(data, "dtype"):
        values = values.astype(float32.host)
    array = Array.adopt(values, DEVICES[place] if place else current_device())
    if mode.capture:
        mode.capture.literals.add(array)
    return Tensor(array, stop_gradient)
