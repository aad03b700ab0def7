"""Products of matrices."""

from functools import reduce

import numpy as np

from sampan import ops
from sampan.core.errors import DataError
from sampan.core.size import product
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.operators.declaration import declare, direct
from sampan.formats.operators.elementwise import scale
from sampan.ops import dense, scaling

direct(ops.bmm, "bmm", "X, Y")
direct(ops.dot, "dot", "X, Y")
direct(ops.mv, "mv", "X, Vec")
direct(ops.kron, "kron", "X, Y")
direct(ops.addmm, "addmm", "Input, X, Y; Beta|beta, Alpha|alpha")
direct(ops.baddbmm, "baddbmm", "input, x, y; beta, alpha")
direct(ops.cross, "cross", "X, Y; dim|axis")
direct(lambda factors: reduce(ops.matmul, factors), "multi_dot", "X:tensors")
direct(ops.trace, "trace", "Input; offset, axis1, axis2")
direct(dense.bilinear, "bilinear bilinear_tensor_product", "X, Y, Weight, Bias")


@declare(
    "matmul matmul_v2 legacy_matmul",
    "X, Y; trans_x|transpose_x|transpose_X, trans_y|transpose_y|transpose_Y, alpha",
)
def matmul(
    x: Tensor, y: Tensor, turns_x: bool = False, turns_y: bool = False, factor: float = 1
) -> Tensor:
    return scale(ops.matmul(x, y, turns_x, turns_y), factor)


@declare("mul matmul_with_flatten", "X, Y; x_num_col_dims, y_num_col_dims")
def flat_matmul(x: Tensor, y: Tensor, x_cut: int = 1, y_cut: int = 1) -> Tensor:
    """The axes of each before its cut are rows, and the rest are columns."""
    matrix = y.reshape([product(y.shape[:y_cut]), product(y.shape[y_cut:])])
    result = ops.matmul(x.flatten(x_cut), matrix)
    return result.reshape([*x.shape[:x_cut], *y.shape[y_cut:]])


@declare("linear_v2", "input, weight, bias; transpose_weight")
def linear(x: Tensor, weight: Tensor, bias: Tensor, is_turned: bool = False) -> Tensor:
    return dense.linear(x, weight.transpose([1, 0]) if is_turned else weight, bias)


@declare("fc gemm_epilogue", "Input, W, Bias; in_num_col_dims, activation_type, padding_weights")
def fully_connected(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    cut: int = 1,
    activation: str = "",
    is_padded: bool = False,
) -> Tensor:
    weight = weight[:-4, :-4] if is_padded else weight
    result = dense.linear(x.flatten(cut), weight, None if bias is None else bias.flatten())
    return scaling.activated(result, activation or None)


@declare("einsum", "Operands:tensors; equation")
def einsum(operands: list[Tensor], equation: str) -> Tensor:
    return ops.einsum(equation, *operands)


@declare("inverse", "Input -> Output")
def inverse(x: Tensor) -> Tensor:
    """LAPACK's, minus a term that is zero but has the inverse's gradient."""
    wide = x.astype(x.dtype.wide)
    try:
        found = to_tensor(np.linalg.inv(wide.numpy()))
    except np.linalg.LinAlgError as error:
        raise DataError(f"cannot invert {x.spec}: {error}. Check the feed.") from None
    return (found - found @ (wide - wide.detach()) @ found).astype(x.dtype)


@declare("matrix_power", "X; n")
def matrix_power(x: Tensor, n: int) -> Tensor:
    if n < 0:
        return matrix_power(inverse(x), -n)
    if n < 2:
        return x if n else ops.eye(x.shape[-1], dtype=x.dtype).expand(x.shape)
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even
