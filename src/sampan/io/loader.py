"""DataLoader: a dataset's samples as batches of tensors."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sampan.core.mode import changed
from sampan.core.place import device_at
from sampan.io.collate import as_tensors, default_collate_fn
from sampan.io.datasets import IterableDataset
from sampan.io.fetcher import Fetcher, Next, Request
from sampan.io.samplers import BatchSampler, RandomSampler, SequenceSampler, batched, require
from sampan.io.workers import Prepare, Workers

Reader = Callable[[], Iterable[Any]]


class DataLoader:
    """Iterate over it, or over a call of it, for one epoch.

    `collate_fn` makes a batch from a list of samples, and the arrays in that become tensors. With
    `batch_size=None`, each sample is a batch. `num_workers` processes each make `prefetch_factor`
    batches ahead, and wait for the next epoch if they are `persistent_workers`.

    Arrays go to the one device in `places`, or else to the current one. The arguments about feeds,
    buffers and shared memory change no batch.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: object = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Prepare = None,
        persistent_workers: bool = False,
    ) -> None:
        require(num_workers >= 0 and timeout >= 0, "num_workers and timeout must be at least 0.")
        require(prefetch_factor > 0, f"prefetch_factor is {prefetch_factor}, but must be above 0.")
        require(batch_size is None or batch_size > 0, "batch_size must be above 0, or None.")
        if isinstance(dataset, IterableDataset):
            require(
                not shuffle and batch_sampler is None,
                "a stream sets its own order. Leave shuffle and batch_sampler out.",
            )
        elif batch_sampler is not None:
            require(
                batch_size == 1 and not shuffle and not drop_last,
                "a batch_sampler decides batch_size, shuffle and drop_last. Give them to it.",
            )
        elif batch_size is not None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        listed = places if isinstance(places, list | tuple) else [places]
        devices = {device_at(place) for place in listed if place is not None}
        require(len(devices) < 2, "places names several devices. Make a loader for each.")
        self._place = devices.pop().name if devices else None
        self._epochs = 0
        self._idle: Workers | None = None

    def __len__(self) -> int:
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        collate = self.collate_fn or (default_collate_fn if self.batch_size else None)
        fetcher = Fetcher(self.dataset, collate, self.batch_size, self.drop_last)
        if self.num_workers:
            return _Epoch(self, self._by_workers(fetcher))
        answers = itertools.takewhile(bool, map(fetcher.fetch, self._requests()))
        return _Epoch(self, (batch for [batch] in answers))

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def _requests(self) -> Iterable[Request]:
        self._epochs += 1
        if isinstance(self.dataset, IterableDataset):
            return itertools.repeat(Next(self._epochs))
        if self.batch_sampler is None:
            return (RandomSampler if self.shuffle else SequenceSampler)(self.dataset)
        indices: Iterable[Request] = self.batch_sampler
        return indices

    def _by_workers(self, fetcher: Fetcher) -> Iterator[Any]:
        workers = self._idle or Workers(self.num_workers, fetcher, self.worker_init_fn)
        self._idle = None
        try:
            yield from workers.batches(self._requests(), self.prefetch_factor, self.timeout)
            # Only those that finished an epoch have no answers left in their pipes.
            self._idle = workers if self.persistent_workers else None
        finally:
            if self._idle is not workers:
                workers.stop()


class _Epoch(Iterator[Any]):
    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        batch = next(self._batches)
        with changed("device", device_at(self._loader._place)):
            return as_tensors(batch)


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """From a function that yields samples to one that yields lists of them."""
    require(batch_size > 0, f"batch_size is {batch_size}, but must be above 0.")
    return lambda: batched(reader(), batch_size, drop_last)
