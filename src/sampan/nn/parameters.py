"""Making parameters."""

from dataclasses import dataclass
from typing import Literal

from sampan.nn.initializer import Initializer


@dataclass(kw_only=True)
class ParamAttr:
    initializer: Initializer | None = None
    trainable: bool = True


Attribute = ParamAttr | Initializer | None
Optional = Attribute | Literal[False]  # False leaves the parameter out.
