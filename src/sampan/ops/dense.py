"""Linear maps, table lookups and distances."""

from collections.abc import Sequence
from functools import reduce

from sampan.core.device import Array
from sampan.core.dtype import HostArray, float32, float64, promote
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode, no_grad
from sampan.core.op import Gradients
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arithmetic import Add
from sampan.ops.bounds import maximum
from sampan.ops.creation import ones
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather, ScatterAdd
from sampan.ops.lengths import vector_norm
from sampan.ops.products import Matmul
from sampan.ops.row_gradient import gather_rows
from sampan.ops.views import expand

__all__ = ["bilinear", "cosine_similarity", "embedding", "linear", "pairwise_distance"]


def rounded(result: Tensor, *inputs: Tensor) -> Tensor:
    """What was computed from the widened inputs, in the dtype that they promote to."""
    if mode.casts:  # Mixed precision keeps losses wide.
        return result
    floats = [x.dtype for x in inputs if x.dtype.is_float]
    return cast(result, reduce(promote, floats)) if floats else result


class _Affine(Matmul):
    """A product and its bias as one eager call, which if small costs more than its arithmetic."""

    def infer(self, x: Spec, y: Spec, *bias: Spec) -> Spec:
        return super().infer(x, y)

    def reference(self, x: HostArray, y: HostArray, *bias: HostArray) -> HostArray:
        return x @ y + bias[0]

    def run(self, inputs: Sequence[Array], spec: Spec) -> Array:
        return Add().run([Matmul().run(inputs[:2], spec), inputs[2]], spec)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor, *_: Tensor) -> Gradients:
        return *super().gradient(grad, result, x, y), grad


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: Name = None) -> Tensor:
    """x @ weight + bias, with a weight of [in, out]."""
    if (
        isinstance(bias, Tensor)
        and not (mode.capture or mode.casts)
        and _are_plain(x, weight, bias)
    ):
        return _Affine()(x, weight, bias)
    product = x @ weight
    if bias is None:
        return product
    return product + (cast(bias, product.dtype) if mode.casts else bias)


def _are_plain(x: Tensor, weight: Tensor, bias: Tensor) -> bool:
    """Whether nothing needs to be promoted, reshaped, or rounded between the two ops."""
    (shape, dtype), row = weight.spec, bias.spec
    fits = len(shape) == 2 and row == (shape[1:], dtype) and isinstance(x, Tensor) and x.ndim > 1
    return fits and x.dtype is dtype and dtype in (float32, float64)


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
