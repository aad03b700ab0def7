"""Checks on what a caller hands to an encoder. Passing costs a few microseconds."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan.core.errors import (
    DataError,
    DTypeError,
    IndexRangeError,
    ShapeError,
    caller_location,
)
from sampan.text.model import Limits

Texts = Iterable[str | tuple[str, ...]]


def numbered(
    texts: Texts,
    pairs: Iterable[str] | None = None,
    counts: tuple[int, ...] = (1, 2),
    purpose: str = "embedding",
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each text or pair, with its number from 1."""
    if isinstance(texts, str) or isinstance(pairs, str):
        raise DataError("texts is one str, which would be read as letters. Give [text].")
    if isinstance(texts, Mapping) or isinstance(pairs, Mapping):
        raise DataError("texts is a mapping, of which the keys would be read. Give a list.")
    absent = object()
    items = texts if pairs is None else zip_longest(texts, pairs, fillvalue=absent)
    for number, item in enumerate(items, 1):
        parts: tuple[Any, ...] = tuple(item) if isinstance(item, tuple | list) else (item,)
        if any(part is absent for part in parts):
            raise DataError(f"text {number} has no partner. Give as many pairs as texts.")
        if len(parts) not in counts:
            wanted = (
                "pairs. Give --pair-column, or another --task"
                if 2 in counts
                else "one str each. Give no pairs"
            )
            raise DataError(f"text {number} is {item!r:.60}, but {purpose} takes {wanted}.")
        yield number, parts


def checked_inputs(
    limits: Limits,
    input_ids: ArrayLike,
    attention_mask: ArrayLike,
    token_type_ids: ArrayLike | None,
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.int64]]:
    """Ids, mask and segments, each [batch, length] and in the one dtype that is compiled for."""
    ids = _indices("input_ids", input_ids, None, limits.vocabulary, "vocabulary")
    if ids.shape[1] > limits.positions:
        raise ShapeError(
            f"{caller_location()}: input_ids has length {ids.shape[1]}, but the model has only "
            f"{limits.positions} positions. Truncate the sequences, or split them."
        )
    mask = _mask(attention_mask, ids.shape)
    if token_type_ids is None or not limits.segments:
        return ids, mask, np.zeros(ids.shape, np.int64)
    count = limits.segments
    return ids, mask, _indices("token_type_ids", token_type_ids, ids.shape, count, "segment table")


def _indices(
    name: str, values: ArrayLike, shape: tuple[int, ...] | None, count: int, table: str
) -> NDArray[np.int64]:
    array = _matrix(name, values, shape)
    if array.size and array.dtype.kind not in "iub":
        raise DTypeError(f"{caller_location()}: {name} is {array.dtype}. Give integers.")
    indices = array.astype(np.int64, copy=False)
    outside = indices.view(np.uint64) >= count  # Negative ids wrap round to huge ones.
    if np.count_nonzero(outside):
        row, column = np.argwhere(outside)[0]
        raise IndexRangeError(
            f"{caller_location()}: {name}[{row}, {column}] is {array[row, column]}, outside the "
            f"model's {table} (0 to {count - 1}). Use the model's own tokeniser."
        )
    return indices


def _mask(values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    array = _matrix("attention_mask", values, shape)
    mask = array == 1
    if np.count_nonzero(array) != np.count_nonzero(mask):
        row, column = np.argwhere(array != mask)[0]
        raise DataError(
            f"{caller_location()}: attention_mask[{row}, {column}] is {array[row, column]}. "
            "Give 1 for a real token and 0 for padding."
        )
    return mask  # type: ignore[no-any-return]


def _matrix(name: str, values: ArrayLike, shape: tuple[int, ...] | None) -> NDArray[np.generic]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ShapeError(
            f"{caller_location()}: the rows of {name} differ in length. Pad them to one length."
        ) from None
    if array.ndim != 2 or (shape is not None and array.shape != shape):
        wanted = "[batch, length]" if shape is None else f"that of input_ids, {list(shape)}"
        raise ShapeError(
            f"{caller_location()}: {name} has shape {list(array.shape)}. It must be {wanted}."
        )
    return array
