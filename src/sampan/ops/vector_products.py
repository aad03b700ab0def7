"""The products that are a matmul, or a multiplication and a sum, by another name."""

from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.contraction import tensordot
from sampan.ops.elementwise import cast, promoted, widen
from sampan.ops.products import matmul
from sampan.ops.slicing import stack
from sampan.ops.views import Reshape, axis_of

__all__ = [
    "addmm",
    "baddbmm",
    "bmm",
    "cross",
    "dot",
    "inner",
    "kron",
    "mm",
    "mv",
    "outer",
    "vecdot",
]

FIRST_OF_THREE = 9  # Paddle's default axis for `cross`.


def _require(holds: bool, needs: str, x: Tensor, y: Tensor) -> None:
    if not holds:
        raise ShapeError(f"{caller_location()}: {needs}, not {x.shape} and {y.shape}.")


def mm(input: Tensor, mat2: Tensor, name: Name = None) -> Tensor:
    return matmul(input, mat2)


def bmm(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    fits = x.ndim == y.ndim == 3 and x.shape[0] == y.shape[0]
    _require(fits, "bmm takes two equal batches of matrices", x, y)
    return matmul(x, y)


def mv(x: Tensor, vec: Tensor, name: Name = None) -> Tensor:
    _require((x.ndim, vec.ndim) == (2, 1), "mv takes a matrix and a vector", x, vec)
    return matmul(x, vec)


def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: Name = None
) -> Tensor:
    """beta * input + alpha * x @ y."""
    result = matmul(widen(x), widen(y))
    result = result if alpha == 1 else result * alpha
    if beta != 0:
        result = result + (widen(input) if beta == 1 else widen(input) * beta)
    return result if x.dtype.wide is x.dtype else cast(result, x.dtype)


baddbmm = addmm


def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: Name = None) -> Tensor:
    x, y = promoted(x, y)
    return cast((widen(x) * widen(y)).sum(axis), x.dtype)


def dot(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """Of two vectors, or of each pair of rows."""
    _require(x.ndim <= 2 and x.shape == y.shape, "dot takes vectors or rows of one shape", x, y)
    return vecdot(x, y)


def inner(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    if not (x.ndim and y.ndim):
        return x * y
    _require(x.shape[-1] == y.shape[-1], "inner takes last axes of one size", x, y)
    return tensordot(x, y, [-1])


def outer(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return x.flatten().unsqueeze(1) * y.flatten()


def kron(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """Each element of x becomes a block: y times that element."""
    rank = max(x.ndim, y.ndim)
    blocks, block = ([1] * (rank - each.ndim) + each.shape for each in (x, y))
    left = Reshape(tuple(size for dim in blocks for size in (dim, 1)))(x)
    right = Reshape(tuple(size for dim in block for size in (1, dim)))(y)
    return Reshape(tuple(a * b for a, b in zip(blocks, block, strict=True)))(left * right)


def cross(x: Tensor, y: Tensor, axis: int | None = FIRST_OF_THREE, name: Name = None) -> Tensor:
    """Along `axis`, which by default is the first of size 3."""
    x, y = promoted(x, y)
    if axis is None or axis == FIRST_OF_THREE:
        axis = x.shape.index(3) if 3 in x.shape else 0
    axis = axis_of(axis, x.ndim)
    fits = x.ndim == y.ndim > 0 and x.shape[axis] == y.shape[axis] == 3
    _require(fits, "cross takes tensors with an axis of 3", x, y)
    a, b = widen(x).unbind(axis), widen(y).unbind(axis)
    return cast(stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis), x.dtype)
