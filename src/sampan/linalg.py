"""Linear algebra that needs no factorisation."""

from collections.abc import Sequence
from functools import reduce

from sampan.core.errors import ShapeError, UnsupportedError, caller_location
from sampan.core.public import publish
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import cast, rounds_once, widen
from sampan.ops.exposure import expose
from sampan.ops.grids import eye
from sampan.ops.lengths import matrix_norm, norm, vector_norm
from sampan.ops.products import matmul
from sampan.ops.vector_products import cross, vecdot

__all__ = [
    "corrcoef",
    "cov",
    "cross",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "multi_dot",
    "norm",
    "vecdot",
    "vector_norm",
]


def multi_dot(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """The product of a chain of matrices, taken from the left."""
    return cast(reduce(matmul, map(widen, x)), x[0].dtype)


def matrix_power(x: Tensor, n: int, name: Name = None) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"{caller_location()}: only square matrices have powers, not {x.shape}.")
    if n < 0:
        raise UnsupportedError(f"{caller_location()}: there is no inverse. Use an n of 0 or more.")
    if n < 2:
        return (x if n else eye(x.shape[-1], dtype=x.dtype).expand(x.shape)).clone()
    half = matrix_power(widen(x), n // 2)
    return cast(half @ half @ widen(x) if n % 2 else half @ half, x.dtype)


@rounds_once
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """Covariances of rows. `fweights` count each observation, and `aweights` weigh it."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"{caller_location()}: cov takes one or two axes, not {x.shape}.")
    rows = x.unsqueeze(0) if x.ndim == 1 else x if rowvar else x.moveaxis(0, 1)
    ones = x.new_full(rows.shape[-1:], 1)
    counts, importance = (ones if w is None else cast(w, x.dtype) for w in (fweights, aweights))
    weights = counts * importance
    total = weights.sum()
    deviations = rows - (rows * weights).sum(1, keepdim=True) / total
    freedom = total - (weights * importance).sum() / total if ddof else total
    return (matmul(deviations * weights, deviations, transpose_y=True) / freedom).squeeze()


@rounds_once
def corrcoef(x: Tensor, rowvar: bool = True, name: Name = None) -> Tensor:
    covariance = cov(x, rowvar)
    spread = (covariance.diagonal() if covariance.ndim else covariance).sqrt()
    return (covariance / spread / (spread.unsqueeze(1) if spread.ndim else spread)).clip(-1, 1)


publish(globals())
expose(globals())
