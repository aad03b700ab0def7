"""Linear maps and table lookups."""

import numpy as np

from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Tensor
from sampan.ops.arithmetic import maximum
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather

__all__ = ["embedding", "linear", "normalize"]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias, with a weight of [in, out]."""
    return x @ weight if bias is None else x @ weight + bias


def embedding(x: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `x` numbers. Row `padding_idx` reads as zeros and never learns."""
    rows, count = Gather()(weight, x), weight.shape[0]
    if padding_idx is None:
        return rows
    if not -count <= padding_idx < count:
        raise ShapeError(
            f"{caller_location()}: padding_idx {padding_idx} is not among {count} rows."
        )
    padding = padding_idx + count if padding_idx < 0 else padding_idx
    return where((x == padding).unsqueeze(-1), 0, rows)


def normalize(x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Tensor:
    """x over its p-norm along `axis`, or over `epsilon` if that is greater."""
    size = abs(widen(x))
    if p == np.inf:
        norm = size.max(axis, keepdim=True)
    else:
        total = (size**p).sum(axis, keepdim=True)
        norm = total.sqrt() if p == 2 else total ** (1 / p)
    return cast(x / maximum(norm, epsilon), x.dtype)
