"""Arithmetic in LLVM IR, on values that are scalars, vectors, or a run of consecutive indices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from sampan.core.dtype import DType, boolean, float32, int64
from sampan.kernels.emitter import Emitter, Handle

BIT, BYTE, INT, WORD = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = ir.PointerType()


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = _Bfloat()  # Only for the operands of instructions.

# The builder's method for float, signed and unsigned operands.
INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "shift_left": (None, "shl", "shl"),
    "shift_right": (None, "ashr", "lshr"),
}
COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
# fmuladd is one rounding where the CPU has FMA, and two where it has not, rather than a slow call.
INTRINSICS = {"fma": "fmuladd", "sqrt": "sqrt", "abs": "fabs"}
INTRINSICS |= {name: name for name in ("floor", "ceil", "trunc")}
# Without SSE4.1 these are calls, and every C library has `rint`, which rounds the same way.
INTRINSICS["roundeven"] = "rint"


class Ramp(NamedTuple):
    """`start` plus the lane's number. Memory at such an offset is one vector load or store."""

    start: Any


def scalar_type(dtype: DType) -> Any:
    if dtype.is_float:
        return {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.bytes]()
    return BIT if dtype is boolean else ir.IntType(8 * dtype.bytes)


def varies(value: Handle) -> bool:
    return isinstance(value, Ramp) or isinstance(value.type, ir.VectorType)


def mangled(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{mangled(kind.element)}"
    return {"float": "f32", "double": "f64", "ptr": "p0"}.get(str(kind), str(kind))


def call(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Call an intrinsic or a function of the C library, declaring it if need be."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


class VectorArithmetic(Emitter):
    builder: Any
    width: int  # Lanes in the loop being emitted, and 0 outside one.

    def constant(self, number: float, dtype: DType) -> Handle:
        return ir.Constant(scalar_type(dtype), float(number) if dtype.is_float else int(number))

    def spread(self, value: Handle) -> Any:
        """The value as a vector."""
        if isinstance(value, Ramp):
            numbers = ir.Constant(ir.VectorType(WORD, self.width), list(range(self.width)))
            return self.builder.add(self.spread(value.start), numbers)
        if varies(value):
            return value
        kind = ir.VectorType(value.type, self.width)
        first = self.builder.insert_element(ir.Constant(kind, None), value, INT(0))
        everywhere = ir.Constant(ir.VectorType(INT, self.width), None)
        return self.builder.shuffle_vector(first, first, everywhere)

    def apply(self, name: str, dtype: DType, *operands: Handle) -> Handle:
        builder = self.builder
        match name, operands:
            case "add" | "subtract", [Ramp(start), other] if not varies(other):
                return Ramp(self.apply(name, int64, start, other))
            case "add", [other, Ramp(start)] if not varies(other):
                return Ramp(builder.add(other, start))
        if any(map(varies, operands)):
            operands = tuple(map(self.spread, operands))
        flavour = 0 if dtype.is_float else 1 if dtype.kind == "signed" else 2
        if name in INSTRUCTIONS:
            return getattr(builder, INSTRUCTIONS[name][flavour] or name)(*operands)
        if name in COMPARISONS:
            compare = (builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)[flavour]
            return compare(COMPARISONS[name], *operands)
        if name == "select":
            return builder.select(*operands)
        kind = operands[0].type
        if name in INTRINSICS:
            return call(builder, f"llvm.{INTRINSICS[name]}.{mangled(kind)}", kind, operands)
        return self._lane_by_lane(name + "f" * (dtype is float32), operands)

    def _lane_by_lane(self, function: str, operands: Sequence[Any]) -> Any:
        result = operands[0]
        if not varies(result):
            return call(self.builder, function, result.type, operands)
        for lane in map(INT, range(self.width)):
            scalars = [self.builder.extract_element(operand, lane) for operand in operands]
            result = self.builder.insert_element(
                result, self._lane_by_lane(function, scalars), lane
            )
        return result

    def convert(self, value: Handle, source: DType, target: DType) -> Handle:
        builder, signed = self.builder, source.kind == "signed"
        if isinstance(value, Ramp) and not target.is_float and target.bytes < 8:
            # Narrowing first keeps the addition out of 64-bit vectors.
            start = self.spread(builder.trunc(value.start, scalar_type(target)))
            return builder.add(start, ir.Constant(start.type, list(range(self.width))))
        value = self.spread(value) if varies(value) else value
        kind = self._like(value, target)
        if source.is_float and target.is_float:
            return (builder.fptrunc if target.bytes < source.bytes else builder.fpext)(value, kind)
        if source.is_float:
            name = "fptosi" if target.kind == "signed" else "fptoui"
            return call(
                builder, f"llvm.{name}.sat.{mangled(kind)}.{mangled(value.type)}", kind, [value]
            )
        if target.is_float:
            return (builder.sitofp if signed else builder.uitofp)(value, kind)
        if target.bytes < source.bytes:
            return builder.trunc(value, kind)
        return (builder.sext if signed else builder.zext)(value, kind)

    def reinterpret(self, value: Handle, target: DType) -> Handle:
        value = self.spread(value) if varies(value) else value
        return self.builder.bitcast(value, self._like(value, target))

    def _like(self, value: Any, dtype: DType) -> Any:
        return (
            ir.VectorType(scalar_type(dtype), self.width) if varies(value) else scalar_type(dtype)
        )
