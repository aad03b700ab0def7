"""The list of declared ops."""

import dataclasses
import re
from typing import Any, TypeVar, dataclass_transform

OPS: list[type[Any]] = []
Declared = TypeVar("Declared", bound=type[Any])


@dataclass_transform(frozen_default=True)
def op(declaration: Declared) -> Declared:
    """Declare an `Op`. That enrols it in eager mode, in graphs and in the table-driven test."""
    declaration.name = re.sub("(?<=.)(?=[A-Z])", "_", declaration.__name__).lower()
    dataclasses.dataclass(frozen=True)(declaration)
    OPS.append(declaration)
    return declaration
