"""Datasets, which are read by index or as a stream, and ways to join and split them."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from sampan.core import random
from sampan.core.errors import DataError, IndexRangeError, ShapeError, caller_location
from sampan.core.lists import as_list
from sampan.core.tensor import Tensor

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[Sample]):
    """A subclass defines `__iter__`. Each worker runs it whole; see `get_worker_info`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> Sample:
        raise TypeError(f"{type(self).__name__} is a stream, so it cannot be indexed.")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is a stream, so it has no length.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is row i of each tensor."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        if len(lengths := {len(x) for x in tensors}) != 1:
            raise ShapeError(
                f"{caller_location()}: TensorDataset needs tensors of one length, "
                f"not {sorted(lengths)}."
            )
        self.tensors = tensors

    def __getitem__(self, idx: int) -> tuple[Tensor, ...]:
        return tuple(x[idx] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample i has the fields of every dataset's sample i."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable(datasets)
        if len(lengths := set(map(len, self.datasets))) > 1:
            raise DataError(
                f"{caller_location()}: ComposeDataset needs datasets of one length, "
                f"not {sorted(lengths)}."
            )

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(field for dataset in self.datasets for field in as_list(dataset[idx]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset[Sample]):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = _indexable(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            raise IndexRangeError(f"{caller_location()}: no sample {idx} among {len(self)}.")
        idx %= len(self)
        part = bisect.bisect(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Sample]):
    """Streams end to end."""

    def __init__(self, datasets: Iterable[IterableDataset[Sample]]) -> None:
        self.datasets = list(datasets)
        if not all(isinstance(x, IterableDataset) for x in self.datasets):
            raise DataError(
                f"{caller_location()}: ChainDataset joins streams. Use ConcatDataset for others."
            )

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset[Sample]):
    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: np.random.Generator | None = None
) -> list[Subset[Sample]]:
    """Disjoint random parts. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
    if sum(counts) != total or any(count < 0 for count in counts):
        raise DataError(
            f"{caller_location()}: the lengths {list(lengths)} do not split {total} samples. "
            f"They must add up to {total}, or to 1."
        )
    order = (generator or random.generator()).permutation(total).tolist()
    ends = itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]


def _indexable(datasets: Iterable[Dataset[Sample]]) -> list[Dataset[Sample]]:
    listed = list(datasets)
    if not listed or any(isinstance(x, IterableDataset) for x in listed):
        raise DataError(
            f"{caller_location()}: this needs at least one dataset, and no stream among them. "
            "ChainDataset joins streams."
        )
    return listed
