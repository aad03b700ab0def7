import numpy as np
import paddle
from common import show
from paddle import io


class Records(io.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, i):
        return {
            "words": np.arange(3) + i,
            "weight": i / 2,
            "id": i,
            "name": f"n{i}",
            "pair": (i, 1.0),
        }


class Stream(io.IterableDataset):
    def __iter__(self):
        worker = io.get_worker_info()
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        for i in range(start, 12, step):
            yield [np.array([i]).astype("int64"), np.array([i, i], "float32")]


def padded(samples):
    longest = max(sample["id"] for sample in samples) + 1
    return np.stack([np.arange(longest) <= sample["id"] for sample in samples]), longest


if __name__ == "__main__":
    for workers in (0, 2):
        loader = io.DataLoader(Records(), batch_size=4, num_workers=workers, drop_last=True)
        for batch in loader:
            show("dict", len(loader), batch["words"], batch["id"], batch["weight"], *batch["name"])
            show("pair", *batch["pair"])
        for key, value in io.DataLoader(Stream(), batch_size=3, num_workers=workers):
            show("stream", key, value)
        sampler = io.DistributedBatchSampler(Records(), 3, num_replicas=2, rank=1, shuffle=True)
        sampler.set_epoch(3)
        for mask, longest in io.DataLoader(
            Records(), batch_sampler=sampler, collate_fn=padded, num_workers=workers
        ):
            show("padded", mask, longest)
    show("first", next(iter(io.DataLoader(io.Subset(Records(), [5, 2]), batch_size=2)))["id"])
    show("unbatched", *next(iter(io.DataLoader(Stream(), batch_size=None))))
    show("split", *map(len, io.random_split(Records(), [0.7, 0.3])))
    show("reader", *paddle.batch(lambda: iter(range(5)), batch_size=2)())
    show("world", paddle.distributed.get_rank(), paddle.distributed.ParallelEnv().nranks)
