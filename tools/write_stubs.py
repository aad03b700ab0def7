"""Write `core/methods.pyi`, which types the methods that `ops` attaches to Tensor."""

import ast
import inspect
import textwrap
from pathlib import Path

from sampan.core import methods
from sampan.ops.methods import METHODS, Function

STUB = Path(methods.__file__).with_suffix(".pyi")
HEADER = """\
# Written by `make stubs` from ops/methods.py. Do not edit.
# fmt: off
# ruff: noqa: E501
# mypy: disable-error-code="misc, override"
from collections.abc import Sequence
from typing import Any

from sampan.core.dtype import DTypeName
from sampan.core.size import Dim
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Operand
from sampan.ops.views import Axes

class TensorMethods:
"""


def signature(name: str, function: Function) -> str:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef) and definition.returns
    definition.args.args[0] = ast.arg("self")
    arguments, result = ast.unparse(definition.args), ast.unparse(definition.returns)
    return f"    def {name}({arguments}) -> {result}: ...\n"


def stub_text() -> str:
    return HEADER + "".join(signature(*method) for method in sorted(METHODS.items()))


if __name__ == "__main__":
    STUB.write_text(stub_text())
