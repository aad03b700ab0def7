"""AUC, log loss and calibration, which the built-in models count on the device."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import ops
from sampan.core.dtype import HostArray
from sampan.core.errors import DataError
from sampan.core.mode import no_grad
from sampan.core.tensor import Tensor, shared_tensor, to_tensor
from sampan.distributed.world import current
from sampan.ops.tally import Tally
from sampan.ranking.metrics.curves import BUCKETS, Doubles
from sampan.ranking.metrics.histograms import Histogram, Metrics
from sampan.ranking.pages import zeros
from sampan.static import InputSpec

# A float32 probability rounds to exactly 1 within 6e-8 of it, where the log loss is infinite.
SMALLEST_LIKELIHOOD = 1e-7
MOST_COUNTED = (1 << 31) - 1
SUMS_SPEC = InputSpec([2 * BUCKETS], "int32"), InputSpec([2], "float64")


class MetricSums:
    """Predictions that fall in one of `buckets` equal parts of [0, 1] count as tied.

    `tensors` are on the current device, for a step to pass to `count`.
    """

    def __init__(self, buckets: int = BUCKETS) -> None:
        self._counts = shared_tensor(np.zeros((2, buckets), np.int32))
        self.tensors = self._counts.flatten(), shared_tensor(np.zeros(2))
        self._earlier: NDArray[np.int64] | None = None
        self._expected = 0
        self._weighted: HostSums | None = None

    def expect(self, rows: int) -> None:
        """Make room for so many more. The device counts in int32."""
        if self._expected + rows > MOST_COUNTED:
            self._earlier, self._expected = self._all_counts().astype(np.int64), 0
            self._counts.set_value(np.zeros_like(self._earlier, np.int32))
        self._expected += rows

    def clear(self) -> None:
        self._earlier, self._expected, self._weighted = None, 0, None
        for x in self.tensors:
            x.set_value(np.zeros(x.spec.shape, x.dtype.host))

    def add(
        self, probabilities: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        p, y = np.array(probabilities, np.float64), np.array(labels, np.float64)
        if not np.all((p >= 0) & (p <= 1) & ((y == 0) | (y == 1))):
            raise DataError("Each probability must lie in [0, 1], and each label be 0 or 1.")
        if weights is not None:
            self._weighted = self._weighted or HostSums(int(self._counts.shape[1]))
            return self._weighted.add(p, y, np.asarray(weights, np.float64))
        self.expect(len(p))
        count(*self.tensors, *(to_tensor(x, place=self._counts.place) for x in (p, y)))

    def result(self) -> Metrics:
        return self.histogram().metrics()

    def histogram(self) -> Histogram:
        """Over all workers."""
        counts, world = self._all_counts(), current()
        sums = np.append(self.tensors[1].numpy(), counts.sum())
        if extra := self._weighted:
            counts, sums = counts + extra.counts, sums + extra.sums
        if world.size > 1:
            counts, sums = world.sum(counts.astype(np.float64)), world.sum(sums)
        return Histogram.of(counts, sums)

    def _all_counts(self) -> HostArray:
        counts = self._counts.array.read()
        return counts if self._earlier is None else counts + self._earlier


class HostSums:
    """The same sums on the host, since a device would add floats in no fixed order."""

    def __init__(self, buckets: int = BUCKETS) -> None:
        self.counts, self.sums = zeros((2, buckets), np.float64), np.zeros(3)

    def absorb(self, other: Histogram) -> None:
        for own, more in zip(self.counts, other.counts, strict=True):
            own[other.buckets] += more
        self.sums += other.sums

    def add(self, p: Doubles, labels: Doubles, weights: Doubles) -> None:
        buckets = self.counts.shape[1]
        bucket = (p * buckets).astype(np.int64).clip(0, buckets - 1)
        np.add.at(self.counts.reshape(-1), labels.astype(np.int64) * buckets + bucket, weights)
        loss = -np.log(np.where(labels != 0, p, 1 - p).clip(SMALLEST_LIKELIHOOD))
        self.sums += (weights * loss).sum(), (weights * p).sum(), len(p)


@no_grad()
def count(counts: Tensor, sums: Tensor, probabilities: Tensor, labels: Tensor) -> None:
    """Add a batch to the `tensors` of a `MetricSums`."""
    p, buckets = probabilities.astype("float64"), counts.shape[0] // 2
    bucket = (p * buckets).astype("int64").clip(0, buckets - 1)
    counts.set_value(Tally()(counts, labels.astype("int64") * buckets + bucket))
    loss = -ops.where(labels != 0, p, 1 - p).clip(SMALLEST_LIKELIHOOD).log()
    sums.set_value(sums + ops.stack([loss.sum(), p.sum()]))
