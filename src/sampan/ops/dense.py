"""Linear maps, table lookups and distances."""

from functools import reduce

from sampan.core.dtype import promote
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode, no_grad
from sampan.core.tensor import Name, Tensor
from sampan.ops.bounds import maximum
from sampan.ops.creation import ones
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather, ScatterAdd
from sampan.ops.lengths import vector_norm
from sampan.ops.row_gradient import gather_rows
from sampan.ops.views import expand

__all__ = ["bilinear", "cosine_similarity", "embedding", "linear", "pairwise_distance"]


def rounded(result: Tensor, *inputs: Tensor) -> Tensor:
    """What was computed from the widened inputs, in the dtype that they promote to."""
    if mode.casts:  # Mixed precision keeps losses wide.
        return result
    floats = [x.dtype for x in inputs if x.dtype.is_float]
    return cast(result, reduce(promote, floats)) if floats else result


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: Name = None) -> Tensor:
    """x @ weight + bias, with a weight of [in, out]."""
    product = x @ weight
    if bias is None:
        return product
    return product + (cast(bias, product.dtype) if mode.casts else bias)


def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: Name = None
) -> Tensor:
    """result[b, o] = x1[b] @ weight[o] @ x2[b] + bias[o]"""
    outputs, _, width = weight.shape
    halfway = widen(x1) @ widen(weight).moveaxis(0, 1).flatten(1)
    total = (halfway.reshape([*x1.shape[:-1], outputs, width]) * widen(x2).unsqueeze(-2)).sum(-1)
    return rounded(total if bias is None else total + widen(bias), x1, x2, weight)


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: Name = None,
) -> Tensor:
    """The rows of `weight` that `x` numbers. Row `padding_idx` reads as zeros and never learns.

    Rows longer than `max_norm` are first shortened, in `weight` itself. With `sparse`, the gradient
    holds only the rows that were read.
    """
    if max_norm is not None:
        _shorten_rows(weight, x, max_norm, norm_type)
    rows = gather_rows(weight, x) if sparse else Gather()(weight, x)
    if scale_grad_by_freq:
        counts = Gather()(ScatterAdd(weight.shape[0])(ones(x.shape, "float32"), x), x)
        rows = rows.detach() + cast((rows - rows.detach()) / counts.unsqueeze(-1), rows.dtype)
    if padding_idx is None:
        return rows
    return where((x == padding_row(padding_idx, weight)).unsqueeze(-1), 0, rows)


def padding_row(padding_idx: int, weight: Tensor) -> int:
    count = int(weight.shape[0])
    if not -count <= padding_idx < count:
        raise ShapeError(
            f"{caller_location()}: padding_idx {padding_idx} is not among {count} rows."
        )
    return padding_idx % count


@no_grad()
def _shorten_rows(weight: Tensor, ids: Tensor, max_norm: float, p: float) -> None:
    rows = widen(Gather()(weight, ids))
    norms = vector_norm(rows, p, -1, keepdim=True)
    shortened = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    weight[ids] = cast(shortened, weight.dtype)


def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """x1 . x2 over the product of their lengths, or over `eps` if that is greater."""
    products = widen(x1) * widen(x2)
    first, second = (expand(widen(x), products.shape).square().sum(axis) for x in (x1, x2))
    return rounded(products.sum(axis) / maximum(first * second, eps * eps).sqrt(), x1, x2)


def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: Name = None,
) -> Tensor:
    """The p-norm of x - y + epsilon along the last axis."""
    return rounded(vector_norm(widen(x) - widen(y) + epsilon, p, -1, keepdim), x, y)
