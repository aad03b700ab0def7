"""What a program's variables hold while it runs, and the forms in which operators want it."""

import operator
from collections.abc import Callable, MutableMapping
from typing import Any, NamedTuple

from sampan.core.dtype import DType, as_dtype
from sampan.core.errors import ModelError, UnsupportedError
from sampan.core.mode import CannotCapture
from sampan.core.tensor import Tensor
from sampan.formats.messages import DTYPES
from sampan.formats.program import Block

# Each is a Tensor, or a list of them: a tensor array, or operands that PIR has combined.
Values = MutableMapping[str, Any]
RunBlock = Callable[[Block, Values], None]


class Ragged(NamedTuple):
    """Rows, and where each of their sequences starts and ends; None if they form no sequences."""

    rows: Tensor
    offsets: Tensor | None


def offsets_key(name: str) -> str:
    """The key in `Values` of a variable's int64 row offsets, which Paddle calls its LoD."""
    return f"{name}@offsets"


def value_of(name: str, values: Values) -> Any:
    if name not in values:
        raise ModelError(
            f"reads {name}, which has no value. Either the program is damaged, or this is a result "
            "that only training computes; export the model again for inference."
        )
    return values[name]


def flattened(value: Any) -> list[Any]:
    return [x for item in value for x in flattened(item)] if isinstance(value, list) else [value]


def _sizes(value: Any) -> list[Any]:
    return flattened([x.tolist() if isinstance(x, Tensor) else x for x in flattened(value)])


def _size(value: Any) -> Any:
    sizes = _sizes(value)
    if len(sizes) != 1:
        raise ModelError(f"needs one number, not {sizes}. The program is damaged; export it again.")
    return sizes[0]


def _number(value: Any) -> Any:
    try:
        number = _size(value)
    except CannotCapture:
        number = None
    return number if isinstance(number, int | float) else flattened(value)[0].reshape([])


def _dtype(code: int | str) -> DType | None:
    if code in (-1, "Undefined(ALL_DTYPE)"):
        return None
    if isinstance(code, int) and code not in DTYPES:
        raise UnsupportedError(f"uses dtype number {code}. Export the model with real numbers.")
    return DTYPES[code] if isinstance(code, int) else as_dtype(code)


# An attribute, a tensor and a list of tensors may each stand for the same argument.
FORMS: dict[str, Callable[[Any], Any]] = {
    "": lambda value: value,
    "tensors": flattened,
    "sizes": _sizes,  # These may stay symbolic under capture.
    "size": _size,
    "ints": lambda value: [*map(operator.index, _sizes(value))],
    "int": lambda value: operator.index(_size(value)),
    "float": lambda value: float(_size(value)),
    "number": _number,  # Python's if it is a constant, and otherwise a tensor with no axes.
    "dtype": _dtype,
    "ragged": lambda value: value,  # The declaration adds the offsets.
}
