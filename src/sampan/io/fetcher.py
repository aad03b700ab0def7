"""Making one batch, in this process or in a worker."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sampan.core.tensor import Tensor
from sampan.io.collate import default_collate_fn
from sampan.io.datasets import IterableDataset, TensorDataset
from sampan.io.samplers import batched


class Next(NamedTuple):
    """Asks for a stream's next batch. A new epoch starts the stream again."""

    epoch: int


Request = Next | Sequence[Any] | int


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any] | None  # Of a list of samples, or with no batch size of one.
    batch_size: int | None
    drop_last: bool

    def __post_init__(self) -> None:
        self._epoch: int | None = None
        self._stream: Iterator[Any] = iter(())
        self._columns: list[Any] | None = None
        if type(self.dataset) is TensorDataset and self.collate is default_collate_fn:
            # Read once, and before any worker is forked, since they may be on an accelerator.
            tensors = self.dataset.tensors
            self._columns = [x.array.read() if isinstance(x, Tensor) else x for x in tensors]

    def fetch(self, request: Any) -> list[Any]:
        """A list of one batch, or of none when a stream has ended."""
        dataset, collate = self.dataset, self.collate or (lambda sample: sample)
        if isinstance(dataset, IterableDataset):
            if request.epoch != self._epoch:
                self._epoch, self._stream = request.epoch, iter(dataset)
                if self.batch_size:
                    self._stream = batched(self._stream, self.batch_size, self.drop_last)
            return [collate(samples) for samples in itertools.islice(self._stream, 1)]
        if not self.batch_size:
            return [collate(dataset[request])]
        if self._columns is not None:
            return [[np.take(x, request, axis=0) for x in self._columns]]
        return [collate([dataset[index] for index in request])]
