"""Write `core/methods.pyi`, which types the methods that `ops` attaches to Tensor."""

from pathlib import Path
from typing import get_type_hints

from sampan.core import methods
from sampan.ops.conversions import SHORTHANDS
from sampan.ops.methods import METHODS, PROPERTIES

STUB = Path(methods.__file__).with_suffix(".pyi")
HEADER = """\
# Written by `make stubs` from ops/methods.py. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="assignment, misc, override"
"""


def declaration(name: str) -> str:
    function = METHODS[name]
    if function.__name__ == "<lambda>":
        other = "sampan.ops.elementwise.Operand"
        return f"    def {name}(self, other: {other}) -> sampan.core.tensor.Tensor: ...\n"
    if name in SHORTHANDS:
        return f"    def {name}(self) -> sampan.core.tensor.Tensor: ...\n"
    if hasattr(function, "in_place_of"):
        function = function.in_place_of
    return f"    {name} = {function.__module__}.{function.__name__}\n"


def stub_text() -> str:
    modules = sorted(
        {
            "builtins",
            "sampan.core.place",
            "sampan.core.tensor",
            *(each.__module__ for each in METHODS.values()),
        }
    )
    imports = "".join(f"import {module}\n" for module in modules)
    body = "".join(map(declaration, sorted(METHODS)))
    for name, getter in PROPERTIES.items():
        kind = get_type_hints(getter)["return"]
        body += f"    {name}: {kind.__module__}.{kind.__name__}\n"
    return f"{HEADER}{imports}\nclass TensorMethods:\n{body}"


if __name__ == "__main__":
    STUB.write_text(stub_text())
