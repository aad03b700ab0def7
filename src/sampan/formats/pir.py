"""PIR, the JSON that Paddle 3 writes, to a Program."""

import json
import reprlib
from pathlib import Path
from typing import Any

from sampan.core import dtype
from sampan.core.errors import ModelError
from sampan.formats.limits import MAX_BLOCK_DEPTH
from sampan.formats.program import Block, Operator, Program, Variable

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_DTYPES = {
    "0.t_bool": dtype.boolean,
    "0.t_i8": dtype.int8,
    "0.t_ui8": dtype.uint8,
    "0.t_i16": dtype.int16,
    "0.t_i32": dtype.int32,
    "0.t_i64": dtype.int64,
    "0.t_f16": dtype.float16,
    "0.t_bf16": dtype.bfloat16,
    "0.t_f32": dtype.float32,
    "0.t_f64": dtype.float64,
}


def parse_pir(content: bytes, path: Path) -> Program:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelError(
            f"{path}: not valid JSON ({error}). It is cut short or damaged; export or download it "
            "again."
        ) from None
    match document:
        case {"base_code": {"magic": "pir"}, "program": {"regions": [region]}}:
            return _Reader(path).program(region)
    raise ModelError(
        f"{path}: this JSON is not a Paddle program. Name the file that jit.save wrote."
    )


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._names: dict[int, str] = {}  # Of the values defined so far.
        self._variables: dict[str, Variable] = {}
        self._inputs: list[tuple[int, str]] = []
        self._outputs: list[tuple[int, str, str]] = []

    def program(self, region: Any) -> Program:
        block = self._block(region, 0)
        inputs = [name for _, name in sorted(self._inputs)]
        outputs = {public: name for _, public, name in sorted(self._outputs)}
        parameters = [name for name, variable in self._variables.items() if variable.persistable]
        return Program(block, self._variables, inputs, outputs, sorted(parameters))

    def _block(self, region: Any, depth: int) -> Block:
        if depth > MAX_BLOCK_DEPTH:
            raise ModelError(
                f"{self._path}: its blocks nest deeper than the limit of {MAX_BLOCK_DEPTH}."
            )
        match region:
            case {"blocks": [{"args": [*arguments], "ops": [*entries]}]}:
                names = [self._define(argument, "#") for argument in arguments]
                operators = [self._operator(entry, depth) for entry in entries]
                return Block([x for x in operators if x], names)
            case {"blocks": []}:
                return Block()
        raise self._damaged("a region", region)

    def _operator(self, entry: Any, depth: int) -> Operator | None:
        """The operator; or None if it only names a parameter, an input or an output."""
        match entry:
            case {"#": "p", "A": [_, _, _, str(name)], "O": result}:
                variable = self._variables[self._define(result, "%", name)]
                return self._parameter(variable, entry.get("OA"))
            case {"#": str(coded), "A": [*listed], "I": [*operands], "O": [*results]}:
                dialect, _, name = coded.partition(".")
                operator = Operator(f"{_DIALECTS.get(dialect, dialect)}.{name}")
            case _:
                raise self._damaged("an operator", entry)
        operator.attributes = dict(map(self._attribute, listed))
        operator.inputs = {str(i): [self._use(x)] for i, x in enumerate(operands) if _is_given(x)}
        public, column = operator.attributes.get("name"), operator.attributes.get("col")
        match operator.type, public, column, results, list(operator.inputs.values()):
            case "pd_op.data", str(name), _, [result], _:
                self._inputs.append((len(self._inputs), self._define(result, "%", name)))
            case "pd_op.feed", str(name), int(), [result], _:
                self._inputs.append((column, self._define(result, "%", name)))
            case "pd_op.fetch", str(name), int(), _, [[fetched]]:
                self._outputs.append((column, name, fetched))
            case _:
                if not isinstance(regions := entry.get("regions", []), list):
                    raise self._damaged("a list of regions", regions)
                operator.blocks = [self._block(region, depth + 1) for region in regions]
                operator.outputs = {
                    str(i): [self._define(x, "%")] for i, x in enumerate(results) if _is_given(x)
                }
                return operator
        return None

    def _parameter(self, variable: Variable, flags: Any) -> Operator | None:
        """The flags say whether it is persistable, stops gradients and is trainable."""
        match flags, variable.dtype:
            case [0, _, _], dtype.DType(name=element):  # Not stored, like an LSTM's dropout state.
                settings = {"shape": list(variable.shape or ()), "dtype": element}
                return Operator("pd_op.zeros", {}, {"0": [variable.name]}, settings)
        is_float = variable.dtype is not None and variable.dtype.is_float
        variable.persistable, variable.trainable = True, is_float and flags in (None, [1, 0, 1])
        return None

    def _use(self, operand: Any) -> str:
        match operand:
            case {"%": int(number)} if number in self._names:
                return self._names[number]
        raise self._damaged("a value defined earlier", operand)

    def _define(self, value: Any, key: str, name: str | None = None) -> str:
        number = value.get(key) if isinstance(value, dict) else None
        if not isinstance(number, int) or number in self._names:
            raise self._damaged("a new value", value)
        name = self._names[number] = f"%{number}" if name is None else name
        variable = self._variables.setdefault(name, Variable(name))
        match value.get("TT"):
            case {"#": "0.t_dtensor", "D": [{"#": str(element)}, [*sizes], *_]}:
                if not all(type(size) is int for size in sizes):
                    raise self._damaged(f"the shape of {name}", sizes)
                variable.dtype, variable.shape = _DTYPES.get(element), tuple(sizes)
        return name

    def _attribute(self, entry: Any) -> tuple[str, Any]:
        match entry:
            case {"N": str(name), "AT": {"#": "0.a_array", "D": [*items]}}:
                return name, [*map(self._value, items)]
            case {"N": str(name), "AT": value}:
                return name, self._value(value)
        raise self._damaged("an attribute", entry)

    def _value(self, entry: Any) -> Any:
        match entry:
            case {"VD": "INF" | "-INF" | "NaN" as text}:
                return float(text)
            case {"#": "1.a_scalar", "D": [str(), value]}:
                return value
            case {"D": value}:
                return value
        raise self._damaged("an attribute's value", entry)

    def _damaged(self, wanted: str, found: Any) -> ModelError:
        return ModelError(
            f"{self._path}: {reprlib.repr(found)} stands where {wanted} should. The program is "
            "damaged; export it again."
        )


def _is_given(value: Any) -> bool:
    """Value 0 stands for an optional one that is left out."""
    return not (isinstance(value, dict) and value.get("%") == 0)
