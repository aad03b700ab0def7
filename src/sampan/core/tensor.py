"""Tensor: an array or a captured value, with its place in the record of gradients."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.core.device import Array, Device, current_device
from sampan.core.dlpack import HOST, adopt, export
from sampan.core.dtype import (
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    bfloat16,
    default_dtype,
    float64,
)
from sampan.core.errors import DataError, DTypeError, ShapeError, UnsupportedError, caller_location
from sampan.core.extents import ShapeList, count_of
from sampan.core.methods import TensorMethods
from sampan.core.mode import CannotCapture, Edits, mode
from sampan.core.place import Place, device_at
from sampan.core.size import Dim
from sampan.core.spec import Spec

if TYPE_CHECKING:
    from sampan.core.autograd import Target
    from sampan.graph.ir import Node

# Paddle's functions take a `name` for their result, which changes no value.
Name = str | None
Hook = Callable[["Tensor"], "Tensor | None"]

PRINTING: dict[str, Any] = {}  # Options for `np.array2string`.

_serials = itertools.count()


class Tensor(TensorMethods):
    __slots__ = ("__dict__", "__weakref__", "_grad", "_stop_gradient", "origin", "source")
    __array_priority__ = 100  # So that `ndarray + tensor` is ours to compute.
    hooks: dict[object, Hook] | None = None  # Of a leaf. Another tensor's are its origin's.
    is_known_zero = False  # Without a look at its elements, as a cleared gradient is.
    persistable = False

    def __init__(self, source: Array | Node, stop_gradient: bool = True) -> None:
        if type(source) is not Array and isinstance(source, np.ndarray | list | Tensor):
            # A program's `Tensor(values)`, for which a list holds floats.
            source = to_tensor(source, default_dtype() if type(source) is list else None).source
        self.source: Array | Node = source
        self._stop_gradient = stop_gradient
        self.origin: Target | None = None
        self._grad: Tensor | None = None

    @property
    def spec(self) -> Spec:
        source = self.source
        return source.spec.settled() if source.is_symbolic else source.spec

    @property
    def shape(self) -> list[Dim]:
        return ShapeList(self.spec.shape)

    @property
    def dtype(self) -> DType:
        return self.source.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.source.spec.shape)

    @property
    def size(self) -> Dim:
        return count_of(self.spec.shape)

    @property
    def place(self) -> Place:
        return Place(self._device.name)

    @property
    def _device(self) -> Device:
        return source.storage.device if type(source := self.source) is Array else current_device()

    @cached_property
    def name(self) -> str:
        return f"generated_tensor_{next(_serials)}"

    @property
    def stop_gradient(self) -> bool:
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._stop_gradient = stop
        Edits.note()

    def _made_by(self, origin: Target) -> None:
        """Make this new tensor the result of a call that takes gradients."""
        self.origin, self._stop_gradient = origin, False

    @property
    def is_leaf(self) -> bool:
        return self.origin is None

    @property
    def array(self) -> Array:
        """The memory that holds the values, which a tensor being captured does not have yet."""
        if mode.capture:
            raise CannotCapture(f"{caller_location()} needs a tensor's value in Python")
        if type(source := self.source) is not Array:
            raise UnsupportedError(
                f"{caller_location()}: this tensor was left behind by a captured function and "
                "has no values. Return it from that function instead of storing it."
            )
        return source

    def _elements(self) -> HostArray:
        """The values; or in a capture, the numbers and sizes that shapes and literals give."""
        return mode.capture.known_elements(self) if mode.capture else self.array.read()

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

    def detach(self) -> Tensor:
        """The same memory, cut off from the gradient."""
        return Tensor(self.source)

    def set_value(self, value: Tensor | HostArray) -> None:
        """Overwrite the elements in place with others of the same shape and dtype."""
        if not isinstance(value, Tensor):
            values = np.asarray(value)
            is_bits = self.dtype is bfloat16 and values.dtype == np.uint16  # As Paddle holds them.
            place = None if mode.capture else "cpu"
            value = to_tensor(values.view(bfloat16.host) if is_bits else values, place=place)
        if value.spec != self.spec:
            error = ShapeError if value.dtype is self.dtype else DTypeError
            raise error(
                f"{caller_location()}: a {self.spec} tensor cannot be set to {value.spec} values. "
                "Reshape or cast them first."
            )
        if mode.capture:
            mode.capture.assign(self, value)
        elif self.array.layout.repeats_elements:  # Paddle's `expand` is a copy, and ours a view.
            self.source = value.detach().clone().array.on(self._device)
            Edits.note()
        else:
            self.array.assign(value.array)

    def numpy(self) -> HostArray:
        return self.array.read().copy()

    def item(self, *index: int) -> Any:
        values = self._elements()
        if values.size != 1 and not index:
            raise ShapeError(
                f"{caller_location()}: a {self.spec} tensor is not one number. "
                "Reduce or index it first."
            )
        return values.item(*index)

    def tolist(self) -> Any:
        return self._elements().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a tensor is always copied to NumPy. Leave `copy` out.")
        return np.array(self.array.read(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return export(self.array.read(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __format__(self, form: str) -> str:
        return format(self.item(), form) if form or not self.ndim else str(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = self._restored(self.numpy(), self.stop_gradient, self.place)
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        if "name" in vars(self):  # Optimizers keep their state under it.
            twin.name = f"{self.name}_deepcopy_{next(_serials)}"
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restored, (self.numpy(), self.stop_gradient, self.place), self._attributes()

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "hooks"}

    @classmethod
    def _restored(cls, values: HostArray, stop_gradient: bool, place: Place) -> Tensor:
        kind = cls if issubclass(cls, Parameter) else Tensor
        return kind(Array.adopt(values, device_at(place)), stop_gradient)

    def __repr__(self) -> str:
        values = "being captured"
        if isinstance(self.source, Array):
            wide = self.source.read().astype(self.dtype.wide.host, copy=False)
            values = np.array2string(wide, separator=", ", prefix=" " * 7, **PRINTING)
        return (
            f"Tensor(shape={self.shape}, dtype={self.dtype}, place={self.place}, "
            f"stop_gradient={self.stop_gradient},\n       {values})"
        )


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates."""

    __slots__ = ()
    persistable = True
    regularizer: Any = None
    need_clip = True
    is_distributed = False

    def __init__(self, source: Array | Node, stop_gradient: bool = True, name: Name = None) -> None:
        super().__init__(source, stop_gradient)
        self.name = name or f"parameter_{next(_serials)}"
        self.optimize_attr = {"learning_rate": 1.0}

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable


def arrays_of(tensors: Sequence[Tensor]) -> list[Array]:
    """Each one's `array`, for calls with many arguments."""
    if mode.capture:
        return [x.array for x in tensors]
    return [source if type(source := x.source) is Array else x.array for x in tensors]


def shared_tensor(values: HostArray) -> Tensor:
    """A tensor that on the CPU may be `values` itself, for inputs that are not worth a copy."""
    return Tensor(Array.adopt(values))


def to_tensor(
    data: Any,
    dtype: DTypeName | None = None,
    place: Place | str | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A copy of `data`. Python's floats take the default dtype, and arrays keep theirs."""
    device = device_at(place)
    if mode.capture and (joined := mode.capture.joined(data)) is not None:
        data = joined
    if isinstance(data, Tensor):
        twin = data.detach().astype(dtype or data.dtype).clone()
        if not mode.capture:
            twin.source = twin.array.on(device)
        elif device is not data._device:
            raise CannotCapture(f"{caller_location()} moves a tensor to another device")
        twin._stop_gradient = stop_gradient
        return twin
    try:
        values = np.array(data, None if dtype is None else as_dtype(dtype).host, order="C")
    except (ValueError, OverflowError) as error:
        raise DataError(f"{caller_location()}: this data cannot be a tensor: {error}") from None
    if dtype is None and values.dtype == float64.host and not hasattr(data, "dtype"):
        values = values.astype(default_dtype().host)
    array = Array.adopt(values, device)
    if mode.capture:
        mode.capture.literals.add(array)
    return Tensor(array, stop_gradient)


def from_numpy(ndarray: HostArray) -> Tensor:
    """On the CPU. Row-major, writable memory is shared."""
    return Tensor(Array.adopt(ndarray.view(), device_at("cpu")))


def from_dlpack(
    dlpack: Any, *, device: Place | str | None = None, copy: bool | None = None
) -> Tensor:
    """Another library's array, or its capsule. Row-major, writable memory is shared."""
    target, values = device_at(device or "cpu"), adopt(dlpack)
    if copy is False and not target.is_host:
        raise DataError(
            f"{caller_location()}: reaching {target.name} takes a copy. Leave `copy` out."
        )
    return Tensor(Array.adopt(values.copy() if copy else values, target))
