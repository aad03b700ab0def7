"""Matrix products, and the panels that a right operand is packed into."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, product
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import promoted, require_same_dtype
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, moveaxis

__all__ = ["matmul"]


class Product(Op):
    """A matrix product, whose kernel can finish each element with any elementwise chain."""

    form = Form.EPILOGUE
    dtypes = FLOATS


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


@op
class Pack(Op):
    """[..., depth, columns] as [..., panels, depth, width], filled up with zeros."""

    panels: Dim
    width: int
    form = Form.PROLOGUE
    sizes = ("panels",)
    is_final = True
    dtypes = FLOATS

    def infer(self, y: Spec) -> Spec:
        return Spec((*y.shape[:-2], self.panels, y.shape[-2], self.width), y.dtype)

    def reference(self, y: HostArray) -> HostArray:
        spare = int(self.panels) * self.width - y.shape[-1]
        padded = np.pad(y, [*[(0, 0)] * (y.ndim - 1), (0, spare)])
        return padded.reshape(*y.shape[:-1], self.panels, self.width).swapaxes(-2, -3)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2, 16), draw(5, 17)
        yield cls(1, 64), draw(2, 70, 9)


@op
class PackedMatmul(Product):
    """Matmul by panels of `width`. The result has `shape`, which may split its rows into axes."""

    shape: Shape
    width: int
    sizes = ("shape",)
    is_final = True

    def infer(self, x: Spec, panels: Spec) -> Spec:
        *batch, _, depth, _ = panels.shape
        result = Matmul().infer(x, Spec((*batch, depth, self.shape[-1]), panels.dtype))
        return Reshape(self.shape).infer(result)

    def reference(self, x: HostArray, panels: HostArray) -> HostArray:
        return (x @ unpack(panels)[..., : int(self.shape[-1])]).reshape(self.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 4, 17), 16), draw(8, 5), draw(2, 5, 16)
        yield cls((2, 13, 70), 64), draw(2, 13, 5), draw(2, 2, 5, 64)


def unpack(panels: HostArray) -> HostArray:
    *batch, count, depth, width = panels.shape
    return panels.swapaxes(-2, -3).reshape(*batch, depth, count * width)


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
