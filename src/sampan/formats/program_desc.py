"""ProgramDesc, the format of `.pdmodel` and `__model__`, to and from a Program."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from sampan.core.errors import ModelError
from sampan.formats.limits import MAX_BLOCK_DEPTH
from sampan.formats.messages import DTYPE_NUMBERS, DTYPES, new_message, parse_message
from sampan.formats.program import DENSE_TENSOR, Block, Operator, Program, Reference, Variable

_FEED, _FETCH, _TENSOR_ARRAY, _READER, _RAW = 9, 10, 13, 15, 17
_VERSION = 2_006_002  # The release whose operators and attributes are written.
_EXACT = "/exact_sizes/"  # A feed operator's `op_namescope`, which Paddle takes as a mere label.
_STATISTICS = {
    "batch_norm": ("Mean", "Variance"),
    "sync_batch_norm": ("Mean", "Variance"),
    "data_norm": ("BatchSize", "BatchSum", "BatchSquareSum"),
}
_EMPTY_INPUTS = {"rnn": ["SequenceLength"]}  # Paddle's `jit.load` needs them listed if unused.
_SCALAR_FIELDS = {1: "b", 2: "i", 3: "r"}
_SCALAR_TYPES = {bool: 1, int: 2, float: 3}

# Each is named as the field of an Attr that holds its value, in the order of Paddle's numbers.
AttributeType = IntEnum(
    "AttributeType",
    "i f s ints floats strings b bools block l blocks longs float64s var vars float64 scalar "
    "scalars",
    start=0,
)


def parse_program_desc(content: bytes, path: Path) -> Program:
    message = parse_message("ProgramDesc", content)
    if message is None or not message.blocks:
        raise ModelError(
            f"{path}: its {len(content):,} bytes are not a whole Paddle program. It is cut short, "
            "damaged or another kind of file; export or download it again."
        )
    return _Reader(message, path).program()


def _text(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


class _Reader:
    def __init__(self, message: Any, path: Path) -> None:
        self._blocks, self._path = message.blocks, path
        self._variables: dict[str, Variable] = {}
        self._entered: set[int] = set()

    def program(self) -> Program:
        block = self._block(0, {}, 0)
        inputs, outputs = self._ends(block, "feed"), dict[str, str]()
        for column, name in enumerate(self._ends(block, "fetch")):
            outputs[f"{name}.{column}" if name in outputs else name] = name
        is_exact = any(x.attributes.get("op_namescope") == _EXACT for x in block.operators)
        block.operators = [x for x in block.operators if x.type not in ("feed", "fetch")]
        for operator in block.walk():
            for slot in _STATISTICS.get(operator.type, ()):
                for name in self._variables.keys() & operator.inputs.get(slot, ()):
                    self._variables[name].trainable = False
        parameters = [name for name, variable in self._variables.items() if variable.persistable]
        return Program(block, self._variables, inputs, outputs, sorted(parameters), is_exact)

    def _ends(self, block: Block, kind: str) -> list[str]:
        """The variables fed or fetched, in order."""
        columns = []
        for operator in (x for x in block.operators if x.type == kind):
            names = operator.outputs.get("Out") if kind == "feed" else operator.inputs.get("X")
            column = operator.attributes.get("col", 0)
            if not names or names[0] not in self._variables or not isinstance(column, int):
                raise self._damaged(f"a {kind} operator lacks its variable or its column")
            columns.append((column, names[0]))
        return [name for _, name in sorted(columns)]

    def _block(self, index: int, outer: Mapping[str, str], depth: int) -> Block:
        """`outer` gives the name that each enclosing block's variable has in the Program."""
        if not 0 <= index < len(self._blocks):
            raise self._damaged(f"an operator runs block {index}, which is not there")
        if index in self._entered:
            raise self._damaged(f"block {index} is run by itself or by two operators")
        if depth > MAX_BLOCK_DEPTH:
            raise self._damaged(f"its blocks nest deeper than the limit of {MAX_BLOCK_DEPTH}")
        self._entered.add(index)
        block, scope = Block(), dict(outer)
        for variable in map(_variable, self._blocks[index].vars):
            name = variable.name
            if variable.kind in (_FEED, _FETCH, _READER, _RAW):
                continue
            if name in self._variables:
                if variable.persistable:
                    continue  # A parameter is one tensor, however many blocks declare it.
                variable.name = f"{name}@block{index}"
            scope[name] = variable.name
            self._variables[variable.name] = variable
            block.declared.append(variable.name)
        block.operators = [self._operator(x, scope, depth) for x in self._blocks[index].ops]
        return block

    def _operator(self, message: Any, scope: Mapping[str, str], depth: int) -> Operator:
        def named(name: bytes) -> str:
            return scope.get(_text(name), _text(name))

        def slots(listed: Any) -> dict[str, list[str]]:
            return {_text(x.parameter): [*map(named, x.arguments)] for x in listed if x.arguments}

        operator = Operator(_text(message.type), slots(message.inputs), slots(message.outputs))
        for attribute in message.attrs:
            name = _text(attribute.name)
            if name == "op_callstack":
                continue  # The exporter's source lines.
            if not 0 <= attribute.type < len(AttributeType):
                raise self._damaged(f"the attribute {name} of {operator.type} has no known type")
            field = AttributeType(attribute.type).name
            stored = getattr(attribute, field)
            items = list(stored) if _repeats(field) else [stored]
            operator.attribute_types[name] = attribute.type
            if field.startswith("block"):
                operator.blocks += [self._block(index, scope, depth + 1) for index in items]
                continue
            if field.startswith("var"):
                items = [Reference(named(x)) for x in items]
            elif field.startswith("scalar"):
                items = [getattr(x, _SCALAR_FIELDS.get(x.type, "r")) for x in items]
            elif field in ("s", "strings"):
                items = [*map(_text, items)]
            operator.attributes[name] = items if _repeats(field) else items[0]
        return operator

    def _damaged(self, cause: str) -> ModelError:
        return ModelError(f"{self._path}: {cause}. The program is damaged; export it again.")


