"""Branches, loops and lists of tensors. A decision is Python's, so it needs the tensor's value."""

from typing import Any

from sampan import ops
from sampan.core.errors import DataError, IndexRangeError
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, rule, store
from sampan.formats.operators.values import (
    FORMS,
    Ragged,
    RunBlock,
    Values,
    flattened,
    offsets_key,
    value_of,
)
from sampan.formats.program import Block, Operator


def _read(names: list[str], values: Values) -> list[Ragged]:
    return [Ragged(value_of(name, values), values.get(offsets_key(name))) for name in names]


def _positional(slots: dict[str, list[str]]) -> list[str]:
    return [name for [name] in slots.values()]


def _yielded(block: Block, values: Values, run_block: RunBlock) -> list[Ragged]:
    run_block(block, values)
    last = [x for x in block.operators[-1:] if x.type == "cf.yield"]
    return _read(_positional(last[0].inputs), values) if last else []


def _bind(names: list[str], results: list[Any], values: Values) -> None:
    store(dict(zip(names, results, strict=True)), values)


@rule("cf.yield")
def yield_(operator: Operator, values: Values, run_block: RunBlock) -> None:
    """The operator that owns the block reads what it yields."""


@rule("pd_op.if")
def if_(operator: Operator, values: Values, run_block: RunBlock) -> None:
    chosen = operator.blocks[0 if value_of(operator.inputs["0"][0], values) else 1]
    _bind(_positional(operator.outputs), _yielded(chosen, values, run_block), values)


@rule("pd_op.while")
def while_with_arguments(operator: Operator, values: Values, run_block: RunBlock) -> None:
    [body] = operator.blocks
    condition, *carried = _read(_positional(operator.inputs), values)
    while condition.rows:
        _bind(body.arguments, carried, values)
        condition, *carried = _yielded(body, values, run_block)
    _bind(_positional(operator.outputs), carried, values)


@rule("while")
def while_(operator: Operator, values: Values, run_block: RunBlock) -> None:
    while value_of(operator.inputs["Condition"][0], values):
        _run_afresh(operator.blocks[0], values, run_block)


@rule("conditional_block conditional_block_infer")
def conditional_block(operator: Operator, values: Values, run_block: RunBlock) -> None:
    if operator.attributes.get("is_scalar_condition"):
        taken = bool(value_of(operator.inputs["Cond"][0], values))
    else:  # Paddle 1.x ran the block if it had any rows to work on.
        taken = all(all(x.rows.shape) for x in _read(operator.inputs["Input"], values))
    if taken:
        _run_afresh(operator.blocks[0], values, run_block)


def _run_afresh(block: Block, values: Values, run_block: RunBlock) -> None:
    for name in block.declared:  # An array that the block declares starts empty each time.
        if isinstance(values.get(name), list):
            del values[name]
    run_block(block, values)


@rule("select_input")
def select_input(operator: Operator, values: Values, run_block: RunBlock) -> None:
    """Only the chosen input need have a value."""
    choice = FORMS["int"](value_of(operator.inputs["Mask"][0], values))
    _bind(operator.outputs["Out"], _read([operator.inputs["X"][choice]], values), values)


@declare("assert", "Cond, Data:tensors; summarize")
def assert_(condition: Tensor, shown: list[Tensor] | None, limit: int = -1) -> None:
    if not condition:
        data = [x.flatten()[: limit if limit > 0 else None].tolist() for x in shown or []]
        raise DataError(f"the model's assertion fails, for {data}. Check the feed.")


@rule("builtin.combine")
def combine(operator: Operator, values: Values, run_block: RunBlock) -> None:
    items = [value_of(name, values) for name in _positional(operator.inputs)]
    _bind(operator.outputs["0"], [items], values)


@rule("builtin.split")
def separate(operator: Operator, values: Values, run_block: RunBlock) -> None:
    _bind(_positional(operator.outputs), value_of(operator.inputs["0"][0], values), values)


@declare("builtin.slice array_read read_from_array", "X:tensors, I|index:int")
def read_array(array: list[Tensor], index: int) -> Tensor:
    if not -len(array) <= index < len(array):
        raise IndexRangeError(f"reads entry {index} of a list of {len(array)}. Check the feed.")
    return array[index]


@declare("array_write", "array:tensors, x, i:int")
def write_array(array: list[Tensor], x: Tensor, index: int) -> list[Tensor]:
    if not 0 <= index <= len(array):
        raise IndexRangeError(f"writes entry {index} of a list of {len(array)}. Check the feed.")
    return [*array[:index], x, *array[index + 1 :]]


@rule("write_to_array")
def write_to_array(operator: Operator, values: Values, run_block: RunBlock) -> None:
    [name], [x], [index] = operator.outputs["Out"], operator.inputs["X"], operator.inputs["I"]
    position = FORMS["int"](value_of(index, values))
    values[name] = write_array(flattened(values.get(name, [])), value_of(x, values), position)


@rule("lod_array_length")
def declared_array_length(operator: Operator, values: Values, run_block: RunBlock) -> None:
    """A ProgramDesc's array is only declared, so before its first entry it has no value."""
    _bind(operator.outputs["Out"], [array_length(values.get(operator.inputs["X"][0], []))], values)


@declare("array_length", "X:tensors")
def array_length(array: list[Tensor]) -> Tensor:
    return ops.full([1], len(array), "int64")


@declare("create_array", "; dtype")
def create_array(dtype: str) -> list[Tensor]:
    return []


@declare("array_pop", "X:tensors; index -> Array, Out")
def pop_array(array: list[Tensor], index: int = -1) -> tuple[list[Tensor], Tensor]:
    entry, index = read_array(array, index), index % len(array)
    return array[:index] + array[index + 1 :], entry


@declare("slice_array_dense", "X:tensors, starts:int")
def entry_of_array(array: list[Tensor], index: int) -> Tensor:
    return read_array(array, index)


@declare("slice_array", "X:tensors, starts:int, ends:int")
def slice_array(array: list[Tensor], start: int, end: int) -> list[Tensor]:
    return array[start:end]


@declare("array_to_tensor tensor_array_to_tensor", "X:tensors; axis, use_stack")
def join_array(array: list[Tensor], axis: int = 0, stacks: bool = False) -> Tensor:
    return ops.stack(array, axis) if stacks else ops.concat(array, axis)
