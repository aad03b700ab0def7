"""x[key], to read and to write."""

from typing import Any

import numpy as np

from sampan.core.errors import IndexRangeError, UnsupportedError, caller_location
from sampan.core.size import Dim, Size
from sampan.core.tensor import Tensor
from sampan.ops.arguments import as_dim
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape


def getitem(x: Tensor, key: Any) -> Tensor:
    """Basic indexing: integers, slices, None and one ellipsis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    for part in parts:
        basic = part is None or part is ... or isinstance(part, slice | int | np.integer | Size)
        if not basic or isinstance(part, bool):
            raise UnsupportedError(
                f"{caller_location()}: a tensor cannot be indexed by a {type(part).__name__}. "
                "Use integers, slices, None and ..., or call gather."
            )
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    unnamed = x.ndim - sum(part is not None and part is not ... for part in parts)
    if unnamed < 0 or len(ellipses) > 1:
        raise IndexRangeError(f"{caller_location()}: {key} is too many indices for {x.shape}.")
    place = ellipses[0] if ellipses else len(parts)
    parts[place : place + 1] = [slice(None)] * unnamed

    ranges: list[tuple[Dim, int, Dim]] = []
    shape: list[Dim] = []
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        dim = x.shape[len(ranges)]
        if isinstance(part, slice):
            ranges.append(_range_of(part, dim))
            shape.append(ranges[-1][2])
        elif -dim <= (index := as_dim(part)) < dim:
            ranges.append((index + dim if index < 0 else index, 1, 1))
        else:
            raise IndexRangeError(
                f"{caller_location()}: index {part} is outside axis {len(ranges)} of {x.shape}."
            )
    if ranges:
        x = Slice(*zip(*ranges, strict=True))(x)
    return Reshape(tuple(shape))(x)


def _range_of(part: slice, dim: Dim) -> tuple[Dim, int, Dim]:
    """The start, step and count of a slice. With a step of 1 they may stay symbolic."""
    if part.step not in (None, 1):
        picked = range(int(dim))[part]
        return picked.start if picked else 0, picked.step, len(picked)

    def clamp(bound: Dim) -> Dim:
        bound = as_dim(bound)
        bound = bound + dim if bound < 0 else bound
        return 0 if bound < 0 else dim if bound > dim else bound

    start = 0 if part.start is None else clamp(part.start)
    stop = dim if part.stop is None else clamp(part.stop)
    return start, 1, stop - start if stop >= start else 0


def setitem(x: Tensor, key: Any, value: Any) -> None:
    view = getitem(x, key)
    view.set_value(view.new_full([], 0).add(value).astype(x.dtype).expand(view.shape))
