"""Comparisons and Boolean algebra."""

from collections.abc import Iterator

from sampan.core.dtype import HostArray, boolean
from sampan.core.errors import DTypeError, caller_location
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Binary, Operand, cast, promoted, where
from sampan.ops.samples import Draw, Sample

__all__ = [
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "equal",
    "greater_equal",
    "greater_than",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "not_equal",
]


class Comparison(Binary):
    def infer(self, *inputs: Spec) -> Spec:
        return super().infer(*inputs)._replace(dtype=boolean)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        values = draw(9)
        yield cls(), values, values[:, None]


@op
class Equal(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x == y


@op
class Less(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x < y


@op
class LessEqual(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x <= y


def equal(x: Operand, y: Operand) -> Tensor:
    return Equal()(*promoted(x, y))


def not_equal(x: Operand, y: Operand) -> Tensor:
    return logical_not(equal(x, y))


def less_than(x: Operand, y: Operand) -> Tensor:
    return Less()(*promoted(x, y))


def less_equal(x: Operand, y: Operand) -> Tensor:
    return LessEqual()(*promoted(x, y))


def greater_than(x: Operand, y: Operand) -> Tensor:
    return less_than(y, x)


def greater_equal(x: Operand, y: Operand) -> Tensor:
    return less_equal(y, x)


def logical_not(x: Tensor) -> Tensor:
    return equal(cast(x, boolean), False)


def logical_and(x: Tensor, y: Tensor) -> Tensor:
    return where(cast(x, boolean), cast(y, boolean), False)


def logical_or(x: Tensor, y: Tensor) -> Tensor:
    return where(cast(x, boolean), True, cast(y, boolean))


def bitwise_not(x: Tensor) -> Tensor:
    return logical_not(*_booleans(x))


def bitwise_and(x: Tensor, y: Tensor) -> Tensor:
    return logical_and(*_booleans(x, y))


def bitwise_or(x: Tensor, y: Tensor) -> Tensor:
    return logical_or(*_booleans(x, y))


def _booleans(*tensors: Tensor) -> tuple[Tensor, ...]:
    if any(x.dtype is not boolean for x in tensors):
        raise DTypeError(
            f"{caller_location()}: ~, & and | take bool tensors. Compare or cast first."
        )
    return tensors
