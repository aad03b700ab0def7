"""What `sampan train` does with the training loop: passes, and epochs that stop at the best."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import xxhash

from sampan.core.dtype import HostArray
from sampan.core.errors import NonFiniteError
from sampan.core.random import stream
from sampan.core.tensor import Tensor
from sampan.distributed.world import current
from sampan.optimizer import Adam
from sampan.ranking.history import awaited
from sampan.ranking.metrics import Histogram, HostSums, Metrics
from sampan.ranking.model import Counting, OnRows, Ranker
from sampan.ranking.networks import ClickNetwork
from sampan.ranking.progress import Course, Pace
from sampan.ranking.records import Column, Records
from sampan.ranking.rules import layout_of
from sampan.ranking.settings import DenseSync, Settings
from sampan.ranking.table import SparseTable
from sampan.ranking.training import Trainer
from sampan.ranking.workers.agreement import total
from sampan.ranking.workers.shuffling import dealt
from sampan.ranking.workers.syncing import BoxPSOptimizer, take_from_first

EPOCHS_WITH_VALID = 30
EPOCHS_WITHOUT_VALID = 2
DRAWS_APART = 1 << 44  # Between two workers' random streams: more than any run takes.

Watch = Callable[[int, int | None], AbstractContextManager[OnRows | None]]
"""Given an epoch's number and, once known, its rows: a context whose value is told of progress."""


@dataclass(frozen=True)
class Epoch:
    number: int
    rows: int
    train_logloss: float  # The mean over the labels.
    train: Metrics  # Of the first label, in each batch as it was met.
    valid: list[Metrics]  # For each label, if there is a held-out log.
    curve: list[list[float]]  # Of the first label: in that log, or else as it was met.
    is_best: bool


