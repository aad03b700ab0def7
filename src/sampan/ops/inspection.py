"""What a tensor says of itself, and its moves between dtypes and devices."""

from typing import Any

from sampan.core.dtype import HostArray, int32, int64
from sampan.core.mode import mode
from sampan.core.place import Place
from sampan.core.tensor import Name, Tensor, to_tensor
from sampan.ops.in_place import edit

__all__ = [
    "assign",
    "conj",
    "is_complex",
    "is_empty",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "numel",
    "rank",
    "real",
    "shape",
]


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def is_floating_point(x: Tensor) -> bool:
    return x.dtype.is_float


def is_integer(x: Tensor) -> bool:
    return x.dtype.kind in ("signed", "unsigned")


def is_complex(x: Tensor) -> bool:
    return False  # No dtype is.


def real(x: Tensor, name: Name = None) -> Tensor:
    return x.clone()


conj = real


def is_empty(x: Tensor, name: Name = None) -> Tensor:
    return numel(x) == 0


def shape(input: Tensor) -> Tensor:
    return to_tensor(input.shape, int64)


def numel(x: Tensor, name: Name = None) -> Tensor:
    return to_tensor(x.size, int64)


def rank(input: Tensor) -> Tensor:
    return to_tensor(input.ndim, int32)


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, an array or a list. It is written into `output`, if there is one."""
    value = x if isinstance(x, Tensor) else to_tensor(x)
    if output is None:
        return value.clone()
    if not output.is_leaf or output.stop_gradient:
        return edit(output, lambda _: value.clone(), reshapes=True)
    output.set_value(value)
    return output


def reversed_axes(x: Tensor) -> Tensor:
    return x.transpose(range(x.ndim)[::-1])


def swapped_axes(x: Tensor) -> Tensor:
    return x.moveaxis(-1, -2)


def dim(x: Tensor) -> int:
    return x.ndim


def ndimension(x: Tensor) -> int:
    return x.ndim


def device(x: Tensor) -> Place:
    return x.place


def is_cuda(x: Tensor) -> bool:
    return x.place.is_gpu_place()


def element_size(x: Tensor) -> int:
    return x.dtype.bytes


def is_contiguous(x: Tensor) -> bool:
    return bool(mode.capture) or x.array.layout.is_dense


def contiguous(x: Tensor) -> Tensor:
    return x if is_contiguous(x) else x.clone()


def gradient(x: Tensor) -> HostArray | None:
    return None if x.grad is None else x.grad.numpy()


METHODS = (contiguous, dim, element_size, gradient, is_contiguous, ndimension)
