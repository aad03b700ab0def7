"""What all elementwise ops share: broadcasting, promotion of their operands, and casts."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from sampan.core.dtype import (
    EVERY,
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    boolean,
    float32,
    int64,
    promote,
)
from sampan.core.errors import DTypeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Size
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Tensor, to_tensor
from sampan.ops.creation import scalar
from sampan.ops.samples import SHAPES, Draw, Sample

__all__ = ["cast", "clone", "masked_fill", "where"]

Operand = Tensor | float | Size | HostArray
Domains = tuple[tuple[float, float], ...]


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
        return np.where(condition, x, y)

    def gradient(self, grad: Tensor, result: Tensor, condition: Tensor, *_: Tensor) -> Gradients:
        return None, where(condition, grad, 0), where(condition, 0, grad)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw.mask(3, 17), draw(3, 17), draw(17)
        yield cls(), draw.mask(3, 1), draw(), draw(3, 17)


def cast(x: Tensor, dtype: DTypeName) -> Tensor:
    dtype = as_dtype(dtype)
    return x if x.dtype is dtype else Cast(dtype)(x)


def clone(x: Tensor) -> Tensor:
    return Cast(x.dtype)(x)


def widen(x: Tensor) -> Tensor:
    """For composed ops, which compute in float32 and round once."""
    return cast(x, x.dtype.wide)


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return Where()(condition, *promoted(x, y))


def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    filler = cast(value, x.dtype) if isinstance(value, Tensor) else x.new_full([], value)  # type: ignore[arg-type]
    return where(cast(mask, boolean), filler, x)


def promoted(x: Operand, y: Operand) -> tuple[Tensor, Tensor]:
    """Two tensors of one dtype. A Python number takes the tensor's, if it is of that kind."""
    x, y = (to_tensor(z) if isinstance(z, np.ndarray) else z for z in (x, y))
    if not isinstance(x, Tensor):
        if isinstance(y, Tensor):
            second, first = promoted(y, x)
            return first, second
        x = scalar(x, _dtype_beside(boolean, x))
    if not isinstance(y, Tensor):
        dtype = _dtype_beside(x.dtype, y)
        return cast(x, dtype), scalar(y, dtype)
    if x.dtype is y.dtype:
        return x, y
    if x.ndim and y.ndim and not (x.dtype.is_float and y.dtype.is_float):
        raise DTypeError(
            f"{caller_location()}: {x.dtype} and {y.dtype} tensors do not mix. "
            "Cast one with `astype`."
        )
    dtype = promote(x.dtype, y.dtype)
    if x.dtype.kind == y.dtype.kind and bool(x.ndim) != bool(y.ndim):
        dtype = x.dtype if x.ndim else y.dtype
    return cast(x, dtype), cast(y, dtype)


def _dtype_beside(dtype: DType, number: object) -> DType:
    if isinstance(number, float | np.floating):
        return dtype if dtype.is_float else float32
    if isinstance(number, bool | np.bool_):
        return dtype
    if isinstance(number, int | np.integer | Size):
        return int64 if dtype is boolean else dtype
    raise DTypeError(f"{caller_location()}: {number!r} is neither a tensor nor a number.")
