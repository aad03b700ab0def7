"""x[key], to read and to write.

A key is NumPy's, but for one rule of Paddle's: integers are applied before tensors, lists and
masks, so they never separate those. `x[0, :, index]` is `x[0][:, index]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from sampan.core.device import Array
from sampan.core.dtype import INDICES, boolean, int64
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError, caller_location
from sampan.core.mode import CannotCapture, Edits, mode
from sampan.core.op import View
from sampan.core.size import Dim, Shape, Size, identical, same_shape
from sampan.core.spec import broadcast
from sampan.core.tensor import Tensor, to_tensor
from sampan.ops.arguments import as_dim
from sampan.ops.creation import scalar
from sampan.ops.elementwise import cast, where
from sampan.ops.in_place import edit
from sampan.ops.indexing import Gather
from sampan.ops.picking import Combine, Pick, Put, put, together
from sampan.ops.selecting import true_coordinates
from sampan.ops.slicing import Range, Slice, Unslice, range_of, stack
from sampan.ops.views import Reshape, expanded, moveaxis, remembered

PLAIN = frozenset({int, type(None), type(...)})
BASIC = PLAIN | {slice, Size}


@dataclass
class Window:
    """What a key leaves of a tensor before its index tensors and masks are applied: a view."""

    ranges: list[Range] = field(default_factory=list)  # Of each of the tensor's axes.
    shape: list[Dim] = field(default_factory=list)
    indices: dict[int, Tensor] = field(default_factory=dict)  # By their first axis in `shape`.

    @cached_property
    def views(self) -> list[View]:
        starts, steps, counts = zip(*self.ranges, strict=True) if self.ranges else ((), (), ())
        views: list[View] = [Slice(starts, steps, counts)] if counts else []
        return (
            views
            if counts and same_shape(counts, self.shape)
            else [*views, Reshape(tuple(self.shape))]
        )

    def is_whole(self, x: Tensor) -> bool:
        forwards = all(step == 1 for _, step, _ in self.ranges)
        counts = [count for _, _, count in self.ranges]
        return forwards and same_shape(counts, x.shape) and same_shape(counts, self.shape)

    def of(self, x: Tensor) -> Tensor:
        for view in self.views:
            x = view(x)
        return x

    def pasted(self, x: Tensor, values: Tensor) -> Tensor:
        """A copy of `x` that shows `values` through this window."""
        starts, steps, counts = zip(*self.ranges, strict=True) if x.ndim else ((), (), ())
        values = Reshape(counts)(values)
        if all(map(identical, counts, x.shape)) and set(steps) <= {1}:
            return values.clone()
        spread = Unslice(starts, steps, x.spec.shape)
        return where(spread(expanded(scalar(True, boolean), counts)), spread(values), x)


class Scattered:
    """What a window's index tensors and masks choose from it."""

    def __init__(self, window: Window) -> None:
        coordinates: dict[int, Tensor] = {}
        for axis, index in window.indices.items():
            found = true_coordinates(index) if index.dtype is boolean else [index]
            coordinates.update(enumerate(found, axis))
        self.axes, self.indices = list(coordinates), together(list(coordinates.values()))
        # The indices' own axes stand where the indexed axes did if those adjoin, and else first.
        left = [a for a in range(len(window.shape)) if a not in coordinates or coordinates[a].ndim]
        places = [place for place, axis in enumerate(left) if axis in coordinates]
        place = places[0] if places and places[-1] - places[0] < len(places) else 0
        spread = self.indices[0].shape
        rest = [dim for axis, dim in enumerate(window.shape) if axis not in coordinates]
        self.places = range(place, place + len(spread))
        self.shape = (*rest[:place], *spread, *rest[place:])

    def table(self, view: Tensor) -> Tensor:
        return moveaxis(view, self.axes, range(len(self.axes)))

    def rows(self, value: Tensor) -> Tensor:
        return moveaxis(_fitted(value, self.shape), self.places, range(len(self.places)))

    def read(self, view: Tensor) -> Tensor:
        rows = Pick()(self.table(view), *self.indices)
        return moveaxis(rows, range(len(self.places)), self.places)

    def written(self, view: Tensor, value: Tensor, combine: Combine) -> Tensor:
        table = put(self.table(view), self.rows(value), self.indices, combine)
        return moveaxis(table, range(len(self.axes)), self.axes)


