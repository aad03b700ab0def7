"""From a list of samples to a batch of tensors."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from sampan.core.errors import DTypeError, ShapeError
from sampan.core.tensor import Tensor, to_tensor


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack each field of the samples, which may nest in lists and dictionaries, into an array."""
    first = batch[0]
    if isinstance(first, np.ndarray | Tensor):
        if len(shapes := {tuple(x.shape) for x in batch}) > 1:
            raise ShapeError(
                f"samples of shapes {[*map(list, sorted(shapes)[:2])]} cannot share a batch. "
                "Give the DataLoader a collate_fn that pads them."
            )
        return np.array([np.asarray(x) for x in batch])
    if isinstance(first, Number | np.bool_):
        return np.array(batch)
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: default_collate_fn([x[key] for x in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise DTypeError(
            f"a sample holds a {type(first).__name__}, which cannot be stacked. "
            "Return arrays, numbers or strings, or give the DataLoader a collate_fn."
        )
    if len(counts := set(map(len, batch))) > 1:
        raise ShapeError(
            f"samples with {min(counts)} and {max(counts)} fields cannot share a batch. "
            "Give the DataLoader a collate_fn that pads them."
        )
    return [default_collate_fn(field) for field in zip(*batch, strict=True)]


def as_tensors(batch: Any) -> Any:
    return _converted(batch, np.ndarray, lambda x: x if x.dtype.kind in "OSU" else to_tensor(x))


def as_arrays(batch: Any) -> Any:
    return _converted(batch, Tensor, np.asarray)


def _converted(batch: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(batch, kind):
        return convert(batch)
    if isinstance(batch, Mapping):
        return {key: _converted(value, kind, convert) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return [_converted(value, kind, convert) for value in batch]
    return batch
