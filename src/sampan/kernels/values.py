"""The kernel language's numbers. Arithmetic on a `Value` emits code rather than computing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.core.dtype import DType, boolean, float32, int64
from sampan.kernels.emitter import Handle, current


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Number], Value]:
    def method(self: Value, other: Number) -> Value:
        return call(name, other, self) if reflected else call(name, self, other)

    return method


class Value:
    """One number, or one for each lane. A Python number beside it takes its dtype."""

    __slots__ = ("dtype", "handle")

    def __init__(self, handle: Handle, dtype: DType) -> None:
        self.handle = handle
        self.dtype = dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    # Toward zero, which for indices is the same as Python's.
    __floordiv__, __rfloordiv__ = _operator("divide"), _operator("divide", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__ = _operator("xor")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return call("equal", self, other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return ~call("equal", self, other)

    def __invert__(self) -> Value:
        assert self.dtype is boolean
        return self ^ True

    def __neg__(self) -> Value:
        return self * -1 if self.dtype.is_float else 0 - self

    def __abs__(self) -> Value:
        return call("abs", self) if self.dtype.is_float else select(self < 0, -self, self)

    def __mod__(self, other: Number) -> Value:
        return self - self // other * other

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while it is traced. Use `when` or `select`.")

    def to(self, dtype: DType) -> Value:
        if dtype is self.dtype:
            return self
        if dtype is boolean:
            return self != 0
        return Value(current.get().convert(self.handle, self.dtype, dtype), dtype)

    def bits_as(self, dtype: DType) -> Value:
        return Value(current.get().reinterpret(self.handle, dtype), dtype)


Number = Value | float
Index = Value | int


def as_value(number: Number, dtype: DType = int64) -> Value:
    if isinstance(number, Value):
        assert number.dtype is dtype, f"a kernel mixes {number.dtype} with {dtype}"
        return number
    return Value(current.get().constant(number, dtype), dtype)


def _dtype_of(*operands: Number) -> DType:
    default = float32 if any(isinstance(x, float) for x in operands) else int64
    return next((x.dtype for x in operands if isinstance(x, Value)), default)


def call(name: str, *operands: Number) -> Value:
    dtype = _dtype_of(*operands)
    handle = current.get().apply(name, dtype, *(as_value(x, dtype).handle for x in operands))
    return Value(handle, boolean if name in ("less", "less_equal", "equal") else dtype)


def select(condition: Value, x: Number, y: Number) -> Value:
    dtype = _dtype_of(x, y)
    handles = (as_value(each, dtype).handle for each in (x, y))
    return Value(current.get().apply("select", dtype, condition.handle, *handles), dtype)


def fma(x: Number, y: Number, addend: Number) -> Value:
    return call("fma", x, y, addend)


def sqrt(x: Value) -> Value:
    return call("sqrt", x)


def maximum(x: Value, y: Number) -> Value:
    """NaN if either is."""
    return select((x > y) | (x != x) if x.dtype.is_float else x > y, x, y)


def minimum(x: Value, y: Number) -> Value:
    """NaN if either is."""
    return select((x < y) | (x != x) if x.dtype.is_float else x < y, x, y)


def at_most(x: Value, limit: Number) -> Value:
    """NaN if x is. One instruction, where `minimum` is three."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Number) -> Value:
    """NaN if x is. One instruction, where `maximum` is three."""
    return select(x < limit, limit, x)


def least(x: Index, y: Index) -> Index:
    """The lesser of two indices, known while tracing if both are."""
    return min(x, y) if isinstance(x, int) and isinstance(y, int) else at_most(as_value(x), y)


def greatest(x: Index, y: Index) -> Index:
    return max(x, y) if isinstance(x, int) and isinstance(y, int) else at_least(as_value(x), y)


def ceil_divide(x: Index, y: Index) -> Index:
    return (x + y - 1) // y