def getitem(x: Tensor, key: Any) -> Tensor:
    window = _window(x.spec.shape, key)
    if not window.indices:
        return window.of(x)
    view = x if window.is_whole(x) else window.of(x)
    (axis, index), *others = window.indices.items()
    if others or index.dtype is boolean:
        return Scattered(window).read(view)
    return Gather(axis, wraps=True)(view, index)


def setitem(x: Tensor, key: Any, value: Any) -> None:
    value = as_values(value, x)
    tracked = mode.records_gradients and not (x.stop_gradient and value.stop_gradient)
    if mode.capture or tracked or not x.array.storage.device.is_host:
        edit(x, partial(updated, key=key, value=value))
        return
    if _repeats_elements(x.array):
        x.source = x.detach().clone().array
        Edits.note()
    window = _window(x.spec.shape, key)
    view = window.of(x.detach())
    if not window.indices:
        view.array.write(_fitted(value, view.spec.shape).array.read())
    elif (filled := _filled(view, window, value)) is not None:
        view.array.write(filled.array.read())
    else:  # The cost is that of the elements written, not of the whole tensor.
        scattered = Scattered(window)
        tensors = (scattered.table(view), scattered.rows(value), *scattered.indices)
        assign = Put("assign")
        try:
            assign.check(*[each.spec for each in tensors])
            assign.edit(*[each.array.read() for each in tensors])
        except IndexRangeError as error:
            raise assign.blame(error, caller_location()) from None
        x.array.storage.version += 1


def updated(x: Tensor, key: Any, value: Any, combine: Combine = "assign") -> Tensor:
    """A copy of `x` after `x[key] = value`. `combine` is for keys with tensors."""
    window, value = _window(x.spec.shape, key), as_values(value, x)
    if not window.indices:
        return window.pasted(x, _fitted(value, tuple(window.shape)))
    view = window.of(x)
    if combine != "assign" or (changed := _filled(view, window, value)) is None:
        changed = Scattered(window).written(view, value, combine)
    return window.pasted(x, changed)


def as_values(value: Any, x: Tensor) -> Tensor:
    """A number, an array or a tensor, as a tensor that can be written into `x`."""
    if isinstance(value, int | float | Size):
        return scalar(value, x.dtype)
    return cast(value, x.dtype) if isinstance(value, Tensor) else to_tensor(value, x.dtype)


def _repeats_elements(array: Array) -> bool:
    """Whether it is the result of `expand`, which must be copied before one element can change."""
    shape, strides, _ = array.layout
    return any(stride == 0 and dim > 1 for dim, stride in zip(shape, strides, strict=True))


def _filled(view: Tensor, window: Window, value: Tensor) -> Tensor | None:
    """One number under one mask needs no count of the elements chosen."""
    (axis, mask), *others = window.indices.items()
    if others or mask.dtype is not boolean or not all(identical(dim, 1) for dim in value.shape):
        return None
    mask = Reshape((*mask.shape, *[1] * (view.ndim - axis - mask.ndim)))(mask)
    return where(mask, Reshape(())(value), view)


def _fitted(value: Tensor, shape: Shape) -> Tensor:
    extra = max(value.ndim - len(shape), 0)
    try:
        fits = broadcast(value.spec.shape, shape) == (1,) * extra + shape
    except ShapeError:
        fits = False
    if not fits:
        raise ShapeError(
            f"{caller_location()}: values of shape {value.shape} cannot be written to "
            f"{list(shape)}. Counted from the last axis, their sizes must be equal or 1."
        )
    return expanded(Reshape(value.spec.shape[extra:])(value) if extra else value, shape)


