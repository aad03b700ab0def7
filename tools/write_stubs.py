"""Write `core/methods.pyi`, which types the methods that `ops` attaches to Tensor."""

from pathlib import Path

from sampan.core import methods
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
    if hasattr(function, "in_place_of"):
        function = function.in_place_of
    return f"    {name} = {function.__module__}.{function.__name__}\n"


def stub_text() -> str:
    modules = sorted({"sampan.core.tensor", *(each.__module__ for each in METHODS.values())})
    imports = "".join(f"import {module}\n" for module in modules)
    body = "".join(map(declaration, sorted(METHODS)))
    body += "".join(f"    {name}: sampan.core.tensor.Tensor\n" for name in PROPERTIES)
    return f"{HEADER}{imports}\nclass TensorMethods:\n{body}"


if __name__ == "__main__":
    STUB.write_text(stub_text())
