"""The one training loop: a run through a pass, with one captured step for each batch."""

import logging
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Protocol

from sampan import nn
from sampan.core.device import Device, current_device
from sampan.core.dtype import HostArray
from sampan.core.errors import DataError, NonFiniteError
from sampan.core.mode import changed
from sampan.core.precision import Precision, TrainingPrecision
from sampan.core.tensor import Tensor
from sampan.device.report import describe, device_info
from sampan.ops.row_layout import RowLayout
from sampan.optimizer import Optimizer
from sampan.ranking.box import BoxWrapper
from sampan.ranking.dumps import Dump
from sampan.ranking.feed import Feed, form_of
from sampan.ranking.placement import PassTable
from sampan.ranking.records import Batches, Column, Records
from sampan.ranking.step import Results, Step
from sampan.ranking.watching import Watchers
from sampan.ranking.workers.routes import SharedPass
from sampan.ranking.workers.stepping import SharedStep
from sampan.ranking.workers.syncing import BoxPSOptimizer


class Dataset(Protocol):
    @property
    def box(self) -> BoxWrapper: ...

    def runs(self) -> Generator[Batches, None, None]:
        """The table has a pass open for each."""


OnBatch = Callable[[int, dict[str, Column]], None]

_log = logging.getLogger(__name__)


class Trainer:
    """`network` takes a mapping of slots and gives a dictionary of outputs, `loss` among them.

    Without an optimizer only the table learns. `precision` is that of the operands of matrix
    products in training. Weights, sums, the optimizer and inference stay float32.
    """

    def __init__(
        self,
        network: nn.Layer,
        optimizer: Optimizer | BoxPSOptimizer | None = None,
        precision: str = "float32",
    ) -> None:
        if precision not in tuple(TrainingPrecision):
            raise DataError(f"precision is {precision!r}. Use {' or '.join(TrainingPrecision)}.")
        self._precision = Precision(precision)
        self.sync = BoxPSOptimizer(optimizer) if isinstance(optimizer, Optimizer) else optimizer
        self.network, self.optimizer = network, self.sync.optimizer if self.sync else None
        self.report: dict[str, Any] = {}  # Of the latest dataset's run: see `device_info`.
        self.seen: tuple[Records, RowLayout] | None = None  # The latest inputs' form, for export.
        self._steps: dict[Hashable, Step] = {}

    @property
    def device(self) -> Device:
        return next((x._device for x in self.network.parameters()), None) or current_device()

    def train_from_dataset(
        self, dataset: Dataset, fetch_list: Sequence[str] = (), dump: Dump | None = None
    ) -> dict[str, HostArray]:
        """One run through the dataset, in its table's phase. Returns what `fetch_list` names.

        What has a row for each instance comes in the records' order, and the rest batch by batch.
        """
        return self._through(dataset, fetch_list, dump, trains=True)

    def infer_from_dataset(
        self, dataset: Dataset, fetch_list: Sequence[str] = (), dump: Dump | None = None
    ) -> dict[str, HostArray]:
        """The same with the network in `eval` mode, and with no gradients and no push."""
        return self._through(dataset, fetch_list, dump, trains=False)

    def _through(
        self, dataset: Dataset, fetch_list: Sequence[str], dump: Dump | None, *, trains: bool
    ) -> dict[str, HostArray]:
        box, device = dataset.box, self.device
        with (
            Watchers(self.network, box, fetch_list, dump) as watchers,
            closing(dataset.runs()) as runs,
        ):
            for batches in runs:
                table = box.pass_table("Training" if trains else "Inference")
                tell, idle = partial(watchers.tell, batches), partial(watchers.end_step, batches)
                names, needed = watchers.names, watchers.needed
                self.run(batches, table, names, tell, needed, trains=trains, on_idle=idle)
        device.phase = box.phase
        self.report = device_info(device=device.name)
        _log.info("%s", describe(self.report))
        return watchers.fetched()

    def run(
        self,
        batches: Batches,
        table: PassTable,
        names: Sequence[str],
        on_batch: OnBatch,
        needed: tuple[str, ...] = (),
        *,
        trains: bool,
        on_idle: Callable[[int], None] | None = None,
    ) -> None:
        """`on_batch` gets each batch's number, and those of `names` that the network gives.

        If one of `needed` is no variable, that is an error before any batch has run.
        A batch of which this worker has no share goes to `on_idle` instead.
        """
        table.device, done = self.device, 0
        self.seen = batches.records.outline(), table.layout

        step = self._step(batches.records, table, trains, names, needed)

        @changed("precision", Precision.FLOAT32)  # A callback may run any model.
        def tell(results: Results | None) -> None:
            nonlocal done
            if results is not None:
                on_batch(done, {name: _on_host(*x) for name, x in results.items()})
            elif on_idle:
                on_idle(done)
            done += 1

        def run(part: Batches, rows: Tensor) -> Iterator[None]:
            feed = Feed(part, table, rows)
            for batch in range(len(part)):
                results = step(feed, batch) if len(part.chosen(batch)) else None
                yield
                tell(results)

        modes = [(layer, layer.training) for layer in self.network.sublayers(include_self=True)]
        if not trains:
            self.network.eval()
        try:
            with (
                changed("device", table.device),
                changed("precision", self._precision if trains else Precision.FLOAT32),
                table.device.timer("train" if trains else "infer"),
            ):
                if isinstance(step, SharedStep) and isinstance(table, SharedPass):
                    step.through(batches, table, tell)
                else:
                    table.in_parts(batches, run)
        except NonFiniteError as error:
            raise NonFiniteError(
                f"batch {done + 1} of {len(batches)} has changed nothing, since {error}"
            ) from None
        finally:
            for layer, was_training in modes:
                layer.training = was_training
        if trains:
            self._note_persistent(table.device)

    def _step(
        self,
        records: Records,
        table: PassTable,
        trains: bool,
        names: Sequence[str],
        needed: tuple[str, ...],
    ) -> Step:
        is_shared = trains and isinstance(table, SharedPass)
        if (key := (form_of(records, table), trains, is_shared, needed, *names)) not in self._steps:
            self._steps[key] = (
                SharedStep(self.network, self.sync, names, needed)
                if is_shared
                else Step(self.network, self.optimizer, trains, names, needed)
            )
        return self._steps[key]

    def _note_persistent(self, device: Device) -> None:
        states = self.optimizer._states.values() if self.optimizer else ()
        moments = (x for state in states for x in state.values())
        sizes = [int(x.spec.bytes) for x in (*self.network.state_dict().values(), *moments)]
        if sum(sizes) != device.sizes["persistent"]:
            message = "%s: %d persistent tensors of %.1f MiB, all shared and none copied"
            _log.info(message, device.name, len(sizes), sum(sizes) / 2**20)
        device.sizes["persistent"] = sum(sizes)


def _on_host(values: Tensor, offsets: Tensor | None) -> Column:
    return Column(values.array.read(), None if offsets is None else offsets.array.read())