def _window(shape: Shape, key: Any) -> Window:
    parts, plain = key if isinstance(key, tuple) else (key,), []
    for part in parts:
        bounds = (part.start, part.stop, part.step) if type(part) is slice else (part,)
        if not PLAIN.issuperset(map(type, bounds)):
            return _parsed(shape, parts)
        plain.append(bounds)
    return _parsed_plain(shape, tuple(plain))


@remembered
def _parsed_plain(shape: Shape, key: tuple[tuple[Any, ...], ...]) -> Window:
    """Slices cannot be hashed, so they come as their three bounds."""
    return _parsed(shape, [slice(*part) if len(part) == 3 else part[0] for part in key])


def _parsed(shape: Shape, key: Sequence[Any]) -> Window:
    parts = [part if type(part) in BASIC else _converted(part) for part in key]
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    unnamed = len(shape) - sum(map(_axes_taken, parts))
    if unnamed < 0 or len(ellipses) > 1:
        raise IndexRangeError(
            f"{caller_location()}: the key has too many indices for {list(shape)}."
        )
    place = ellipses[0] if ellipses else len(parts)
    parts[place : place + 1] = [...]

    window = Window()
    for part in parts:
        axis = len(window.ranges)
        if part is None:
            window.shape.append(1)
        elif type(part) is slice:
            window.ranges.append(range_of(part, shape[axis]))
            window.shape.append(window.ranges[-1][2])
        elif part is ... or isinstance(part, Tensor):
            dims = shape[axis : axis + (unnamed if part is ... else _axes_taken(part))]
            window.ranges += [(0, 1, dim) for dim in dims]
            if part is not ...:
                part, dims = _checked(part, dims)
                window.indices[len(window.shape)] = part
            window.shape += dims
        elif -shape[axis] <= part < shape[axis]:
            window.ranges.append((part + shape[axis] if part < 0 else part, 1, 1))
        else:
            raise IndexRangeError(
                f"{caller_location()}: index {part} is outside axis {axis} of {list(shape)}."
            )
    return window


def _axes_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype is boolean:
        return part.ndim
    return part is not None and part is not ...


def _checked(index: Tensor, dims: Shape) -> tuple[Tensor, Shape]:
    """An index, and the axes that it is applied to. A mask with no axes gets a new one."""
    if index.dtype is boolean and index.spec.shape != dims:
        raise IndexRangeError(
            f"{caller_location()}: a mask of shape {index.shape} cannot choose from {list(dims)}. "
            "It needs the shape of the axes that it stands for."
        )
    return (index, dims) if dims else (Reshape((1,))(index), (1,))


def _converted(part: Any) -> Dim | Tensor:
    """A part of a key as a number if it is a known one, and otherwise as a tensor."""
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    if isinstance(part, list | tuple) and part and all(isinstance(x, Tensor) for x in part):
        part = stack(part)
    elif isinstance(part, list | tuple | range | bool | np.bool_ | np.ndarray):
        values = np.asarray(part)
        if values.dtype.kind in "biu" or not values.size:
            part = to_tensor(values, boolean if values.dtype.kind == "b" else int64)
    if not isinstance(part, Tensor) or part.dtype.is_float:
        raise DTypeError(
            f"{caller_location()}: a tensor cannot be indexed by "
            f"{part.spec if isinstance(part, Tensor) else repr(part)}. "
            "Use integers, slices, None, ..., or lists and tensors of integers or bools."
        )
    if part.dtype is boolean:
        return part
    try:
        if not part.ndim:
            return as_dim(part)
    except CannotCapture:
        pass  # The number is data, so a kernel will read it.
    return part if part.dtype in INDICES else cast(part, int64)
