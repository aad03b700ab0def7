"""Reading a subscript's key: the view that it cuts out, and the index tensors left to apply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sampan.core.dtype import INDICES, boolean, int64
from sampan.core.errors import DTypeError, IndexRangeError, caller_location
from sampan.core.mode import CannotCapture
from sampan.core.op import View
from sampan.core.size import Dim, Shape, Size, identical, same_shape
from sampan.core.tensor import Tensor, to_tensor
from sampan.ops.arguments import as_dim
from sampan.ops.creation import scalar
from sampan.ops.elementwise import cast, where
from sampan.ops.slicing import Range, Slice, Unslice, range_of, stack
from sampan.ops.views import Reshape, expanded, remembered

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


def window_of(shape: Shape, key: Any) -> Window:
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
