"""What all elementwise ops share: broadcasting, promotion of their operands, and casts."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar, overload

import numpy as np

from sampan.core.dtype import (
    EVERY,
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    boolean,
    float32,
    float64,
    int64,
    promote,
)
from sampan.core.errors import DataError, DTypeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Size
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Name, Tensor, to_tensor
from sampan.ops.creation import constant
from sampan.ops.samples import SHAPES, Draw, Sample
from sampan.ops.spellings import Function

__all__ = ["cast", "clone", "masked_fill", "where"]

Operand = Tensor | float | Size | HostArray
Domains = tuple[tuple[float, float], ...]

# From this many elements on, a choice without branches repays its two extra passes.
MANY_CHOICES = 2048


class Elementwise(Op):
    """Each element of the result depends on the same element of each broadcast input."""

    form = Form.ELEMENTWISE
    domains: ClassVar[Domains] = ((-2, 2),)  # Of each input's samples.

    def infer(self, *inputs: Spec) -> Spec:
        require_same_dtype(*inputs)
        return Spec(broadcast(*[x.shape for x in inputs]), inputs[0].dtype)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in SHAPES:
            yield cls(), *(draw(*shape, low=low, high=high) for low, high in cls.domains)
        if len(cls.domains) == 2:
            pairs = zip([(4, 1, 9), (3, 1)], cls.domains, strict=True)
            yield cls(), *(draw(*shape, low=low, high=high) for shape, (low, high) in pairs)


class Binary(Elementwise):
    domains: ClassVar[Domains] = ((-2, 2), (-2, 2))


def require_same_dtype(*inputs: Spec) -> None:
    if any(x.dtype is not inputs[0].dtype for x in inputs):
        listed = " and ".join(x.dtype.name for x in inputs)
        raise DTypeError(f"needs inputs of one dtype, not {listed}. Cast them with `astype`.")


@op
class Cast(Elementwise):
    """A new array of `dtype`. Floats round to nearest even, and toward zero into integers."""

    dtype: DType

    def infer(self, x: Spec) -> Spec:  # type: ignore[override]
        return Spec(x.shape, self.dtype)

    def reference(self, x: HostArray) -> HostArray:
        return x.astype(self.dtype.host)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [cast(grad, x.dtype)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for dtype in EVERY:
            yield cls(dtype), draw(3, 17, low=0 if dtype.kind == "unsigned" else -90, high=90)


@op
class Where(Elementwise):
    """x where the condition holds, and y elsewhere."""

    typed_input = 1
    retains_inputs = True

    def infer(self, condition: Spec, x: Spec, y: Spec) -> Spec:  # type: ignore[override]
        if condition.dtype is not boolean:
            raise DTypeError(f"needs a bool condition, not {condition.dtype}. Compare or cast it.")
        return super().infer(condition._replace(dtype=x.dtype), x, y)

    def reference(self, condition: HostArray, x: HostArray, y: HostArray) -> HostArray:
        if condition.size < MANY_CHOICES:
            return np.where(condition, x, y)
        # NumPy branches on each element, and mispredicts half of an irregular mask.
        chosen, other = (each.view(f"u{x.itemsize}") for each in (x, y))
        result = np.empty(np.broadcast(condition, x, y).shape, x.dtype)
        bits = np.multiply(chosen ^ other, condition, out=result.view(chosen.dtype))
        bits ^= other
        return result

    def gradient(self, grad: Tensor, result: Tensor, condition: Tensor, *_: Tensor) -> Gradients:
        return None, where(condition, grad, 0), where(condition, 0, grad)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw.mask(3, 17), draw(3, 17), draw(17)
        yield cls(), draw.mask(3, 1), draw(), draw(3, 17)
        yield cls(), draw.mask(MANY_CHOICES, 2), draw(MANY_CHOICES, 2), draw(2)


def cast(x: Tensor, dtype: DTypeName) -> Tensor:
    dtype = as_dtype(dtype)
    return x if x.dtype is dtype else Cast(dtype)(x)


def clone(x: Tensor, name: Name = None) -> Tensor:
    return Cast(x.dtype)(x)


def widen(x: Tensor) -> Tensor:
    """For composed ops, which compute in float32 and round once."""
    return cast(x, x.dtype.wide)


def floating(x: Tensor) -> Tensor:
    """For functions of real numbers, which take integers as float32."""
    return x if x.dtype.is_float else Cast(float32)(x)


def rounds_once(function: Function) -> Function:
    """A composed function of real numbers, whose steps are taken in float32 at least."""

    @functools.wraps(function)
    def composed(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = floating(x)
        if x.dtype.wide is x.dtype:
            return function(x, *args, **kwargs)
        return cast(function(widen(x), *args, **kwargs), x.dtype)

    return composed  # type: ignore[return-value]


@overload
def where(condition: Tensor, x: Operand, y: Operand, name: Name = None) -> Tensor: ...
@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
def where(
    condition: Tensor, x: Operand | None = None, y: Operand | None = None, name: Name = None
) -> Tensor | tuple[Tensor, ...]:
    """x where the condition holds and y elsewhere; given neither, the indices where it holds."""
    if x is None and y is None:
        return tuple(condition.nonzero(as_tuple=True))
    if x is None or y is None:
        raise DataError(f"{caller_location()}: where takes both of x and y, or neither.")
    return Where()(condition, *promoted(x, y))


def masked_fill(x: Tensor, mask: Tensor, value: Operand, name: Name = None) -> Tensor:
    filler = cast(value, x.dtype) if isinstance(value, Tensor) else x.new_full([], value)  # type: ignore[arg-type]
    return where(cast(mask, boolean), filler, x)


def promoted(x: Operand, y: Operand) -> tuple[Tensor, Tensor]:
    """Two tensors of one dtype. A Python number takes the tensor's, if it is of that kind."""
    if not isinstance(x, Tensor):
        if isinstance(y, Tensor):
            return promoted(y, x)[::-1]
        if isinstance(x, np.ndarray | list | tuple):
            return promoted(to_tensor(x), y)
        x = constant(x, _dtype_beside(boolean, x))
    dtype = x.dtype
    if not isinstance(y, Tensor):
        if dtype.is_float and type(y) in (float, int):
            return x, constant(y, dtype)  # type: ignore[arg-type]
        if isinstance(y, np.ndarray | list | tuple):
            return promoted(x, to_tensor(y))
        dtype = _dtype_beside(dtype, y)
        return cast(x, dtype), constant(y, dtype)
    if y.dtype is dtype:
        return x, y
    if x.ndim and y.ndim and not (dtype.is_float and y.dtype.is_float):
        raise DTypeError(
            f"{caller_location()}: {dtype.name} and {y.dtype.name} tensors do not mix. "
            "Cast one with `astype`."
        )
    if dtype.kind == y.dtype.kind and bool(x.ndim) != bool(y.ndim):
        dtype = dtype if x.ndim else y.dtype
    else:
        dtype = promote(dtype, y.dtype)
    return cast(x, dtype), cast(y, dtype)


def ordered(x: Operand, y: Operand) -> tuple[Tensor, Tensor]:
    """`promoted`, for ops that an integer must not wrap round in: to uint8, -1 would be 255."""
    if isinstance(y, Tensor):
        return promoted(x, y) if isinstance(x, Tensor) else ordered(y, x)[::-1]
    if isinstance(x, Tensor) and isinstance(y, int | np.integer) and not _holds(x.dtype, int(y)):
        x = cast(x, int64 if x.dtype.bytes < 8 and _holds(int64, int(y)) else float64)
    return promoted(x, y)


def _holds(dtype: DType, number: int) -> bool:
    if dtype.is_float or dtype is boolean:
        return True
    count = 1 << 8 * dtype.bytes
    return 0 <= number + (count // 2 if dtype.kind == "signed" else 0) < count


def _dtype_beside(dtype: DType, number: object) -> DType:
    if isinstance(number, float | np.floating):
        return dtype if dtype.is_float else float32
    if isinstance(number, bool | np.bool_):
        return dtype
    if isinstance(number, int | np.integer | Size):
        return int64 if dtype is boolean else dtype
    raise DTypeError(f"{caller_location()}: {number!r} is neither a tensor nor a number.")
