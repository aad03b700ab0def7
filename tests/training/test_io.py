"""Datasets, samplers and the DataLoader."""

import multiprocessing
import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import io
from sampan.core.errors import DataError, ShapeError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Made(io.Dataset):
    def __init__(self, count, sample=lambda i: i):
        self.count, self.sample = count, sample

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.sample(index)


class Shared(io.IterableDataset):
    """Worker k gives every n-th number from k."""

    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(info.id, 9, info.num_workers) if info else range(9))


def listed(loader):
    return [batch.tolist() for batch in loader]


@given(st.integers(1, 40), st.integers(1, 9), st.booleans(), st.booleans())
def test_an_epoch_has_each_sample_once(count, size, shuffle, drop_last):
    loader = io.DataLoader(Made(count), batch_size=size, shuffle=shuffle, drop_last=drop_last)
    seen = [index for batch in listed(loader) for index in batch]
    assert len(listed(loader())) == len(loader) == len(loader())
    assert len(set(seen)) == len(seen) == count - drop_last * (count % size)
    assert shuffle or seen == sorted(seen)


def test_a_reader_is_batched():
    assert list(paddle.batch(lambda: range(3), 2)()) == [[0, 1], [2]]


def test_fields_are_stacked_as_in_paddle():
    def sample(i):
        return {"real": 0.5, "nested": (i, "text", True), "array": np.ones(3, "float32")}

    [batch] = io.DataLoader(Made(2, sample), batch_size=2)
    numbers, texts, flags = batch["nested"]
    assert (numbers.tolist(), texts, flags.dtype) == ([0, 1], ["text", "text"], paddle.bool)
    assert (batch["real"].dtype, batch["array"].dtype) == (paddle.float64, paddle.float32)
    assert batch["array"].shape == [2, 3]
    with pytest.raises(ShapeError, match="collate_fn"):
        list(io.DataLoader(Made(2, np.ones), batch_size=2))


def test_tensor_dataset_gives_the_same_batches_by_rows_and_by_samples():
    dataset = io.TensorDataset([paddle.arange(10).reshape([5, 2]), paddle.arange(5)])
    for each in (dataset, io.Subset(dataset, range(5))):
        rows, labels = list(io.DataLoader(each, batch_size=3))[1]
        assert (rows.tolist(), labels.tolist()) == ([[6, 7], [8, 9]], [3, 4])


def test_datasets_join_and_split():
    joined = io.ConcatDataset([Made(2), Made(0), Made(3)])
    assert [joined[i] for i in (*range(5), -1)] == [0, 1, 0, 1, 2, 2]
    assert io.ComposeDataset([Made(3), Made(3, lambda i: (-i, 7))])[2] == (2, -2, 7)
    assert list(io.ChainDataset([Shared(), Shared()])) == [*range(9)] * 2
    parts = io.random_split(Made(10), [0.35, 0.35, 0.3])
    assert [len(part) for part in parts] == [4, 3, 3]
    assert sorted(index for part in parts for index in part) == list(range(10))
    with pytest.raises(DataError, match="add up to 10"):
        io.random_split(Made(10), [3, 3])


def test_replicas_get_paddles_batches():
    sampler = io.DistributedBatchSampler(Made(10), 2, 3, 1, shuffle=True)
    assert [list(sampler), list(sampler)] == [[[4, 0], [9, 3]], [[4, 0], [1, 9]]]
    assert list(io.DistributedBatchSampler(Made(10), 3, 3, 2)) == [[6, 7, 8], [1]]


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 5))
def test_replicas_share_out_every_sample_in_equal_steps(count, size, replicas):
    samplers = [io.DistributedBatchSampler(Made(count), size, replicas, r) for r in range(replicas)]
    assert {i for sampler in samplers for batch in sampler for i in batch} == set(range(count))
    assert {len(list(sampler)) for sampler in samplers} == {len(samplers[0])}


def test_weighted_sampler_draws_in_proportion():
    np.random.seed(0)
    shares = np.bincount(list(io.WeightedRandomSampler([1, 0, 3], 4000))) / 4000
    np.testing.assert_allclose(shares, [0.25, 0, 0.75], atol=0.03)


def test_workers_keep_the_order_and_end_with_the_epoch():
    dataset = Made(23, lambda i: paddle.full([40_000], i))  # A batch is larger than a pipe.
    loader = io.DataLoader(dataset, batch_size=2, num_workers=3)
    assert [i for batch in loader for i in batch[:, -1].tolist()] == list(range(23))
    next(iter(loader))
    assert not multiprocessing.active_children()


def test_workers_each_run_a_stream_and_may_persist():
    loader = io.DataLoader(Shared(), batch_size=2, num_workers=2, persistent_workers=True)
    assert listed(loader) == [[0, 2], [1, 3], [4, 6], [5, 7], [8]]
    workers = set(multiprocessing.active_children())
    assert listed(loader) == [[0, 2], [1, 3], [4, 6], [5, 7], [8]]
    assert set(multiprocessing.active_children()) == workers
    del loader
    assert not multiprocessing.active_children()


def test_workers_are_prepared_and_draw_different_numbers():
    prepared = []
    dataset = Made(4, lambda i: (prepared[0], np.random.rand()))
    loader = io.DataLoader(dataset, batch_size=None, num_workers=2, worker_init_fn=prepared.append)
    workers, draws = zip(*loader, *loader, strict=True)
    assert (workers, len(set(draws))) == ((0, 1) * 4, 8)


@pytest.mark.parametrize(
    ("sample", "error", "message"),
    [
        (lambda i: 1 / i, ZeroDivisionError, "In DataLoader worker 0"),
        (lambda i: os._exit(3), DataError, "died with status 3"),
        (lambda i: time.sleep(60), DataError, "no batch in 1 seconds"),
    ],
)
def test_a_workers_failure_reaches_the_caller(sample, error, message):
    timeout = 1 if "seconds" in message else 0
    with pytest.raises(error, match=message):
        list(io.DataLoader(Made(4, sample), num_workers=1, timeout=timeout))
    assert not multiprocessing.active_children()
