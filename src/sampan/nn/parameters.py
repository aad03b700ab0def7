"""Making parameters."""

import math
import mmap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sampan.core.device import Array
from sampan.core.dtype import DTypeName, HostArray, as_dtype
from sampan.core.errors import DTypeError, ShapeError, caller_location
from sampan.core.mode import CannotCapture, changed, mode
from sampan.core.tensor import Name, Parameter, Tensor
from sampan.nn.initializer import Initializer, initialize
from sampan.ops.arguments import DimsLike, as_ints
from sampan.utils.unique_name import generate

HEAP_SIZES = range(1 << 19, 1 << 25)  # Large ones that glibc may not map by themselves.


@dataclass
class ParamAttr:
    """How a parameter starts and is trained. `learning_rate` multiplies the optimizer's."""

    name: Name = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True


Attribute = ParamAttr | Initializer | str | Literal[True] | None  # A string is a name.
Optional = Attribute | Literal[False]  # False leaves the parameter out.


def as_attribute(attr: Attribute) -> ParamAttr:
    match attr:
        case ParamAttr():
            return attr
        case None | True:
            return ParamAttr()
        case str():
            return ParamAttr(attr)
        case Initializer():
            return ParamAttr(initializer=attr)
    raise DTypeError(
        f"{caller_location()}: {attr!r} does not describe a parameter. "
        "Give a ParamAttr, an initializer or a name."
    )


def new_parameter(
    owner: str,
    shape: DimsLike,
    attr: Attribute,
    dtype: DTypeName,
    is_bias: bool,
    default_initializer: Initializer | None,
) -> Parameter:
    """Unless `attr` names it, it is `owner.w_0`, `owner.w_1`, ... or `owner.b_0`, ..."""
    if mode.capture:
        if not mode.capture.is_lasting:
            raise CannotCapture(f"{caller_location()} makes a parameter")
        with changed("capture", None):
            return new_parameter(owner, shape, attr, dtype, is_bias, default_initializer)
    attr, sizes = as_attribute(attr), as_ints(shape)
    if min(sizes, default=0) < 0:
        raise ShapeError(f"{caller_location()}: a parameter of {list(sizes)} has a negative size.")
    name = attr.name or generate(f"{owner}.{'b' if is_bias else 'w'}")
    zeros = Array.adopt(_zeros(sizes, as_dtype(dtype).host))
    parameter = Parameter(zeros, stop_gradient=not attr.trainable, name=name)
    parameter.optimize_attr = {"learning_rate": attr.learning_rate}
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    initialize(parameter, attr.initializer, default_initializer, is_bias)
    return parameter


def _zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> HostArray:
    """A weight is freed when it is packed. In the C library's heap, it would stay resident."""
    size = math.prod(shape) * dtype.itemsize
    if size not in HEAP_SIZES:
        return np.zeros(shape, dtype)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Large pages, as NumPy asks for, if there are any.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)


def create_parameter(
    shape: DimsLike,
    dtype: DTypeName,
    name: Name = None,
    attr: Attribute = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    owner = generate("create_parameter")
    return new_parameter(owner, shape, attr or name, dtype, is_bias, default_initializer)


class _Adopting(type):
    def __call__(cls, data: Tensor, requires_grad: bool = True) -> Parameter:
        values = data.detach().contiguous().array
        return Parameter(values, not requires_grad, generate("_eager_param_base"))

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Parameter)


class PublicParameter(metaclass=_Adopting):
    """`nn.Parameter(tensor)` is an ordinary parameter, and every parameter is one of these."""
