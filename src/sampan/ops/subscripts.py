"""x[key], to read and to write.

A key is NumPy's, but for one rule of Paddle's: integers are applied before tensors, lists and
masks, so they never separate those. `x[0, :, index]` is `x[0][:, index]`.
"""

from functools import partial
from typing import Any

from sampan.core.dtype import boolean
from sampan.core.errors import IndexRangeError, ShapeError, caller_location
from sampan.core.mode import Edits, mode
from sampan.core.size import Shape, Size, identical
from sampan.core.spec import broadcast
from sampan.core.tensor import Tensor, to_tensor
from sampan.ops.creation import scalar
from sampan.ops.elementwise import cast, where
from sampan.ops.in_place import edit
from sampan.ops.indexing import Gather
from sampan.ops.keys import Window, window_of
from sampan.ops.picking import Combine, Pick, Put, put, together
from sampan.ops.selecting import true_coordinates
from sampan.ops.views import Reshape, expanded, moveaxis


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
    window = window_of(x.spec.shape, key)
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
    if x.array.layout.repeats_elements:
        x.source = x.detach().clone().array
        Edits.note()
    window = window_of(x.spec.shape, key)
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
    window, value = window_of(x.spec.shape, key), as_values(value, x)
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
