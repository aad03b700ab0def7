"""Matrix products."""

from collections.abc import Iterator
from typing import ClassVar

from sampan.core.dtype import FLOATS, DType, HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import product
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import promoted, require_same_dtype
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, moveaxis

__all__ = ["matmul"]


class Product(Op):
    """A matrix product, whose kernel can finish each element with any elementwise chain."""

    form = Form.EPILOGUE
    dtypes: ClassVar[tuple[DType, ...]] = FLOATS


@op
class Matmul(Product):
    """[..., rows, depth] by [..., depth, columns], with the leading axes broadcast."""

    retains_inputs = True

    def infer(self, x: Spec, y: Spec) -> Spec:
        require_same_dtype(x, y)
        if x.shape[-1] != y.shape[-2]:
            raise ShapeError(
                f"cannot multiply {list(x.shape)} by {list(y.shape)}: "
                f"{x.shape[-1]} != {y.shape[-2]}. "
                f"If the second is a Linear's weight, give it in_features={x.shape[-1]}."
            )
        return Spec((*broadcast(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]), x.dtype)

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x @ y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        by_x = None if x.stop_gradient else matmul(grad, y, transpose_y=True)
        if y.stop_gradient:
            return by_x, None
        if y.ndim == 2:  # One deep product, rather than one per batch and a sum.
            x, grad = (Reshape((product(z.shape[:-1]), z.shape[-1]))(z) for z in (x, grad))
        return by_x, matmul(x, grad, transpose_x=True)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(7, 5), draw(5, 17)
        yield cls(), draw(2, 3, 5), draw(5, 65)
        yield cls(), draw(2, 1, 3, 4), draw(3, 4, 9)
        yield cls(), draw(3, 0), draw(0, 2)
        yield cls(), draw(0, 3), draw(3, 2)


@op
class BareMatmul(Matmul):
    """Matmul with nothing fused into it, so that a library may do it."""

    form = Form.ALONE
    is_final = True


def _integer_product(x: Tensor, y: Tensor) -> Tensor:
    """Exact, as a product of floats would not be. Captured, it never stores the terms."""
    if x.shape[-1] != y.shape[-2]:
        raise ShapeError(f"{caller_location()}: matmul cannot multiply {x.shape} by {y.shape}.")
    return (x.unsqueeze(-1) * y.unsqueeze(-3)).sum(-2).astype(x.dtype)


def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: Name = None
) -> Tensor:
    x, y = promoted(x, y)
    if x.ndim > 1 < y.ndim and x.dtype.is_float and not (transpose_x or transpose_y):
        return Matmul()(x, y)
    if not (x.ndim and y.ndim):
        raise ShapeError(f"{caller_location()}: matmul needs tensors with axes. Use `*` instead.")
    left = x.unsqueeze(0) if x.ndim == 1 else moveaxis(x, -1, -2) if transpose_x else x
    right = y.unsqueeze(1) if y.ndim == 1 else moveaxis(y, -1, -2) if transpose_y else y
    result = Matmul()(left, right) if x.dtype.is_float else _integer_product(left, right)
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1]
    return result.squeeze(added) if added else result