class Fitter:
    """`on_start` is given the first records that this one meets, before it trains on them."""

    def __init__(
        self,
        model: Ranker,
        on_start: Callable[[Records], None] = lambda first: None,
        precision: str = "float32",
    ) -> None:
        self.model, self._on_start, settings = model, on_start, model.settings
        self.course = Course()
        self.best: tuple[dict[str, HostArray], SparseTable] | None = None  # If training went on.
        self._counting = Counting(model)
        optimizer = Adam(settings.learning_rate, parameters=model.network.parameters())
        self._sync = _synced(optimizer, settings)
        self.trainer = Trainer(self._counting, self._sync, precision)
        self.layout = model.table.layout
        self._shuffler = np.random.default_rng([settings.seed, 1])
        self._pace: Pace | None = None
        self.has_started = False

    def fit(
        self,
        log: Iterable[Records],
        valid: Iterable[Records] | None = None,
        watch: Watch = lambda number, rows: nullcontext(),
        between: Callable[[], None] = lambda: None,
        on_pass: Callable[[Histogram], None] = lambda trained: None,
    ) -> Iterator[Epoch]:
        """Train, yielding each epoch. With `valid`, end on the model of least log loss there.

        `on_pass` is called after each pass, and `between` only if its epoch has another.
        """
        course = self.course
        while not self.is_over(valid is not None):
            if valid is not None and course.epochs and not self.best:
                self.best = self.model.weights(), self.model.table.copy()
            with watch(course.epochs + 1, course.epoch_rows or None) as on_rows:
                trained = self._train_epoch(log, on_rows, between, on_pass)
                checked = [] if valid is None else self.model.histograms(awaited(valid))
            yield self._end_epoch(trained, checked)
        if self.best:
            self.model.restore(*self.best)

    def is_over(self, has_valid: bool) -> bool:
        course, settings = self.course, self.model.settings
        # With nothing to check it against, a second epoch of a long log is not worth the risk.
        unchecked = 1 if course.epoch_passes > 1 else EPOCHS_WITHOUT_VALID
        epochs = settings.epochs or (EPOCHS_WITH_VALID if has_valid else unchecked)
        return course.epochs >= epochs or self.has_stalled

    @property
    def has_stalled(self) -> bool:
        return self.course.epochs - self.course.best_epoch >= self.model.settings.patience

    def _train_epoch(
        self,
        log: Iterable[Records],
        on_rows: OnRows | None,
        between: Callable[[], None],
        on_pass: Callable[[Histogram], None],
    ) -> Histogram:
        course, done, whole = self.course, self.course.passes, HostSums()
        for records in awaited(islice(log, done, None)):
            if course.passes > done:
                between()
            if not course.first_pass:
                course.first_pass, course.first_row = fingerprints(records)
            rows = total(len(records))
            try:
                course.loss += rows * self.train_pass(records, on_rows)
            except NonFiniteError as error:
                where = f"epoch {course.epochs + 1}, pass {course.passes + 1}"
                raise NonFiniteError(f"{where}, {error}") from None
            course.passes, course.rows = course.passes + 1, course.rows + rows
            del records  # Or three passes would be held while the next but one loads.
            whole.absorb(trained := self._counting.histograms()[0])
            self._counting.clear()
            on_pass(trained)
        return Histogram.of(whole.counts, whole.sums)

    def _end_epoch(self, trained: Histogram, checked: list[Histogram]) -> Epoch:
        course, valid = self.course, [histogram.metrics() for histogram in checked]
        logloss, least = course.loss / course.rows, course.best_valid_loss
        course.epochs += 1
        course.epoch_passes, course.epoch_rows = course.passes, course.rows
        course.passes = course.rows = course.loss = 0
        loss = sum(x.logloss for x in valid) if valid else None
        if is_best := loss is None or least is None or loss < least:
            course.best_epoch, course.best_valid_loss = course.epochs, loss
            course.best_train_loss, self.best = logloss, None
        figures = logloss, trained.metrics(), valid, next(iter(checked), trained).curve()
        return Epoch(course.epochs, course.epoch_rows, *figures, is_best)

    def train_pass(self, records: Records, on_rows: OnRows | None = None) -> float:
        """Train once on each of all workers' records, in a shuffled order. Gives the log loss."""
        size, rows = self.start(records).batch_size, total(len(records))
        bounds = batch_bounds(rows, size)
        batches, losses = dealt(_rescaled(records), bounds, self._shuffler), [0.0]
        columns = batches.records.columns

        def on_batch(batch: int, results: dict[str, Column]) -> None:
            chosen = batches.chosen(batch)
            losses.append(len(chosen) * results["logloss"].values.item())
            if "weight" in columns:
                labels, weights = (columns[name].values[chosen] for name in ("label", "weight"))
                self._counting.add(results["probability"].values, labels, weights)
            if on_rows:
                on_rows(bounds[batch + 1] - bounds[batch])

        table = self.model.pass_table(batches.records)
        table.layout = self.layout
        self._counting.expect(len(batches.records))
        names = ["logloss", "probability"] if "weight" in columns else ["logloss"]
        with self._own_streams():
            self.trainer.run(batches, table, names, on_batch, trains=True)
        table.write_back()
        return float(current().sum(np.array([sum(losses)]))[0] / rows)

    def start(self, first: Records) -> Pace:
        """Take from the first records what the settings leave open."""
        settings, network, world = self.model.settings, self.model.network, current()
        if not self._pace:
            if isinstance(network, ClickNetwork):
                network.start_from(_rescaled(first))
            scales = np.ones(len(first.rows.values), "b") if first.scales is None else first.scales
            keys = np.einsum("i,i", scales, scales, dtype=np.float64)
            keys, rows = world.sum(np.array([keys, len(first)])).tolist()
            size = default_batch_size(int(rows), world.size)
            self._pace = Pace(batch_size=size, keys=keys / rows, shuffler={})
        if not self.has_started:
            self.has_started, self.layout = True, layout_of(settings, self._pace.keys)
            self._pace.batch_size = world.size * (settings.batch_size or 0) or self._pace.batch_size
            self._on_start(first)
        return self._pace

    def pace(self) -> Pace:
        """With `tensors`, `course` and the model, all that decides the rest of training."""
        assert self._pace
        return self._pace.model_copy(update={"shuffler": self._shuffler.bit_generator.state})

    def tensors(self) -> dict[str, HostArray]:
        """The random streams and the optimizer's state, gathered from its owners."""
        tensors = {name: x.numpy() for name, x in self._streams().items()}
        for name, x, owner in self._moments():
            tensors[name] = x.numpy() if owner is None else current().broadcast(x.numpy(), owner)
        return tensors

    def restore(self, pace: Pace, tensors: Mapping[str, HostArray]) -> None:
        self._pace, self._shuffler.bit_generator.state = pace.model_copy(), pace.shuffler
        for name, x in chain(self._streams().items(), (each[:2] for each in self._moments())):
            x.set_value(tensors[name])

    def _moments(self) -> Iterator[tuple[str, Tensor, int | None]]:
        """Each with its owner. Another worker's is a stand-in, which is not kept."""
        optimizer = self._sync.optimizer
        groups = optimizer._groups_by_parameter()
        for name, parameter in self.model.network.named_parameters():
            is_here = (owner := self._sync.owner(parameter)) in (None, current().rank)
            state_of = optimizer._state_of if is_here else optimizer._layout.start
            for part, x in state_of(parameter, groups[parameter]).items():
                yield f"{name}.{part}", x, owner

    @contextmanager
    def _own_streams(self) -> Iterator[None]:
        """Each worker draws its own dropout masks, though only the first's streams are saved."""
        world = current()
        streams = [*self._streams().values()] if world.size > 1 else []
        for x in streams:
            x.set_value(x.numpy() + np.uint64(world.rank * DRAWS_APART))
        yield
        take_from_first(streams)

    def _streams(self) -> dict[str, Tensor]:
        network = self.model.network
        own = {name: getattr(layer, "_stream", None) for name, layer in network.named_sublayers()}
        streams = {f"{name}.stream": x for name, x in own.items() if x is not None}
        is_built_in = isinstance(network, ClickNetwork)
        return streams if is_built_in else streams | {"stream": stream(self.model.device)}


