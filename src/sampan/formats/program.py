"""A Paddle program in memory, whichever file it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sampan.core.dtype import DType, HostArray

DENSE_TENSOR = 7


@dataclass
class Variable:
    """What a file declares of a tensor. A size of -1 varies, and None is unknown."""

    name: str
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    persistable: bool = False
    lod_level: int = 0  # Above 0, the rows come in sequences of varying length.
    trainable: bool = False  # Whether fine-tuning should change it: not a statistic or a constant.
    kind: int = DENSE_TENSOR  # A ProgramDesc also declares scopes and arrays of tensors.


@dataclass
class Operator:
    """One call. Its slots hold names of variables, and a slot with none is left out.

    A ProgramDesc's types and slots are as in the file: `matmul_v2`, with `X` and `Y`. A PIR type
    has its dialect (`pd_op.matmul`, `builtin.combine`, `cf.yield`), and its slots are positions:
    "0", "1". Its value 7 is named `%7`, unless it is an input or a parameter.
    """

    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # Python's numbers, text and lists.
    blocks: list[Block] = field(default_factory=list)  # A branch's or a loop's.
    # The type that a ProgramDesc gives each attribute. Without one, the value's is written.
    attribute_types: dict[str, int] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Reference:
    """An attribute whose value is that of a variable."""

    name: str


@dataclass
class Block:
    operators: list[Operator] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # Of a PIR loop's body.
    declared: list[str] = field(default_factory=list)  # The variables local to a ProgramDesc's.

    def walk(self) -> Iterator[Operator]:
        """Every operator, nested ones too."""
        for operator in self.operators:
            yield operator
            for block in operator.blocks:
                yield from block.walk()


@dataclass
class Program:
    """The operators that feed, fetch or name a parameter are not in `block`, but in the lists."""

    block: Block
    variables: dict[str, Variable]  # Of all blocks.
    inputs: list[str]
    outputs: dict[str, str]  # Each output's public name, and the variable that it is.
    parameters: list[str]  # In the order of the weights file.
    has_exact_sizes: bool = False  # Whether the inputs' declared sizes are built into operators.


@dataclass
class Model:
    program: Program
    weights: dict[str, HostArray]
    path: Path  # The program's file, for messages.
