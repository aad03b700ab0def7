"""Running a Paddle program's operators on tensors, eagerly or under capture."""

from collections import Counter

from sampan.core.errors import ModelError, SampanError, UnsupportedError, caller_location
from sampan.formats.operators.declaration import edited_variable, rule_for
from sampan.formats.operators.values import RunBlock, Values, flattened, offsets_key
from sampan.formats.program import Block, Operator, Program, Reference

__all__ = ["apply", "offsets_key", "reads", "run_block", "unsupported", "writes"]


def apply(operator: Operator, values: Values, run_block: RunBlock) -> None:
    """Read the operator's inputs from `values`, and store its outputs there."""
    rule = rule_for(operator.type)
    if rule is None:
        raise UnsupportedError(
            f"sampan lacks {_described(operator)}. `sampan inspect` lists all that a model lacks."
        )
    try:
        rule(operator, values, run_block)
    except SampanError as error:
        if operator.blocks:
            raise  # It names the operator inside.
        cause = str(error).removeprefix(f"{caller_location()}: ")
        raise type(error)(f"{caller_location()}: {_described(operator)}: {cause}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{caller_location()}: {_described(operator)} has inputs or attributes that do not fit "
            f"it ({type(error).__name__}: {error}). Check the feed, or export the model again."
        ) from error


def run_block(block: Block, values: Values) -> None:
    """The plainest runner: one operator after another."""
    for operator in block.operators:
        apply(operator, values, run_block)


def reads(operator: Operator) -> list[str]:
    """The variables whose earlier values it may need. Their offsets go with them."""
    names = [name for slot in operator.inputs.values() for name in slot]
    settings = flattened(list(operator.attributes.values()))
    names += [x.name for x in settings if isinstance(x, Reference)]
    if operator.blocks or operator.type == "write_to_array":
        # What a block may leave unwritten keeps its value, as do an array's other entries.
        names += [] if operator.type.startswith("pd_op.") else writes(operator)
    for block in operator.blocks:
        local = _locals(block)
        names += [name for inner in block.operators for name in reads(inner) if name not in local]
    return list(dict.fromkeys(names))


def writes(operator: Operator) -> list[str]:
    """The variables that it may set. Those that only training reads are never set."""
    names = [name for slot in operator.outputs.values() for name in slot]
    names += edited_variable(operator)
    for block in operator.blocks:
        local = _locals(block)
        names += [name for inner in block.operators for name in writes(inner) if name not in local]
    return list(dict.fromkeys(names))


def unsupported(program: Program) -> dict[str, int]:
    """Each operator type that sampan lacks, and how often the program uses it."""
    return dict(Counter(x.type for x in program.block.walk() if rule_for(x.type) is None))


def _locals(block: Block) -> set[str]:
    """A ProgramDesc's block declares its variables, and in PIR every result is a new one."""
    slots = (slot for x in block.operators if "." in x.type for slot in x.outputs.values())
    return {*block.declared, *block.arguments, *(name for slot in slots for name in slot)}


def _described(operator: Operator) -> str:
    main = [*operator.outputs.get("Out", []), *operator.outputs.get("Y", []), *writes(operator)]
    return f"the operator {operator.type}" + (f" that makes {main[0]}" if main else "")