def _synced(optimizer: Adam, settings: Settings) -> BoxPSOptimizer:
    if settings.dense_sync != DenseSync.AVERAGE:
        return BoxPSOptimizer(optimizer, sharded=settings.dense_sync == DenseSync.SHARDED)
    # The moments too, or a checkpoint would need every worker's.
    every = settings.sync_every
    return BoxPSOptimizer(
        optimizer, sync_dense_mode=2, sync_weight_step=every, sync_dense_moment=True
    )


def fingerprints(records: Records) -> tuple[str, str]:
    """The same for the same rows, however they were saved: of all workers' records, and of the
    very first. Only the second is the same for any number of workers."""
    whole = "".join(current().texts(_digest(records)))
    firsts = current().texts(_digest(records.take(np.zeros(1, np.int32))) if records else "")
    return xxhash.xxh3_64_hexdigest(whole.encode()), next(filter(None, firsts), "")


def _digest(records: Records) -> str:
    digest = xxhash.xxh3_64()
    for x in (records.keys, records.rows.values, *(x.values for x in records.columns.values())):
        digest.update(x.ravel().data)
    return digest.hexdigest()


def _rescaled(records: Records) -> Records:
    """Weights of mean 1 leave the learning rates their meaning."""
    if (weights := records.columns.get("weight")) is None:
        return records
    summed, rows = current().sum(np.array([weights.values.sum(dtype=np.float64), len(records)]))
    scaled = weights.values / (summed / rows or 1)
    return replace(records, columns={**records.columns, "weight": Column(scaled.astype("f4"))})


def default_batch_size(rows: int, workers: int = 1) -> int:
    """A key moves once a step however often it occurs, so a small log needs small batches."""
    return min(1024 * workers, max(32, workers, 1 << math.isqrt(rows - 1).bit_length()))


def batch_bounds(rows: int, batch_size: int) -> list[int]:
    """Even batches of at most `batch_size`: a last one of a few rows is a full step on noise."""
    batches = -(-rows // batch_size)
    return [rows * batch // batches for batch in range(batches + 1)]