def _repeats(field: str) -> bool:
    return field.endswith("s") and field != "s"


def _variable(message: Any) -> Variable:
    variable = Variable(_text(message.name), persistable=message.persistable)
    variable.kind = message.type.type
    field = "tensor_array" if variable.kind == _TENSOR_ARRAY else "dense_tensor"
    if message.type.HasField(field):
        described = getattr(message.type, field)
        variable.dtype = DTYPES.get(described.tensor.data_type)
        variable.shape, variable.lod_level = tuple(described.tensor.dims), described.lod_level
    is_parameter = message.is_parameter or not message.HasField("is_parameter")  # 1.x does not say.
    is_float = variable.dtype is not None and variable.dtype.is_float
    variable.trainable = message.persistable and is_parameter and is_float
    variable.trainable &= not message.stop_gradient
    return variable


def serialise_program(program: Program) -> bytes:
    ends = {"feed": _FEED, "fetch": _FETCH}
    variables = program.variables | {
        name: Variable(name, persistable=True, kind=kind) for name, kind in ends.items()
    }
    message = new_message("ProgramDesc")
    message.version.version = _VERSION

    def add_block(block: Block, parent: int) -> int:
        index = len(message.blocks)
        written = message.blocks.add(idx=index, parent_idx=parent)
        for name in block.declared:
            _write_variable(written.vars.add(), variables[name], name in program.inputs)
        for operator in block.operators:
            nested = [add_block(inner, index) for inner in operator.blocks]
            _write_operator(written.ops.add(), operator, nested)
        return index

    label = {"op_namescope": _EXACT} if program.has_exact_sizes else {}
    feeds = [
        Operator("feed", {"X": ["feed"]}, {"Out": [name]}, {"col": column, **label})
        for column, name in enumerate(program.inputs)
    ]
    fetches = [
        Operator("fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": column})
        for column, name in enumerate(program.outputs.values())
    ]
    # Paddle takes the feeds to be stored last first.
    operators = [*reversed(feeds), *program.block.operators, *fetches]
    declared = [*ends, *program.block.declared]
    add_block(replace(program.block, operators=operators, declared=declared), -1)
    return bytes(message.SerializeToString())


def _write_variable(message: Any, variable: Variable, is_input: bool) -> None:
    message.name, message.type.type = variable.name.encode(), variable.kind
    message.persistable, message.need_check_feed = variable.persistable, is_input
    message.is_parameter = variable.persistable and variable.kind == DENSE_TENSOR
    message.stop_gradient = variable.persistable and not variable.trainable
    if variable.dtype is not None:
        is_array = variable.kind == _TENSOR_ARRAY
        described = message.type.tensor_array if is_array else message.type.dense_tensor
        described.tensor.data_type = DTYPE_NUMBERS[variable.dtype]
        described.tensor.dims.extend(variable.shape or ())
        described.lod_level = variable.lod_level


def _write_operator(message: Any, operator: Operator, blocks: list[int]) -> None:
    message.type = operator.type.encode()
    inputs = {slot: list[str]() for slot in _EMPTY_INPUTS.get(operator.type, ())} | operator.inputs
    for listed, slots in ((message.inputs, inputs), (message.outputs, operator.outputs)):
        for slot, names in slots.items():
            listed.add(parameter=slot.encode(), arguments=[name.encode() for name in names])
    types, remaining = operator.attribute_types, iter(blocks)
    for name in {**operator.attributes, **types}:
        value = operator.attributes.get(name)
        kind = AttributeType(types[name]) if name in types else _type_of(value)
        if kind.name.startswith("block"):
            value = list(remaining) if _repeats(kind.name) else next(remaining)
        items = [_stored(x, kind.name) for x in (value if isinstance(value, list) else [value])]
        stored = items if _repeats(kind.name) else items[0]
        message.attrs.add(name=name.encode(), type=kind, **{kind.name: stored})


def _type_of(value: Any) -> AttributeType:
    if isinstance(value, list):
        fields = {bool: "bools", int: "ints", float: "floats", str: "strings"}
        return AttributeType[fields[type(value[0]) if value else int]]
    return AttributeType[{bool: "b", int: "i", float: "f", str: "s"}[type(value)]]


def _stored(value: Any, field: str) -> Any:
    if field.startswith("scalar"):
        number = _SCALAR_TYPES[type(value)]
        return {"type": number, _SCALAR_FIELDS[number]: value}
    value = value.name if isinstance(value, Reference) else value
    return value.encode() if isinstance(value, str) else value
