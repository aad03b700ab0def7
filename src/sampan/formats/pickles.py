"""Pickles of plain data and arrays. Every name in a file resolves to a stand-in of ours.

Not even NumPy's own constructors are called, since they take object arrays and any size on trust.
"""

import math
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np

from sampan.core.dtype import HostArray

MAX_DEPTH = 100

_PLAIN = re.compile(r"[<>|=]?[biufcSU]\d{1,6}")
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (dict, OrderedDict, list, tuple, set, frozenset)


class Refused(Exception):
    """Its message completes "the file ..." or "the object ..."."""


StandIns = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True, slots=True)
class Unread:
    """An array that is left in its file until it is wanted."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], HostArray]

    def __setstate__(self, state: object) -> None:
        raise Refused("changes a tensor after making it")


class _DType:
    def __init__(self, code: str, *_: object) -> None:
        if not _PLAIN.fullmatch(code):
            raise Refused(f"holds an array of {code!r}, where only numbers and text are read")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """An array, whose elements come later."""

    values: HostArray

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, dtype, is_fortran, content = state
        self.values = _elements(content, dtype, shape, "F" if is_fortran else "C")


def _elements(content: Any, dtype: _DType, shape: tuple[int, ...] = (), order: Any = "C") -> Any:
    if isinstance(content, Unread):
        read = content.read
        return Unread(shape, dtype.dtype, lambda: _elements(read().data, dtype, shape, order))
    content = content.encode("latin1") if isinstance(content, str) else content
    if math.prod(shape) * dtype.dtype.itemsize != len(content) or min(shape, default=0) < 0:
        raise Refused(f"claims a {dtype.dtype} array of {list(shape)} in {len(content):,} bytes")
    values = np.frombuffer(content, dtype.dtype).reshape(shape, order=order)
    if values.dtype == bool:
        values = values.view(np.uint8)
    return values.astype(dtype.dtype.newbyteorder("="), order="C")


def _static_tensor(expression: str, names: dict[str, Any]) -> Any:
    if expression != "data":
        raise Refused("asks to evaluate code")
    return names["data"]


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": lambda: None,
    "numpy.dtype": _DType,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, content: _elements(content, dtype)[()],
    "numpy.core.numeric._frombuffer": _elements,
    "_codecs.encode": lambda text, _: text if isinstance(text, Unread) else text.encode("latin1"),
    "collections.OrderedDict": OrderedDict,
    "builtins.bytes": lambda: b"",
    "builtins.eval": _static_tensor,
    **{f"builtins.{kind.__name__}": kind for kind in (complex, frozenset, set, tuple)},
}


class _Unpickler(pickle.Unpickler):
    stand_ins: StandIns

    def find_class(self, module: str, name: str) -> Any:
        spelt = f"{module}.{name}".replace("__builtin__", "builtins").replace("._core", ".core")
        if spelt not in self.stand_ins:
            raise Refused(f"names {module}.{name}, and loading it could run code")
        return lambda *args: self.stand_ins[spelt](*args)  # Anew, since a file may set attributes.


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception as error:  # A damaged pickle raises nearly anything.
        raise Refused(f"is cut short, damaged or not a pickle ({error})") from None


def read_pickle(
    content: bytes, more: StandIns | None = None, outside: Callable[[Any], Any] | None = None
) -> Any:
    """`more` adds to the allowed names. `outside` resolves references to what lies elsewhere."""
    with refusing_damage():
        _check_structure(content)
        unpickler = _Unpickler(BytesIO(content), encoding="latin1")
        unpickler.stand_ins = {**_STAND_INS, **(more or {})}
        if outside:
            unpickler.persistent_load = outside  # type: ignore[method-assign]
        return _with_arrays(unpickler.load(), {}, 0)


def _check_structure(content: bytes) -> None:
    """Walk the opcodes first: the unpickler allocates what a length claims, and nests freely."""
    depths: list[int | None] = []  # Of what would be on its stack. None is a mark.
    memo: dict[Any, int | None] = {}
    for opcode, argument, position in pickletools.genops(content):
        if opcode.name.endswith("PUT") or opcode.name == "MEMOIZE":
            if (argument or 0) > len(content):
                raise Refused(f"claims an impossible number of objects at byte {position:,}")
            memo[len(memo) if argument is None else argument] = depths[-1]
        elif opcode.name.endswith("GET"):
            depths.append(memo[argument])
        elif opcode.name == "FRAME" and (argument or 0) > len(content):
            raise Refused(f"is cut short: the part at byte {position:,} runs past its end")
        elif opcode.name == "MARK":
            depths.append(None)
        else:
            before, taken = opcode.stack_before, [0]
            if pickletools.markobject in before:
                before = before[: before.index(pickletools.markobject)]
                while (depth := depths.pop()) is not None:
                    taken.append(depth)
            taken += [depths.pop() or 0 for _ in before]
            # Only tuples are counted: hashing one recurses in native code.
            if (deepest := max(taken) + ("TUPLE" in opcode.name)) > MAX_DEPTH:
                raise Refused(f"nests more than {MAX_DEPTH} deep")
            depths += [deepest] * len(opcode.stack_after)
    if extra := len(content) - (position or 0) - 1:
        raise Refused(f"has {extra:,} extra bytes after its end")


def _with_arrays(item: Any, seen: dict[int, Any], depth: int) -> Any:
    if isinstance(item, _Array):
        return item.values
    if isinstance(item, (*_SCALARS, set, frozenset, np.generic, np.ndarray, Unread)):
        return item
    if not isinstance(item, _CONTAINERS):
        raise Refused("holds a type or a function")
    if depth > MAX_DEPTH:
        raise Refused(f"nests more than {MAX_DEPTH} deep")
    if id(item) not in seen:
        children = item.values() if isinstance(item, dict) else item
        made = [_with_arrays(child, seen, depth + 1) for child in children]
        seen[id(item)] = type(item)(
            zip(item, made, strict=True) if isinstance(item, dict) else made
        )
    return seen[id(item)]


def write_pickle(item: Any, file: BinaryIO, protocol: int) -> None:
    """Nothing is written that `read_pickle` would refuse."""
    _require_plain(item, 0)
    pickle.dump(item, file, protocol)


def _require_plain(item: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Refused(f"nests more than {MAX_DEPTH} deep")
    if type(item) in _CONTAINERS:
        for child in (*item, *(item.values() if isinstance(item, dict) else ())):
            _require_plain(child, depth + 1)
    elif type(item) is np.ndarray or isinstance(item, np.generic):
        if not _PLAIN.fullmatch(item.dtype.str):
            raise Refused(f"holds an array of {item.dtype}")
    elif type(item) not in _SCALARS:
        raise Refused(f"holds a {type(item).__name__}")
